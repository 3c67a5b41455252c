/* What BPF and user space both know of a CPython interpreter, and what they copy from one. */
#pragma once

#include "records.h"

#define PYTHON_DEPTH 128
#define PYTHON_STEPS (PYTHON_DEPTH + 512) /* frames, and thread states passed on the way */

/* The same in every supported version, but for a layout's `header`. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_OBJECT_LENGTH 16
#define PYTHON_STRING_STATE 32
#define PYTHON_STRING_WIDTH(state) ((state) >> 2 & 7)
#define PYTHON_STRING_COMPACT (1 << 5)
#define PYTHON_STRING_ASCII (1 << 6)
#define PYTHON_BYTES_DATA 32
#define PYTHON_THREAD_NEXT 8
#define PYTHON_SHIM_OWNER 3
#define PYTHON_TAG_BITS 3ULL
#define PYTHON_FIRST_COPY 8 /* in a code object's array of each thread's own instructions */
#define PYTHON_GIL_HOLDER 8 /* and whether it is locked comes next */
#define PYTHON_GIL_SIZE 208

/* How the first frame of each call of the evaluator is told. */
enum python_entry {
	PYTHON_ENTRY_NAMED,  /* nothing leads to it: each frame has a call, known by its name */
	PYTHON_ENTRY_ALWAYS, /* every frame has a call of its own */
	PYTHON_ENTRY_FLAG,   /* `frame_mark` is is_entry */
	PYTHON_ENTRY_SHIM,   /* `frame_mark` is the owner, and a shim on the C stack comes next */
};

/* Offsets of members. */
struct python_layout {
	__u16 interpreter; /* in _PyRuntime */
	__u16 threads;	   /* in the interpreter */
	__u16 thread_id, thread_cframe, cframe_previous;
	__u16 top; /* the innermost frame, in the thread state or its cframe */
	__u16 frame_previous, frame_code, frame_position, frame_mark;
	__u16 code_name, code_file, code_first_line, code_table;
	__u16 code_body, code_first_traced; /* 0 where the position is an index, not a pointer */
	__u16 ascii_data, wide_data;	    /* in a string */
	/* Where each thread may run a copy of the instructions: their array, and a frame's index.
	 */
	__u16 code_copies, frame_copy;
	__u16 gil;	   /* in _PyRuntime... */
	__u16 gil_pointer; /* ...or else a pointer to it, in the interpreter */
	__u16 frame_locals;
	__u16 thread_exception;	  /* the one on its way; up to 3.11 its type, value and traceback */
	__u8 exception_traceback; /* and its context, its cause and suppress_context come next */
	__u8 tuple_items;
	__u8 minor;
	__u8 frame_in_cframe, entry;
	__u8 header;	 /* how much longer that of each object is, in a free-threaded build */
	__u8 state_bits; /* how many more come before the width, in a string's state */
};

struct python_runtime {
	__u64 address;	 /* of _PyRuntime */
	__u64 code_type; /* of PyCode_Type */
	struct python_layout layout;
};

struct python_cursor {
	__u64 thread_pointer;
	__u64 state; /* the next thread state to try; 0 once the search is over */
	__u64 found; /* the thread's own, once it is */
	__u64 frame, cframe;
};

struct python_frame {
	__u64 code;   /* 0 for a frame that is not shown */
	__u64 anchor; /* places this frame, and those before it that have none, on the C stack */
	__u32 check;
	__s32 position; /* in code units of two bytes; up to 3.9, in bytes */
};

struct python_frames {
	__u32 count;
	__u16 truncated, holds_gil;
	struct python_frame frames[PYTHON_DEPTH];
};

/* The string objects of a code object, headers and all. */
struct python_code_copy {
	__s32 first_line;
	__u16 name_size, file_size;
	__u8 name[256], file[568];
};
