/*
 * PyTorch follows each collective on the GPU with a work object, which it polls. A record is one
 * look at such an object. No return is probed, since these functions throw.
 */
#pragma once

#include "ranges/range_records.h"

enum {
	RECORD_WORK = FIRST_RECORD(SOURCE_TORCH_NCCL),
};

#define WORK_SPECS 256

enum work_role {
	WORK_NAMED, /* the thread's next work is the operation WORK_NAME */
	WORK_ENQUEUED,
	WORK_POLLED, /* a poll begins; WORK_STATUS is what the one before it found */
	WORK_ENDED,  /* with the status WORK_RESULT */
	WORK_ASKED,  /* a question begins, which one of the next three answers in WORK_RESULT */
	WORK_HAS_STARTED,
	WORK_HAS_COMPLETED,
	WORK_HAS_TIMED_OUT,
	WORK_FAILED,
};

/* Each is a whole word. User space knows how much of it counts. */
enum work_value {
	WORK_KEY, /* equal in all records of one work, and in no other's while that is pending */
	WORK_OBJECT,
	WORK_BACKEND,
	WORK_SEQ,
	WORK_STATUS,
	WORK_RESULT,
	WORK_TIMEOUT_MS,
	WORK_OP_TYPE,
	WORK_TELLS_START,
	WORK_NAME,
	WORK_NAME_LENGTH,
	WORK_VALUES,
};

/* What the one program does at a probe, whose cookie is the spec's index. */
struct work_spec {
	__u32 role;
	struct range_operand operands[WORK_VALUES];
};

/* `head.detail` is the spec's index. */
struct work_record {
	struct record head;
	__u64 values[WORK_VALUES];
};
