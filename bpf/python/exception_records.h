/* The records of exceptions. User space decides which of them reach a trace. */
#pragma once

#include "python/python.h"

enum {
	RECORD_EXCEPTION_CODE = FIRST_RECORD(SOURCE_EXCEPTION), /* a struct code_record */
	RECORD_EXCEPTION,
	RECORD_LAST_WORDS,
};

#define EXCEPTION_LINKS 4 /* an exception, and those that led to it */
#define EXCEPTION_FRAMES 64
#define EXCEPTION_TRACEBACK_STEPS 1100 /* beyond Python's usual limit on recursion */
#define EXCEPTION_TYPE_SIZE 96
/* A longer text keeps its start, and its end, where a traceback that it quotes has its point. */
#define EXCEPTION_TEXT_SIZE 8192
#define EXCEPTION_SHORT_TEXT 512
#define LAST_WORDS_SIZE 2048

enum exception_probe {
	PROBE_TRACEBACK, /* it is passing a frame */
	PROBE_PRINT,	 /* it has left them all */
	PROBE_TERMINATE, /* a call that C++ makes while it says why it aborts */
};

enum exception_link {
	LINK_PASSING, /* it may yet be caught */
	LINK_ESCAPED, /* it has left a program, or reached the start of a thread or a worker */
	LINK_CAUSE,   /* of the one before */
	LINK_CONTEXT,
};

enum python_value_kind {
	VALUE_OF_NOTHING,
	VALUE_OF_TEXT,
	VALUE_OF_NUMBER,
	VALUE_OF_OTHER, /* its text is the name of its type */
};

struct python_value {
	__s64 number;
	__u32 size;
	__u8 kind, width, is_cut;
};

struct python_exception {
	char type[EXCEPTION_TYPE_SIZE];
	__u64 depth; /* of the traceback */
	/* Outermost first, in a ring: the innermost is at (depth - 1) % EXCEPTION_FRAMES. */
	struct python_frame frames[EXCEPTION_FRAMES];
	struct python_value first, second, file; /* two arguments, and an OSError's filename */
	__u8 first_text[EXCEPTION_SHORT_TEXT], second_text[EXCEPTION_SHORT_TEXT],
		file_text[EXCEPTION_SHORT_TEXT];
};

/* If the first text is long, it follows this, in room for EXCEPTION_TEXT_SIZE bytes. */
struct exception_record {
	struct record head; /* detail: enum exception_link */
	__u32 traps;	    /* since the thread's last record */
	__u32 repeats;	    /* further traps, at places that were copied a moment ago */
	__u32 has_more;	    /* the next link follows */
	struct python_exception exception;
};

/* One write to standard error. */
struct last_words_record {
	struct record head;
	__u32 size;
	char text[LAST_WORDS_SIZE];
};
