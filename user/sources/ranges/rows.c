#include "sources/ranges/rows.h"

#include "base/clock.h"
#include "base/memory.h"
#include "python/python.h"
#include "sources/sources.h"

/* clang-format off */
#if defined(__x86_64__)
#define PLACE(n) (8 * ((n) == 0 ? 14 : (n) == 1 ? 13 : (n) == 2 ? 12 : (n) == 3 ? 11 : (n) == 4 ? 9 : 8))
#define STACK_PLACE (8 * 19)
#else
#define PLACE(n) (8 * (n))
#define STACK_PLACE (8 * 31)
#endif

/* Argument n, counted from 0; or what it leads to, with an offset before and after each load. */
#define ARG(n)          { 1, 0, PLACE(n) }
#define ARG_AT(n, ...)  { 1, sizeof((int[]){ __VA_ARGS__ }) / sizeof(int) - 1, PLACE(n), { __VA_ARGS__ } }
#define FRAME           { 1, 0, STACK_PLACE }

#define BYTES(n)        { [RANGE_TEXT] = ARG(n) }, RANGE_TEXT_BYTES
#define WIDE(n)         { [RANGE_TEXT] = ARG(n) }, RANGE_TEXT_WIDE
/* nvtxEventAttributes_t: messageType and message. */
#define ATTRIBUTES(n)   { [RANGE_TEXT] = ARG_AT(n, 40, 0), [RANGE_FIRST] = ARG_AT(n, 32, 0) }, RANGE_TEXT_TYPED

#define NVTX_OPENERS(stem, family, role)                                                           \
	{ "nvtx" stem "A",         family, role, BYTES(0) },                                       \
	{ "nvtx" stem "W",         family, role, WIDE(0) },                                        \
	{ "nvtx" stem "Ex",        family, role, ATTRIBUTES(0) },                                  \
	{ "nvtxDomain" stem "Ex",  family, role, ATTRIBUTES(1) }

/*
 * The nvtx package inlines NVTX, and names ranges by handles that are all NULL. The text is at
 * args[0]._message.handle._string, where `handle` is the third attribute of a plain instance.
 */
#define PACKAGE "__pyx_pw_4nvtx_4_lib_3lib_*"
#define PACKAGE_TEXT(...) { [RANGE_TEXT] = ARG_AT(1, 0, 16, __VA_ARGS__, 16, PYTHON_BYTES_DATA) }, RANGE_TEXT_BYTES
#define PACKAGE_OPENERS(version, ...)                                                              \
	{ PACKAGE "push_range",  FAMILY_PUSH_POP,  RANGE_BEGIN, PACKAGE_TEXT(__VA_ARGS__), .file = "*-" version "-*" }, \
	{ PACKAGE "start_range", FAMILY_START_END, RANGE_BEGIN, PACKAGE_TEXT(__VA_ARGS__), .file = "*-" version "-*" }, \
	{ PACKAGE "mark",        FAMILY_MARK,      RANGE_POINT, PACKAGE_TEXT(__VA_ARGS__), .file = "*-" version "-*" }

#define PROFILER "_ZN5torch8autograd8profiler"
#define GLOO "_ZN4c10d16ProcessGroupGloo"

