/* CPython: its garbage collector and its global interpreter lock. */
#include "base/clock.h"
#include "sources/ranges/family.h"
#include "sources/ranges/ranges.h"
#include "sources/registry.h"

/* clang-format off */
static const struct range_row gc_rows[] = {
	{ "python:gc__start", RANGE_BEGIN, .usdt = true },
	{ "python:gc__done",  RANGE_END, .usdt = true },
	{ "invoke_gc_callback", RANGE_PHASE,
	  { [RANGE_TEXT] = ARG(1), [RANGE_FIRST] = ARG(2) }, RANGE_TEXT_BYTES, .choice = 1 },
	{ "gc_collect_main", RANGE_BEGIN, { [RANGE_KEY] = FRAME, [RANGE_FIRST] = ARG(1) }, .choice = 2 },
	{ "gc_collect_main", RANGE_END, { [RANGE_KEY] = FRAME }, .at_exits = true, .choice = 2 },
};

static const struct range_row gil_rows[] = {
	/* At shutdown this leaves by pthread_exit(), which unwinds like an exception. */
	{ "take_gil", RANGE_BEGIN },
	{ "take_gil", RANGE_END, .at_exits = true },
};

static void describe_gc(struct event *event, const struct range *range)
{
	int32_t generation = (int32_t)range->values[0];

	/* From 3.13 on, gc_collect_main() may be asked to choose. */
	if (generation >= 0)
		event_set_number(event, FIELD_GENERATION, generation);
}

static const struct range_family gc = {
	SOURCE_PYTHON, TYPE_GC, GROUP_RARE, RANGE_ROWS(gc_rows), .unlabelled = true, .describe = describe_gc,
	.sentinel = "PyGC_Collect",
	.missing = "this Python has neither symbols nor USDT probes for its garbage collector",
};

static const struct range_family gil = {
	SOURCE_PYTHON_GIL, TYPE_GIL_WAIT, GROUP_HOT, RANGE_ROWS(gil_rows), .shortest = 100 * NS_PER_US,
	.sentinel = "PyGC_Collect", .missing = "this Python has no symbol for take_gil",
};
/* clang-format on */

static const struct range_table gc_ranges = { &gc, 1 }, gil_ranges = { &gil, 1 };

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
