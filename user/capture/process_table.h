/*
 * What happens to the processes and threads in scope. Each function tells whom it concerns: the
 * modules, the prober or the account of coverage. For the event thread.
 */
#pragma once

#include "capture/module.h"

/* Tasks may have entered the scope unseen. */
void capture_ask_for_search(struct capture *capture);
bool capture_search_is_due(const struct capture *capture);

/* Once its identity is known. `parent` is the process that it forked from, or NULL. */
void process_start(struct capture *capture, struct traced_process *process,
		   struct traced_process *parent, int64_t time);
/* The id of a thread that has ended is in use again. */
void thread_restart(struct capture *capture, struct traced_thread *thread);

void process_mark(struct capture *capture, const struct traced_process *process,
		  enum process_trait trait);
void process_steer(struct capture *capture, const struct traced_process *process,
		   enum source_id source, enum probe_group group, enum probe_wish wish);
/* These two call the `paused` and the `stacks_wanted` hooks. */
void process_note_pause(struct capture *capture, struct traced_process *process,
			enum source_id source, int64_t time);
void process_ask_for_stacks(struct capture *capture, struct traced_process *process);

void thread_end(struct capture *capture, struct traced_thread *thread, int64_t time);
/* Its main thread has exited, and others go on. */
void process_lose_leader(struct capture *capture, struct traced_process *process);
void process_end(struct capture *capture, struct traced_process *process, int64_t time);
/* Frees what has ended; with `all`, everything. */
void processes_reap(struct capture *capture, bool all);
