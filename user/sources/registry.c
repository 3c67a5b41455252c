#include "sources/registry.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

static const struct {
	const char *name;
	bool by_default;
} source_table[SOURCE_COUNT] = {
	[SOURCE_PROCESS] = { "process", true },
	[SOURCE_CUDA_RUNTIME] = { "cuda-runtime", true },
	[SOURCE_CUDA_DRIVER] = { "cuda-driver", true },
	[SOURCE_CUDA_POLL] = { "cuda-poll", false },
	[SOURCE_NCCL] = { "nccl", true },
	[SOURCE_VERBS] = { "verbs", true },
	[SOURCE_VERBS_POLL] = { "verbs-poll", false },
	[SOURCE_NIC] = { "nic", true },
	[SOURCE_GPU] = { "gpu", true },
	[SOURCE_CUBLAS] = { "cublas", false },
	[SOURCE_CUDNN] = { "cudnn", false },
	[SOURCE_NVTX] = { "nvtx", true },
	[SOURCE_TORCH] = { "torch", true },
	[SOURCE_PYTHON] = { "python", true },
	[SOURCE_PYTHON_GIL] = { "python-gil", false },
	[SOURCE_SYSCALL] = { "syscall", true },
	[SOURCE_SCHED] = { "sched", true },
	[SOURCE_STACK] = { "stack", false },
};

#define CHOICES                                                                                    \
	((SOURCE_BIT(SOURCE_COUNT) - 1) & ~(SOURCE_BIT(SOURCE_PROCESS) | SOURCE_BIT(SOURCE_STACK)))

static const struct api_table *const tables[] = {
	&cuda_runtime_table,
	&cuda_driver_table,
	&cuda_runtime_poll_table,
	&cuda_driver_poll_table,
	&nccl_table,
	&verbs_table,
	&cublas_table,
	&cudnn_table,
	&nvtx_table,
	&torch_table,
	&python_table,
	&python_gil_table,
};

const struct api_table *api_table_at(size_t index)
{
	return index < ARRAY_SIZE(tables) ? tables[index] : NULL;
}

const char *source_name(enum source_id source)
{
	return source_table[source].name;
}

const char *probe_group_name(enum probe_group group)
{
	static const char *const names[GROUP_COUNT] = { "rare", "wait", "hot" };

	return names[group];
}

uint32_t sources_default(void)
{
	uint32_t sources = 0;

	for (int i = 0; i < SOURCE_COUNT; i++)
		sources |= source_table[i].by_default ? SOURCE_BIT(i) : 0;
	return sources;
}

char *sources_format(uint32_t sources)
{
	struct buffer text = { 0 };

	for (int i = 0; i < SOURCE_COUNT; i++) {
		if (sources & CHOICES & SOURCE_BIT(i))
			buffer_printf(&text, "%s%s", text.size ? "," : "", source_name(i));
	}
	if (!text.size)
		buffer_add_text(&text, "none");
	return buffer_text(&text);
}

static int find_sources(const char *name, uint32_t *named, struct error *err)
{
	const struct {
		const char *name;
		uint32_t sources;
	} aliases[] = {
		{ "cuda", SOURCE_BIT(SOURCE_CUDA_RUNTIME) | SOURCE_BIT(SOURCE_CUDA_DRIVER) },
		{ "osrt", SOURCE_BIT(SOURCE_SYSCALL) },
		{ "default", sources_default() },
		{ "none", 0 },
	};
	const char *similar = NULL;
	char *choices;

	for (size_t i = 0; i < ARRAY_SIZE(aliases) + SOURCE_STACK; i++) {
		bool alias = i >= SOURCE_STACK;
		const char *known = alias ? aliases[i - SOURCE_STACK].name : source_name(i);

		*named = alias ? aliases[i - SOURCE_STACK].sources : SOURCE_BIT(i);
		if (strcasecmp(name, known) == 0)
			return 0;
		if (text_distance(name, known) <= 1 + (strlen(known) > 4))
			similar = known;
	}
	error_set(err, EINVAL, "unknown source '%s'.", name);
	if (similar)
		error_advise(err, "Did you mean '%s'?", similar);
	choices = sources_format(CHOICES);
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
		/* Completions mean little without the queues and posts that they belong to. */
		if (!remove && (named & SOURCE_BIT(SOURCE_VERBS_POLL)))
			named |= SOURCE_BIT(SOURCE_VERBS);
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

bool sources_list_names(const char *list, enum source_id source)
{
	uint32_t sources, singled_out;

	return parse_list(list, &sources, &singled_out, NULL) == 0 &&
	       (singled_out & SOURCE_BIT(source));
}
