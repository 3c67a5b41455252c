#include "sources/registry.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"
#include "sources/system/syscall_table.h"

/* The capture starts its modules itself. */
const struct source process_source = { "process", .by_default = true, .always = true };

#define SOURCE_ENTRY(id, definition) [id] = &(definition),
const struct source *const source_registry[SOURCE_COUNT] = { SOURCES(SOURCE_ENTRY) };

uint32_t sources_default(void)
{
	uint32_t sources = 0;

	for (enum source_id id = 0; id < SOURCE_COUNT; id++)
		sources |= source_registry[id]->by_default ? SOURCE_BIT(id) : 0;
	return sources;
}

bool sources_mark_job(const char *library)
{
	return source_of_library(source_registry, library);
}

const char *sources_name_syscall(int number, int *fd_argument)
{
	const char *name = number >= 0 ? syscall_name(number) : NULL;

	*fd_argument =
		name && number < SYSCALL_SLOTS ? syscall_describe(number)->spec.fd_argument : 0;
	return name;
}

struct lookup {
	const char *name, *similar;
	uint32_t sources;
	size_t distance; /* of `similar`, which is the nearest so far */
	bool found;
};

static void offer(struct lookup *lookup, const char *known, uint32_t sources)
{
	size_t distance = text_distance(lookup->name, known);

	if (strcasecmp(lookup->name, known) == 0) {
		lookup->found = true;
		lookup->sources |= sources;
	} else if (distance <= 1 + (strlen(known) > 4) && distance < lookup->distance) {
		lookup->distance = distance;
		lookup->similar = known;
	}
}

static int find_sources(const char *name, uint32_t *named, struct error *err)
{
	struct lookup lookup = { name, .distance = SIZE_MAX };
	char *choices;

	for (enum source_id id = 0; id < SOURCE_COUNT; id++) {
		const struct source *source = source_registry[id];

		if (!source->always || source->by_default)
			offer(&lookup, source->name, SOURCE_BIT(id));
		if (source->alias)
			offer(&lookup, source->alias, SOURCE_BIT(id));
	}
	offer(&lookup, "default", sources_default());
	offer(&lookup, "none", 0);
	*named = lookup.sources;
	if (lookup.found)
		return 0;
	error_set(err, EINVAL, "unknown source '%s'.", name);
	if (lookup.similar)
		error_advise(err, "Did you mean '%s'?", lookup.similar);
	choices = sources_format(source_registry, UINT32_MAX);
	error_advise(err, "The sources are cuda,%s; also default and none.", choices);
	free(choices);
	return -EINVAL;
}

/* `singled_out` are those that are in `sources` by their own name, not as part of a group. */
static int parse_list(const char *list, uint32_t *sources, uint32_t *singled_out, struct error *err)
{
	char *copy = xstrdup(list), *rest = copy, *name = list_next(&rest);
	uint32_t named;
	int rc = name ? 0 : error_set(err, EINVAL, "-t names no source. For none, give -t none.");

	*sources = name && *name == '-' ? sources_default() : 0;
	*singled_out = 0;
	for (; rc == 0 && name; name = list_next(&rest)) {
		bool remove = *name == '-';

		rc = find_sources(name + remove, &named, err);
		if (__builtin_popcount(named) == 1)
			*singled_out |= named;
		for (enum source_id id = 0; id < SOURCE_COUNT && !remove; id++)
			named |= named & SOURCE_BIT(id) ? source_registry[id]->implies : 0;
		*sources = remove ? *sources & ~named : *sources | named;
		*singled_out &= *sources;
	}
	*sources |= SOURCE_BIT(SOURCE_PROCESS);
	free(copy);
	return rc;
}

int sources_parse(const char *list, uint32_t *sources, struct error *err)
{
	uint32_t singled_out;

	return parse_list(list, sources, &singled_out, err);
}

uint32_t sources_named(const char *list)
{
	uint32_t sources, singled_out;

	return parse_list(list, &sources, &singled_out, NULL) == 0 ? singled_out : 0;
}
