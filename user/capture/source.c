#include "capture/source.h"

#include <fnmatch.h>

char *sources_format(const struct source *const *registry, uint32_t sources)
{
	struct buffer text = { 0 };

	for (enum source_id id = 0; id < SOURCE_COUNT; id++) {
		if ((sources & SOURCE_BIT(id)) && !registry[id]->always)
			buffer_printf(&text, "%s%s", text.size ? "," : "", registry[id]->name);
	}
	if (!text.size)
		buffer_add_text(&text, "none");
	return buffer_text(&text);
}

const struct source *source_of_library(const struct source *const *registry, const char *name)
{
	for (enum source_id id = 0; id < SOURCE_COUNT; id++) {
		for (const char *const *pattern = registry[id]->job_libraries; pattern && *pattern;
		     pattern++) {
			if (fnmatch(*pattern, name, 0) == 0)
				return registry[id];
		}
	}
	return NULL;
}
