/*
 * Ranges begin in one function and end in another, so each edge is a record and user space pairs
 * them. No return is ever probed: these functions throw, or run code that switches stacks.
 */
#pragma once

#include "records.h"

enum {
	RECORD_RANGE = FIRST_RECORD(SOURCE_NVTX),
};

#define RANGE_SPECS 4096
#define RANGE_HOPS 6
#define RANGE_TEXT_SIZE 256
#define RANGE_DEPTH 1024
#define RANGE_OPEN 32768
#define RANGE_NO_PLACE 0xffff /* in place of a register, 0 */

enum range_role {
	RANGE_BEGIN,
	RANGE_END,
	RANGE_DETAIL, /* adds to a range that is open */
	RANGE_POINT,
	RANGE_PHASE, /* one function for both edges, whose text is "start" or "stop" */
};

enum range_text {
	RANGE_TEXT_NONE,
	RANGE_TEXT_BYTES,
	RANGE_TEXT_WIDE,
	RANGE_TEXT_TYPED, /* the first value is an nvtxMessageType_t, which has the numbers above */
};

/* A register plus offsets[0]; then, `hops` times, the word there plus the next offset. */
struct range_operand {
	__u8 used, hops;
	__u16 place; /* of the register in struct pt_regs */
	__s16 offsets[RANGE_HOPS + 1];
};

enum {
	RANGE_KEY, /* equal at both edges */
	RANGE_TEXT,
	RANGE_FIRST, /* two values, which mean what the family says */
	RANGE_SECOND,
	RANGE_OPERANDS,
};

/*
 * A call is passed over while a pointer leads into its own file's code. All count from the probe.
 */
struct range_reentry {
	__s32 pointer, code;
	__u32 code_size;
};

/* What the one program does at a probe, whose cookie is the spec's index. */
struct range_spec {
	__u8 source, family, role, text_kind;
	__u8 stacked;	   /* the key is the depth of nesting */
	__u8 process_wide; /* another thread may end it */
	__u8 stack_wishes;
	__u8 failed;
	struct range_operand operands[RANGE_OPERANDS];
	struct range_reentry reentry;
};

struct range_key {
	__u64 image, key;
	__u32 tid, family;
};

#define RANGE_DEPTH_KEY (~0ULL) /* its entry counts the open ranges of a stacked family */

/* Followed by RANGE_TEXT_SIZE bytes if there is a text. */
struct range_record {
	struct record head;
	struct range_key key;
	__u64 values[2];
	__u64 text_address;
	__u8 role, failed, text_kind, text_copied;
};
