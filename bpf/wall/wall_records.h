/* The records and settings of wall-clock samples. */
#pragma once

#include "python/python.h"

enum {
	RECORD_WALL_CODE = FIRST_RECORD(SOURCE_WALL), /* a struct code_record */
	RECORD_WALL,
};

#define WALL_THREADS 2048 /* that have Python frames, at a time */
#define WALL_PROCESSES 8192

enum wall_state {
	WALL_RUNNING,
	WALL_RUNNABLE,
	WALL_BLOCKED,
};

enum wall_gil {
	WALL_GIL_UNKNOWN, /* or the build has none */
	WALL_GIL_FREE,	  /* of this thread */
	WALL_GIL_HELD,
	WALL_GIL_AWAITED,
};

struct wall_frame {
	__u64 code;
	__u32 check; /* python_quick_check() */
	__s32 position;
};

/* Ends after the last frame. */
struct wall_record {
	struct record head;		  /* detail: enum wall_state */
	__u64 start;			  /* when it left the CPU, or the time of the tick */
	__u64 weight;			  /* the time that it stands for */
	__u64 address;			  /* of the instruction in user space */
	__u32 python_state, native_state; /* at a tick: hashes of variables, and of registers */
	__s32 syscall;			  /* or -1 */
	__u8 gil, truncated;
	__u16 count;
	struct wall_frame frames[PYTHON_DEPTH];
};

struct wall_settings {
	__u64 period;
	__u32 usual_stride; /* for a process that `strides` does not list */
};
