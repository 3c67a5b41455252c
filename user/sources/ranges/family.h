/*
 * What ranges are watched, as tables. A family is one kind of range; a row is a function at which
 * one of them begins or ends. Tables are constant and live as long as the program.
 */
#pragma once

#include "base/memory.h"
#include "probes/api.h"
#include "ranges/range_records.h"

enum range_family_id {
	FAMILY_PUSH_POP,
	FAMILY_START_END,
	FAMILY_MARK,
	FAMILY_RECORD_FUNCTION,
	FAMILY_BACKWARD,
	FAMILY_GLOO,
	FAMILY_GC,
	FAMILY_GIL,
	FAMILY_COUNT,
};

struct range_family {
	enum source_id source;
	enum probe_group group;
	bool stacked, process_wide;
	uint8_t stack_wishes;
	int64_t shortest;     /* anything briefer is only the cost of the probes */
	const char *sentinel; /* a symbol of every file in which the family's code is */
	const char *missing;  /* what to say of such a file that lacks the functions */
};

#define RANGE_CHOICES 3

struct range_row {
	const char *symbol; /* a pattern for fnmatch() */
	enum range_family_id family;
	enum range_role role;
	struct range_operand operands[RANGE_OPERANDS];
	enum range_text text_kind;
	bool at_exits; /* on the function's own return instructions */
	bool failed;
	bool usdt;	  /* `symbol` is provider:name, and its argument is the first value */
	uint8_t choice;	  /* of a family's rows, those of the lowest choice that a file has are used
			   */
	const char *file; /* a pattern for the file's name, if it matters */
};

struct range_table {
	const struct range_row *rows;
	size_t count;
};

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

#define PROFILER "_ZN5torch8autograd8profiler"
#define GLOO "_ZN4c10d16ProcessGroupGloo"
/* clang-format on */

extern const struct range_family range_families[FAMILY_COUNT];

/* A file with this symbol has NVTX rows that are never reached, for the reason that follows. */
#define NVTX_DORMANT_SYMBOL "__pyx_pw_4nvtx_4_lib_3lib_11DummyDomain_*"
#define NVTX_DORMANT_REASON                                                                        \
	"from version 0.2.12 on, the nvtx package does nothing unless a tool is injected; use torch.cuda.nvtx, record_function or nvtx<0.2.12"

/* The name of a c10d::OpType, or NULL. */
const char *gloo_operation_name(uint8_t type);
