/*
 * The account of what was and was not seen: coverage intervals, unprobed gaps and lost events.
 * Other threads send notices; the event thread turns them into events.
 */
#pragma once

#include "capture/module.h"

struct coverage *coverage_new(void);

void coverage_take_notices(struct capture *capture);
void coverage_end_process(struct capture *capture, struct traced_process *process);

/* Emits the losses up to `now`, and returns the sources that had any. */
uint32_t coverage_count_losses(struct capture *capture, int64_t now);
/* It rises whenever some process, in scope or not, may have mapped code unseen. */
uint64_t coverage_missed_mappings(const struct capture *capture);

/* Only once `all_read`, with no file yet to answer, can a source be called absent. */
void coverage_checkpoint(struct capture *capture, int64_t now, bool last, bool all_read);
/* A file will never be read, so no source is known to be absent. */
void coverage_note_unread(struct capture *capture);

/* A gap in a process whose file could not be opened, or in the capture if `process` is NULL. */
void coverage_gap(struct capture *capture, const struct traced_process *process, const char *path,
		  const char *reason, int64_t from, int64_t to, uint32_t flags);

/* Something about a process itself cannot be learned from the file at `path`. */
void coverage_note(struct capture *capture, const struct traced_process *process, const char *state,
		   const char *path, const char *detail);

/*
 * The tracer cannot open what a process maps, so its calls may go unseen. `detail` says why.
 * `since` is when the process mapped it: a brief one has ended by now.
 */
void coverage_blind(struct capture *capture, const struct traced_process *process, int64_t since,
		    const char *detail);

void coverage_free(struct coverage *coverage);
