/*
 * The first of each kind of failure that a process meets, unless a worse one follows, and how it
 * ends. The process owns these events, which are clones: their threads must not be used.
 */
#pragma once

#include "trace/event.h"

struct job_process;

struct failed_allocations {
	struct event *first, *pending; /* `pending` has not been followed by a success */
	struct event *given_up;	       /* the latest time that PyTorch's allocator did */
	uint64_t count, retried;
	int64_t last;
};

/* What keeps failures that are none of a process's own from hiding one that is. */
struct failure_triage {
	struct event *refusal;	   /* the latest, unless the process has found another way */
	struct event *consequence; /* NCCL's first error that a peer or an abort caused */
	bool has_aborted;	   /* a communicator, and has made none since */
	int64_t steps_before;	   /* those that had ended at the process's `failure` */
};

void failures_take_call(struct job_process *process, const struct event *event);
/* A poll, or a call inside another. */
void failures_take_minor_call(struct job_process *process, const struct event *event);
void failures_take_verbs(struct job_process *process, const struct event *event);
void failures_take_life(struct job_process *process, const struct event *event);
void failures_forget(struct job_process *process, int64_t before);

/* Whether it ended by a signal or with a status other than 0. */
bool process_died(const struct job_process *process);