static const struct range_row rows[] = {
	NVTX_OPENERS("RangePush",  FAMILY_PUSH_POP,  RANGE_BEGIN),
	NVTX_OPENERS("RangeStart", FAMILY_START_END, RANGE_BEGIN),
	NVTX_OPENERS("Mark",       FAMILY_MARK,      RANGE_POINT),
	{ "nvtxRangePop",          FAMILY_PUSH_POP,  RANGE_END },
	{ "nvtxDomainRangePop",    FAMILY_PUSH_POP,  RANGE_END },
	{ "nvtxRangeEnd",          FAMILY_START_END, RANGE_END },
	{ "nvtxDomainRangeEnd",    FAMILY_START_END, RANGE_END },

	PACKAGE_OPENERS("310", 16, 40, 16),
	PACKAGE_OPENERS("311", -32, 16),
	PACKAGE_OPENERS("312", -24, 17),
	PACKAGE_OPENERS("31[34]", 40),
	{ PACKAGE "pop_range",     FAMILY_PUSH_POP,  RANGE_END },
	{ PACKAGE "end_range",     FAMILY_START_END, RANGE_END },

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
	/* Its group, and Backend::size_. */
	{ GLOO "7enqueueE*", FAMILY_GLOO, RANGE_DETAIL,
	  { [RANGE_KEY] = ARG_AT(1, 0, 0), [RANGE_FIRST] = ARG(0), [RANGE_SECOND] = ARG_AT(0, 20, 0) } },
	{ GLOO "9AsyncWork14finishWorkGlooEv", FAMILY_GLOO, RANGE_END, { [RANGE_KEY] = ARG(0) } },
	{ GLOO "9AsyncWork19finishWorkGlooErrorE*", FAMILY_GLOO, RANGE_END, { [RANGE_KEY] = ARG(0) }, .failed = true },

	{ "python:gc__start", FAMILY_GC, RANGE_BEGIN, .usdt = true },
	{ "python:gc__done",  FAMILY_GC, RANGE_END, .usdt = true },
	{ "invoke_gc_callback", FAMILY_GC, RANGE_PHASE,
	  { [RANGE_TEXT] = ARG(1), [RANGE_FIRST] = ARG(2) }, RANGE_TEXT_BYTES, .choice = 1 },
	{ "gc_collect_main", FAMILY_GC, RANGE_BEGIN, { [RANGE_KEY] = FRAME, [RANGE_FIRST] = ARG(1) }, .choice = 2 },
	{ "gc_collect_main", FAMILY_GC, RANGE_END, { [RANGE_KEY] = FRAME }, .at_exits = true, .choice = 2 },

	/* At shutdown this leaves by pthread_exit(), which unwinds like an exception. */
	{ "take_gil", FAMILY_GIL, RANGE_BEGIN },
	{ "take_gil", FAMILY_GIL, RANGE_END, .at_exits = true },
};

const struct range_family range_families[FAMILY_COUNT] = {
	[FAMILY_PUSH_POP] = { SOURCE_NVTX, GROUP_HOT, .stacked = true, .sentinel = "nvtxGlobals_v3",
		.missing = "its NVTX calls are inlined, which leaves nothing to probe" },
	[FAMILY_START_END] = { SOURCE_NVTX, GROUP_HOT, .stacked = true, .process_wide = true },
	[FAMILY_MARK] = { SOURCE_NVTX, GROUP_HOT },
	[FAMILY_RECORD_FUNCTION] = { SOURCE_TORCH, GROUP_WAIT, .process_wide = true,
		.sentinel = PROFILER "25record_function_enter_newE*",
		.missing = "record_function has no symbols, so there are no labels, DataLoader waits or steps" },
	[FAMILY_BACKWARD] = { SOURCE_TORCH, GROUP_WAIT, .sentinel = "THPVariableClass",
		.missing = "the backward pass has no symbol, or its end cannot be found" },
	[FAMILY_GLOO] = { SOURCE_TORCH, GROUP_WAIT, .process_wide = true,
		.stack_wishes = STACK_IF_COLLECTIVE, .sentinel = GLOO "7enqueueE*",
		.missing = "this release's gloo collectives are not known" },
	[FAMILY_GC] = { SOURCE_PYTHON, GROUP_RARE, .sentinel = "PyGC_Collect",
		.missing = "this Python has neither symbols nor USDT probes for its garbage collector" },
	[FAMILY_GIL] = { SOURCE_PYTHON_GIL, GROUP_HOT, .shortest = 100 * NS_PER_US,
		.sentinel = "PyGC_Collect", .missing = "this Python has no symbol for take_gil" },
};
/* clang-format on */

const struct range_row *range_row_at(size_t index)
{
	return index < ARRAY_SIZE(rows) ? &rows[index] : NULL;
}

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

/* These have no calls of their own; they say how the sources' files are found and probed. */
const struct api_table nvtx_table = {
	.source = SOURCE_NVTX,
	.libraries = (const char *const[]){ "libnvToolsExt.so*", "libnvtx3interop.so*", NULL },
};
const struct api_table torch_table = { .source = SOURCE_TORCH, .flags = API_GPU_JOBS_ONLY };
const struct api_table python_table = { .source = SOURCE_PYTHON,
					.flags = API_PER_PROCESS | API_GPU_JOBS_ONLY };
const struct api_table python_gil_table = { .source = SOURCE_PYTHON_GIL,
					    .flags = API_PER_PROCESS | API_GPU_JOBS_ONLY };
