/*
 * What a trace holds, for `sidelight info`: counts, the lives of its processes, their libraries
 * and what was still open. It borrows types, processes and threads from the reader. It starts as
 * all zeros but for its model, which must have noted each event first.
 */
#pragma once

#include "job/model.h"

/* Open events and libraries beyond this many are only counted. */
#define OVERVIEW_LIMIT 10000

/* One pid from its birth to its exit, through all the programs that it executed. */
struct life {
	const struct process *process; /* the last of them */
	int32_t rank;		       /* these three are set by overview_finish() */
	const char *role, *job;
	uint64_t events;
	int64_t start, end;
	bool exited, oom_killed, core_dumped;
	int32_t exit_code, signal; /* -1 when there is none */
};

struct library {
	const char *source, *path, *version, *build_id;
	uint64_t processes;
};

struct type_count {
	const struct event_type *type;
	uint64_t count;
};

struct overview {
	struct model *model;
	VEC(struct type_count) types;	  /* by type index; some have no type */
	VEC(struct life *) process_lives; /* by process index */
	struct map lives, libraries, texts;
	struct map library_users; /* a process that forks and execs maps a library twice */
	VEC(struct event *) open; /* calls, system calls and ranges */
	uint64_t open_count;

	/* Set by overview_finish(). */
	VEC(struct life *) sorted_lives; /* ranks first, in order */
	uint64_t by_kind[KIND_COUNT];
	struct map by_source; /* name -> uint64_t */
};

void overview_add(struct overview *overview, const struct event *event);

/* Lists a process even if it has no events. */
void overview_add_process(struct overview *overview, const struct process *process);

void overview_finish(struct overview *overview);
void overview_free(struct overview *overview);

/* "rank" for the process that was started as one, "worker" for its descendants, or "". */
