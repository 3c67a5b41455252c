/*
 * Runs a read that can hang for ever on another thread: that of a file on a stuck mount, or of a
 * process that is itself stuck on one. A thread that must keep going waits a second for it, and
 * less while others are overdue. On any other thread the work simply runs in place.
 *
 * A task owns its data, because it may outlive whoever asked for it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct offload_kind {
	void (*run)(void *data);
	void (*discard)(void *data); /* frees what `data` points to; may be NULL */
};

/* Says whether the calling thread must keep going. */
void offload_enable(bool enabled);
bool offload_is_enabled(void);

/*
 * Returns a task's data, zeroed. Tasks with the same kind and a `subject` other than 0 hang alike.
 */
void *offload_new(const struct offload_kind *kind, uint64_t subject, size_t size);

/*
 * Returns whether the task is done; until then its data is not the caller's to touch. It does not
 * start while one with its subject is overdue. Asking again later waits only for a fresh start.
 */
bool offload_run(void *data);

void offload_free(void *data);

/* How often offload_run() has failed on this thread, so that a result with holes is not cached. */
uint64_t offload_misses(void);
