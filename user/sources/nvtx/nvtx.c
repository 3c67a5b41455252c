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
};
/* clang-format on */

static const struct range_table nvtx_ranges = { rows, ARRAY_SIZE(rows) };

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
};
