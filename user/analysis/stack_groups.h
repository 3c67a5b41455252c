/* Gathers the threads of a dump that are in the same place, so that the odd one stands out. */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "trace/event.h"

struct seen_thread {
	int32_t pid, tid, rank;
	char *comm;
	const char *host; /* borrowed from the reader; NULL in a live capture */
	bool is_rank; /* of the process that was started as a rank, rather than of its workers */
	struct event *sample; /* only its fields and its stack may be used */
	struct stack_group *group;
};

struct stack_group {
	VEC(struct seen_thread *) threads; /* by rank */
	size_t number;
	bool of_ranks; /* their main threads */
	bool has_python;
	bool is_idle; /* they sleep in a library, and none is a main thread */
	bool odd;     /* most of the ranks are together somewhere else */
};

/* All zeros is empty. It owns everything that it points to. */
struct stack_groups {
	VEC(struct seen_thread) threads;
	struct map by_place;
	VEC(struct stack_group *) sorted;
	size_t ranks, processes;
};

/* Takes a stack dump. */
void stack_groups_add(struct stack_groups *groups, const struct event *sample);

/* Once all are added. The ranks' main threads come first, the fewest of them before the most. */
void stack_groups_finish(struct stack_groups *groups);
void stack_groups_free(struct stack_groups *groups);

/* "running", "blocked" or "stopped". */
const char *seen_thread_state(const struct seen_thread *thread);
bool seen_thread_is_running(const struct seen_thread *thread);
