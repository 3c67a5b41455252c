/* PyTorch: record_function, the backward pass and gloo's collectives. */
#include "sources/ranges/family.h"
#include "sources/ranges/ranges.h"
#include "sources/registry.h"

/* clang-format off */
static const struct range_row rows[] = {
	/* Keyed by the at::RecordFunction, so that coroutines may interleave. Either std::string
	 * begins with its pointer. */
	{ PROFILER "L21record_function_enterE*", FAMILY_RECORD_FUNCTION, RANGE_BEGIN,
	  { [RANGE_KEY] = ARG(2), [RANGE_TEXT] = ARG_AT(0, 0, 0) }, RANGE_TEXT_BYTES },
	{ PROFILER "L24record_function_exit_newE*", FAMILY_RECORD_FUNCTION, RANGE_END,
	  { [RANGE_KEY] = ARG_AT(0, 0, 16) } },

	/* Unlike Engine::execute, this turns every exception into a return. */
	{ "_Z*THPEngine_run_backwardP*", FAMILY_BACKWARD, RANGE_BEGIN, { [RANGE_KEY] = FRAME } },
	{ "_Z*THPEngine_run_backwardP*", FAMILY_BACKWARD, RANGE_END, { [RANGE_KEY] = FRAME }, .at_exits = true },

	/* The work's operation and number; newer releases pass a context first. */
	{ GLOO "9AsyncWorkC2ESt10shared_ptr*", FAMILY_GLOO, RANGE_BEGIN,
	  { [RANGE_KEY] = ARG(0), [RANGE_FIRST] = ARG(3), [RANGE_SECOND] = ARG(4) } },
	{ GLOO "9AsyncWorkC2ESt6vector*6OpTypeEm*", FAMILY_GLOO, RANGE_BEGIN,
	  { [RANGE_KEY] = ARG(0), [RANGE_FIRST] = ARG(2), [RANGE_SECOND] = ARG(3) } },
	/* Its group, and Backend::rank_ with size_. */
	{ GLOO "7enqueueE*", FAMILY_GLOO, RANGE_DETAIL,
	  { [RANGE_KEY] = ARG_AT(1, 0, 0), [RANGE_FIRST] = ARG(0), [RANGE_SECOND] = ARG_AT(0, 16, 0) } },
	{ GLOO "9AsyncWork14finishWorkGlooEv", FAMILY_GLOO, RANGE_END, { [RANGE_KEY] = ARG(0) } },
	{ GLOO "9AsyncWork19finishWorkGlooErrorE*", FAMILY_GLOO, RANGE_END, { [RANGE_KEY] = ARG(0) }, .failed = true },
};
/* clang-format on */

static const struct range_table torch_ranges = { rows, ARRAY_SIZE(rows) };

const char *gloo_operation_name(uint8_t type)
{
	static const char *const names[] = {
		[0] = "broadcast",	[1] = "all_reduce",	 [2] = "all_reduce",
		[3] = "reduce",		[4] = "all_gather",	 [5] = "all_gather",
		[6] = "all_gather",	[7] = "gather",		 [8] = "scatter",
		[9] = "reduce_scatter", [10] = "all_to_all",	 [11] = "all_to_all",
		[15] = "barrier",	[16] = "reduce_scatter", [18] = "all_reduce",
	};

	return type < ARRAY_SIZE(names) ? names[type] : NULL;
}

static const struct api_table torch_table = { .source = SOURCE_TORCH, .flags = API_GPU_JOBS_ONLY };

const struct source torch_source = {
	.name = "torch",
	.by_default = true,
	.tables = { &torch_table },
	.ranges = &torch_ranges,
	.modules = { &range_module },
	.capture_range = "nvtx",
};
