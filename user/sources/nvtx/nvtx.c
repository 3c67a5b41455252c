/* NVTX ranges and marks: the C interface, and the nvtx package of Python. */
#include "python/python.h"
#include "sources/ranges/family.h"
#include "sources/ranges/ranges.h"
#include "sources/registry.h"

/* clang-format off */
#define BYTES(n)        { [RANGE_TEXT] = ARG(n) }, RANGE_TEXT_BYTES
#define WIDE(n)         { [RANGE_TEXT] = ARG(n) }, RANGE_TEXT_WIDE
/* nvtxEventAttributes_t: messageType and message. */
#define ATTRIBUTES(n)   { [RANGE_TEXT] = ARG_AT(n, 40, 0), [RANGE_FIRST] = ARG_AT(n, 32, 0) }, RANGE_TEXT_TYPED

#define NVTX_OPENERS(stem, role)                          \
	{ "nvtx" stem "A",         role, BYTES(0) },      \
	{ "nvtx" stem "W",         role, WIDE(0) },       \
	{ "nvtx" stem "Ex",        role, ATTRIBUTES(0) }, \
	{ "nvtxDomain" stem "Ex",  role, ATTRIBUTES(1) }

/*
 * The nvtx package inlines NVTX, and names ranges by handles that are all NULL. The text is at
 * args[0]._message.handle._string, where `handle` is the third attribute of a plain instance.
 */
#define PACKAGE "__pyx_pw_4nvtx_4_lib_3lib_*"
#define PACKAGE_TEXT(...) { [RANGE_TEXT] = ARG_AT(1, 0, 16, __VA_ARGS__, 16, PYTHON_BYTES_DATA) }, RANGE_TEXT_BYTES
#define PACKAGE_OPENERS(name, role)                                            \
	{ PACKAGE name, role, PACKAGE_TEXT(16, 40, 16), .file = "*-310-*" },   \
	{ PACKAGE name, role, PACKAGE_TEXT(-32, 16),    .file = "*-311-*" },   \
	{ PACKAGE name, role, PACKAGE_TEXT(-24, 17),    .file = "*-312-*" },   \
	{ PACKAGE name, role, PACKAGE_TEXT(40),         .file = "*-31[34]-*" }
#define PACKAGE_DORMANT \
	.dormant = "__pyx_pw_4nvtx_4_lib_3lib_11DummyDomain_*", \
	.dormant_reason = "from version 0.2.12 on, the nvtx package does nothing unless a tool is injected; use torch.cuda.nvtx, record_function or nvtx<0.2.12"

static const struct range_row push_pop_rows[] = {
	NVTX_OPENERS("RangePush", RANGE_BEGIN),
	PACKAGE_OPENERS("push_range", RANGE_BEGIN),
	{ "nvtxRangePop", RANGE_END }, { "nvtxDomainRangePop", RANGE_END }, { PACKAGE "pop_range", RANGE_END },
};

/* With no tool injected every id is 0, so these too can only be stacked. */
static const struct range_row start_end_rows[] = {
	NVTX_OPENERS("RangeStart", RANGE_BEGIN),
	PACKAGE_OPENERS("start_range", RANGE_BEGIN),
	{ "nvtxRangeEnd", RANGE_END }, { "nvtxDomainRangeEnd", RANGE_END }, { PACKAGE "end_range", RANGE_END },
};

static const struct range_row mark_rows[] = {
	NVTX_OPENERS("Mark", RANGE_POINT),
	PACKAGE_OPENERS("mark", RANGE_POINT),
};

static void describe(struct event *event, const struct range *range)
{
	event_set_text(event, FIELD_STYLE, range->family->process_wide ? "StartEnd" : "PushPop");
	event_flag_if(event, FIELD_ASYNC, range->family->process_wide);
	event_flag_if(event, FIELD_END_GUESSED, range->end_guessed);
}

static const struct range_family families[] = {
	{ SOURCE_NVTX, TYPE_NVTX_RANGE, GROUP_HOT, RANGE_ROWS(push_pop_rows), .stacked = true,
	  .step_type = TYPE_NVTX_STEP, .describe = describe, PACKAGE_DORMANT,
	  .sentinel = "nvtxGlobals_v3", .often_internal = true,
	  .missing = "its NVTX calls are inlined, which leaves nothing to probe" },
	{ SOURCE_NVTX, TYPE_NVTX_RANGE, GROUP_HOT, RANGE_ROWS(start_end_rows), .stacked = true,
	  .process_wide = true, .step_type = TYPE_NVTX_STEP, .describe = describe, PACKAGE_DORMANT },
	{ SOURCE_NVTX, TYPE_NVTX_MARK, GROUP_HOT, RANGE_ROWS(mark_rows), .is_point = true, PACKAGE_DORMANT },
};
/* clang-format on */

static const struct range_table nvtx_ranges = { families, ARRAY_SIZE(families) };

static const struct api_table nvtx_table = {
	.source = SOURCE_NVTX,
	.libraries = (const char *const[]){ "libnvToolsExt.so*", "libnvtx3interop.so*", NULL },
};

const struct source nvtx_source = {
	.name = "nvtx",
	.by_default = true,
	.tables = { &nvtx_table },
	.ranges = &nvtx_ranges,
	.modules = { &range_module },
	.capture_range = "nvtx",
	.light_share = 0.005,
	.hot_reason =
		"ranges were sampled, since they were too many for a light capture; -t default,nvtx keeps them all",
};
