/*
 * The processes and threads in scope, as the event thread knows them. The capture owns them; one
 * stays valid until its `ended` hook has run and the next checkpoint is over.
 */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "records.h"
#include "target/binary.h"
#include "target/rank_tree.h"
#include "trace/event.h"

struct traced_mapping {
	uint64_t start, end, offset;
	struct binary *binary;
};

struct traced_thread {
	struct thread thread;
	struct traced_process *process;
	char comm[COMM_SIZE];
	bool ended;
	bool has_trapped;
};

struct traced_process {
	struct process process;
	uint64_t image;
	struct identity identity;
	char comm[COMM_SIZE];
	struct map threads;
	struct traced_thread *main_thread;
	VEC(struct traced_mapping) mappings; /* executable ones, in order of address */
	bool announced;			     /* false while it is known only from its events */
	bool attached;			     /* it was already running when it came into scope */
	bool seccomp;
	bool ended;
	bool leaderless;
	bool released;	    /* the prober has said its last word on it */
	bool lingered;	    /* a checkpoint has passed since it ended */
	bool confirmed;	    /* the latest search found it */
	bool has_open_call; /* in the checkpoint under way; `oldest_call` is when the first began */
	double cold_traps;  /* how many of its latest event's found the CPU's caches cold */
	int64_t end, missed_at, oldest_call;
};

/* The file that holds code at `address`, and that address as linked; NULL if there is none. */
struct binary *process_locate(const struct traced_process *process, uint64_t address,
			      uint64_t *linked);

/* After a change to its identity. */
void process_publish(struct traced_process *process);

/* The rest is for the capture's own bookkeeping. */

void process_place(struct traced_process *process, const struct placement *placement);
void process_announce(struct traced_process *process, const struct task_info *task);
void thread_rename(struct traced_thread *thread, const char *comm);
/* Takes over the mapping's reference to its binary. */
const struct traced_mapping *process_add_mapping(struct traced_process *process,
						 struct traced_mapping mapping);
void process_drop_mappings(struct traced_process *process);
