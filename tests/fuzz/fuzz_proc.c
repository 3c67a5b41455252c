/* A libFuzzer target for the texts of /proc/PID: maps, cmdline, environ and cgroup. */
#include "fuzz.h"
#include "target/identity.h"
#include "target/maps.h"

static void as_maps(char *text)
{
	struct mapping mapping;

	for (char *line; (line = strsep(&text, "\n"));) {
		/* In memory of its own size, so that a step past its end is seen. */
		char *copy = xstrdup(line);

		if (mapping_parse(copy, &mapping))
			touch(mapping.path);
		free(copy);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct identity identity = { 0 };
	struct buffer text = { 0 };
	char *copy;

	buffer_add(&text, data, size);
	copy = xstrdup(buffer_text(&text));
	as_maps(copy);
	free(copy);

	identity_reset(&identity);
	identity_take_command(&identity, &text);
	identity_take_environment(&identity, &text);
	identity_take_cgroups(&identity, buffer_text(&text));
	touch(identity.command);
	touch(identity.job);
	identity_free(&identity);
	buffer_free(&text);
	return 0;
}
