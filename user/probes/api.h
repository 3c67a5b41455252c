/*
 * A traced function is one table row: its symbol, and its C parameters in order. Registers, stack
 * slots, the BPF program's work and the event's fields are all derived from the row. Tables are
 * constant and live as long as the program.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "records.h"
#include "trace/event.h"

#define API_MAX_PARAMS 24

enum param_role {
	PARAM_END,
	/* These are C parameters. A row leaves out floats, which have registers of their own. */
	PARAM_INTEGER, /* an integer or a pointer */
	PARAM_DIM3,    /* three fields: its own and the next two of the schema */
	PARAM_BLOCK,   /* a struct of more than 16 bytes, by value */
	PARAM_TEXT,    /* a string, read when the call is emitted; one a row */
	PARAM_RESULT,  /* not a parameter but the returned pointer, for OUT members to follow */
	/* These are read through the pointer before them: a C parameter, or one they FOLLOW. */
	PARAM_MEMBER,
	PARAM_OUT, /* on return, and only if the call succeeded */
	/* These are not in the call at all. */
	PARAM_CONSTANT,
	PARAM_COMPUTED, /* absent until a module fills it in */
	PARAM_SEQUENCE, /* how many calls the process made before with the same tag and keys */
	PARAM_CALLER,	/* the return address */
};

/* Names a value that a table's module needs, but that is no field of the event. */
#define PRIVATE_FIELD(number) (FIELD_IDS + (number))
#define API_PRIVATE_FIELDS 20

/*
 * A parameter with no field is not recorded. Where a field repeats, the values are multiplied:
 * width, height and depth make FIELD_BYTES. Of a value wider than 8 bytes, only a hash is kept.
 */
struct api_param {
	enum param_role role;
	int field; /* an enum field_id, or a PRIVATE_FIELD() */
	enum value_type type;
	uint16_t size;
	uint8_t anchor; /* if not 0, `offset` counts from the library's anchors[anchor - 1] */
	int32_t offset; /* of a member; the value of a constant */
	const struct enum_name *names;
	bool follow;	 /* the members after this one are read through it */
	uint8_t keys[2]; /* of a sequence: a pointer and an int parameter, from 1; 0 for none */
};

/* clang-format off */
#define SKIP                  { PARAM_INTEGER, FIELD_NONE, VALUE_UINT, 8 }
#define SKIP_BLOCK(size)      { PARAM_BLOCK, FIELD_NONE, VALUE_UINT, size }
#define BLOCK(field, size)     { PARAM_BLOCK, field, VALUE_HEX, size }
#define PTR(field)             { PARAM_INTEGER, field, VALUE_HEX, 8 }
#define SIZE(field)            { PARAM_INTEGER, field, VALUE_UINT, 8 }
#define LONG(field)            { PARAM_INTEGER, field, VALUE_INT, 8 }
#define INT(field)             { PARAM_INTEGER, field, VALUE_INT, 4 }
#define UINT(field)            { PARAM_INTEGER, field, VALUE_UINT, 4 }
#define NARROW(field, size)    { PARAM_INTEGER, field, VALUE_UINT, size }
#define ENUM(field, names)     { PARAM_INTEGER, field, VALUE_ENUM, 4, 0, 0, names }
#define DIM3(field)            { PARAM_DIM3, field, VALUE_UINT, 4 }
#define TEXT(field)            { PARAM_TEXT, field, VALUE_TEXT, 8 }
#define MEMBER(field, type, size, offset)  { PARAM_MEMBER, field, type, size, 0, offset }
#define MEMBER_ENUM(field, names, offset)  { PARAM_MEMBER, field, VALUE_ENUM, 4, 0, offset, names }
#define MEMBER_AT(field, type, size, anchor, offset) { PARAM_MEMBER, field, type, size, (anchor) + 1, offset }
#define OUT_MEMBER(field, type, size, offset) { PARAM_OUT, field, type, size, 0, offset }
#define OUT_MEMBER_AT(field, type, size, anchor, offset) { PARAM_OUT, field, type, size, (anchor) + 1, offset }
#define FOLLOW(field, offset)     { PARAM_MEMBER, field, VALUE_HEX, 8, 0, offset, NULL, true }
#define OUT_FOLLOW(field, offset) { PARAM_OUT, field, VALUE_HEX, 8, 0, offset, NULL, true }
#define RESULT(field)          { PARAM_RESULT, field, VALUE_HEX, 8 }
#define SEQUENCE(field, tag, pointer, integer) { PARAM_SEQUENCE, field, VALUE_UINT, 8, 0, tag, NULL, false, { pointer, integer } }
#define OUT_PTR(field)         SKIP, OUT_MEMBER(field, VALUE_HEX, 8, 0)
#define CONSTANT(field, value) { PARAM_CONSTANT, field, VALUE_UINT, 8, 0, value }
#define CONSTANT_ENUM(field, names, value) { PARAM_CONSTANT, field, VALUE_ENUM, 4, 0, value, names }
#define COMPUTED(field, type)  { PARAM_COMPUTED, field, type, 8 }
#define CALLER(field)          { PARAM_CALLER, field, VALUE_HEX, 8 }
/* clang-format on */

enum api_end {
	END_RETURN,  /* returns a status: 0 for success */
	END_POINTER, /* returns a pointer: NULL for failure */
	END_VOID,
	/* Throws or runs foreign code, so it is only seen on entry, with no duration. */
	END_NONE,
};

/* Groups detach independently when an overhead budget is set. */
enum probe_group {
	GROUP_RARE,
	GROUP_WAIT, /* what a hang is found by */
	GROUP_HOT,  /* may be called thousands of times a step */
	GROUP_COUNT,
};

struct api_function {
	/* Its _ptsz and _ptds variants are probed too. The event's name drops a _vN suffix. */
	const char *symbol;
	const char *category;
	enum probe_group group;
	enum api_end end;
	struct api_param params[API_MAX_PARAMS];
	const char *name; /* if the symbol will not do */
	int tag;	  /* for the module that handles the row */
	int major; /* if not 0, it replaces the row before it in that major version of the library
		    */
};

#define API_ANCHORS 2

/* What one build of a library differs in. */
struct api_library {
	int32_t anchors[API_ANCHORS]; /* -1 when unknown: members that count from it are absent */
	char version[48];
	int major;     /* of the version, if rows depend on it; 0 when unknown */
	bool forwards; /* its functions only jump to another file's, which are probed instead */
};

struct binary;

enum api_table_flag {
	API_PER_PROCESS = 1 << 0,   /* the whole machine shares the file, so never probe it whole */
	API_GPU_JOBS_ONLY = 1 << 1, /* under --all */
	API_MARKS_GPU_JOB = 1 << 2, /* a process that maps it is part of a GPU job */
	API_TRANSPARENT = 1 << 3,   /* calls made inside these are not marked as nested */
	API_BRIEF_WHEN_NESTED =
		1 << 4, /* inside another call, hot ones may be seen on entry only */
};

struct api_table {
	enum source_id source;
	unsigned flags;
	const struct api_function *functions;
	size_t count;
	const struct enum_name *results;
	/*
	 * What is worth probing before a command starts, in lists that end with NULL: patterns for
	 * libraries that it may load later, and for files beside a library that holds the
	 * functions. The system's own directories are searched for `libraries` only if `device`
	 * exists.
	 */
	const char *const *libraries, *const *companions;
	const char *device;
	/* Optional: called once for each file that holds one of the functions. */
	void (*inspect)(struct binary *binary, struct api_library *library);
};

#define API_FUNCTIONS(array) .functions = (array), .count = sizeof(array) / sizeof((array)[0])
