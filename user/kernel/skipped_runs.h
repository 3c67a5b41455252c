/*
 * Turns the runs of tracepoint programs that the kernel skipped into lost events; see
 * bpf/preemption.h. The counts err on the high side. Any thread may add programs, and the event
 * thread counts.
 */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/memory.h"
#include "records.h"

enum tracepoint_role {
	TRACEPOINT_EVENT, /* each run is an event */
	TRACEPOINT_HINT,  /* few runs are, and what they tell comes again */
	TRACEPOINT_SYSCALL_ENTRY,
	TRACEPOINT_SYSCALL_EXIT, /* it must also discover code: bpf/discovery/mappings.h */
};

/* The copies of one program. */
struct watched_program {
	enum source_id source;
	enum tracepoint_role role;
	int copies;
	int fds[TRACEPOINT_COPIES]; /* the programs' own, which must stay open */
	uint64_t skipped[TRACEPOINT_COPIES];
};

struct skipped_runs {
	pthread_mutex_t lock; /* for `programs` */
	VEC(struct watched_program) programs;
	int pileups_fd; /* -1 where pileups are not watched */
	struct pileup counted;
	uint64_t hidden_mappings; /* rises when any process may have mapped code unseen */
};

void skipped_runs_watch(struct skipped_runs *runs, struct watched_program program);

/* Adds what each source has lost since the last call. */
void skipped_runs_count(struct skipped_runs *runs, uint64_t lost[SOURCE_COUNT]);

void skipped_runs_free(struct skipped_runs *runs);
