/* CPython: its garbage collector and its global interpreter lock. */
#include "sources/ranges/family.h"
#include "sources/ranges/ranges.h"
#include "sources/registry.h"

/* clang-format off */
static const struct range_row gc_rows[] = {
	{ "python:gc__start", FAMILY_GC, RANGE_BEGIN, .usdt = true },
	{ "python:gc__done",  FAMILY_GC, RANGE_END, .usdt = true },
	{ "invoke_gc_callback", FAMILY_GC, RANGE_PHASE,
	  { [RANGE_TEXT] = ARG(1), [RANGE_FIRST] = ARG(2) }, RANGE_TEXT_BYTES, .choice = 1 },
	{ "gc_collect_main", FAMILY_GC, RANGE_BEGIN, { [RANGE_KEY] = FRAME, [RANGE_FIRST] = ARG(1) }, .choice = 2 },
	{ "gc_collect_main", FAMILY_GC, RANGE_END, { [RANGE_KEY] = FRAME }, .at_exits = true, .choice = 2 },
};

static const struct range_row gil_rows[] = {
	/* At shutdown this leaves by pthread_exit(), which unwinds like an exception. */
	{ "take_gil", FAMILY_GIL, RANGE_BEGIN },
	{ "take_gil", FAMILY_GIL, RANGE_END, .at_exits = true },
};
/* clang-format on */

static const struct range_table gc_ranges = { gc_rows, ARRAY_SIZE(gc_rows) };
static const struct range_table gil_ranges = { gil_rows, ARRAY_SIZE(gil_rows) };

static const struct api_table python_table = { .source = SOURCE_PYTHON,
					       .flags = API_PER_PROCESS | API_GPU_JOBS_ONLY };
static const struct api_table python_gil_table = { .source = SOURCE_PYTHON_GIL,
						   .flags = API_PER_PROCESS | API_GPU_JOBS_ONLY };

const struct source python_source = {
	.name = "python",
	.by_default = true,
	.tables = { &python_table },
	.ranges = &gc_ranges,
	.modules = { &range_module },
	.fires_when_idle = true,
};

const struct source python_gil_source = {
	.name = "python-gil",
	.tables = { &python_gil_table },
	.ranges = &gil_ranges,
	.modules = { &range_module },
};
