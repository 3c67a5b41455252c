/*
 * The threads that the stack module is going to look at in its next checkpoint: those whose call
 * stays open, and all of them after an attach or a pause, in a stall, or on request. For the event
 * thread.
 */
#pragma once

#include "sources/stacks/inspector.h"
#include "sources/stacks/quiet.h"
#include "sources/stacks/store.h"

/* For a stack dump if it has a reason, and otherwise for the call that began at `start`. */
struct stack_request {
	struct traced_thread *thread;
	const char *reason;
	int64_t start;
};

struct process_request {
	pid_t pid;
	const char *reason;
};

/* The caller fills in the first two members and zeroes the rest. */
struct stack_requests {
	struct capture *capture;
	struct stack_store *store;

	VEC(struct stack_request) list;
	VEC(struct process_request) processes;
	bool everyone;
	int64_t stalled_at, last_stall_dump;
	struct quiet_watch quiet;
	struct inspector *inspector; /* loaded when it is first needed */
	bool failed;
};

void stack_requests_free(struct stack_requests *requests);

/* Takes note of an open event. `has_stack` is also true if one has been asked for. */
void stack_requests_watch(struct stack_requests *requests, struct traced_thread *thread,
			  const struct event *event, bool has_stack);

/* Asks for a stack dump of each of its threads. `reason` is not copied. */
void stack_requests_add_process(struct stack_requests *requests,
				const struct traced_process *process, const char *reason);

/* Emits the stack dumps, and leaves the stacks of open calls in the store. */
void stack_requests_serve(struct stack_requests *requests, int64_t now, bool last);
