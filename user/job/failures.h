/*
 * The first of each kind of failure that a process meets, and how it ends. The process owns these
 * events, which are clones: their threads must not be used.
 */
#pragma once

#include "trace/event.h"

struct job_process;

struct failed_allocations {
	struct event *first, *pending; /* `pending` has not been followed by a success */
	uint64_t count, retried;
	int64_t last;
};

void failures_take_call(struct job_process *process, const struct event *event);
void failures_take_verbs(struct job_process *process, const struct event *event);
void failures_take_life(struct job_process *process, const struct event *event);
void failures_forget(struct job_process *process, int64_t before);

/* Whether it ended by a signal or with a status other than 0. */
bool process_died(const struct job_process *process);
