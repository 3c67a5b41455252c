/* The database's layout: each table's columns, and where in an event each finds its value. */
#pragma once

#include "trace/schema.h"

#include <stddef.h>
#include <stdint.h>

enum table_id {
	/* As in nsys. */
	TABLE_STRINGS,
	TABLE_RUNTIME,
	TABLE_KERNEL,
	TABLE_MEMCPY,
	TABLE_MEMSET,
	TABLE_GRAPH,
	TABLE_CUDA_CALLCHAINS,
	TABLE_OSRT,
	TABLE_OSRT_CALLCHAINS,
	TABLE_NVTX,
	TABLE_SCHED,
	TABLE_THREAD_NAMES,
	TABLE_PROCESSES,
	TABLE_SESSION_START,
	TABLE_GPUS,
	TABLE_COPY_KINDS,
	TABLE_MEMORY_KINDS,
	/* Sidelight's own. */
	TABLE_CUDA_ARGUMENTS,
	TABLE_SYSCALL_ARGUMENTS,
	TABLE_RANKS,
	TABLE_NCCL,
	TABLE_VERBS,
	TABLE_COUNTERS,
	TABLE_UNFINISHED,
	TABLE_GAPS,
	TABLE_OTHER,
	TABLE_COUNT,
};

enum cell {
	CELL_GIVEN, /* the next of the values given with the row; NULL if they have run out */
	CELL_NULL,
	CELL_ZERO,
	CELL_START,
	CELL_END,
	CELL_HOST,
	CELL_RANK,
	CELL_GLOBAL_PID,
	CELL_GLOBAL_TID,
	CELL_KIND,
	CELL_NAME,
	CELL_NAME_ID,
	CELL_CATEGORY,
	CELL_RETURN_VALUE,
	CELL_IS_OPEN,
	CELL_FIELD,    /* the event's `field` */
	CELL_FIELD_ID, /* the same, as a row of StringIds */
	CELL_ARGS,     /* all fields, as JSON */
	CELL_STACK,
};

struct column {
	const char *name, *type;
	enum cell cell;
	enum field_id field;
};

#define MAX_COLUMNS 40

struct table {
	const char *name;
	struct column columns[MAX_COLUMNS + 1]; /* ends with a NULL name */
	const char *constraint;
	bool skips_repeats; /* a row whose key is taken is left out, and is no failure */
};

extern const struct table tables[TABLE_COUNT];

/* Creates and fills the tables that name nsys's numbers. */
extern const char enum_tables_sql[];

/* Those numbers. */
enum {
	NSYS_CUDA_RUNTIME = 0,
	NSYS_CUDA_DRIVER = 1,
	NSYS_OS_RUNTIME = 27
};
enum {
	NVTX_MARK = 34,
	NVTX_PUSH_POP = 59,
	NVTX_START_END = 60,
	NVTX_DOMAIN_CREATE = 75
};
enum {
	STATE_UNKNOWN,
	STATE_RUNNING,
	STATE_INTERRUPTIBLE,
	STATE_UNINTERRUPTIBLE
};
