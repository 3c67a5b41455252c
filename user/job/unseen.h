/*
 * When a process was not seen, and through which sources. It is known only afterwards, since a gap
 * or a pause is written at its end, and so it is asked for when a conclusion is drawn. Processes
 * and captures own their lists; all zeros is an empty one.
 */
#pragma once

#include "trace/event.h"
#include "trace/spans.h"

struct job_capture;
struct job_process;

/* These are sets. */
enum unseen_reason {
	UNSEEN_LOST = 1 << 0,	   /* in a full buffer, on the way to disk, or in a damaged file */
	UNSEEN_UNPROBED = 1 << 1,  /* so the kernel's counts of calls have fallen behind too */
	UNSEEN_LAUNCHES = 1 << 2,  /* only CUDA's most frequent calls were unprobed */
	UNSEEN_ANNOUNCED = 1 << 3, /* a pause whose end is yet to be read; only for unseen.c */
	UNSEEN_LEFT_OUT = 1 << 4,  /* those calls were never wanted, as in a light trace */
	UNSEEN_WAITS = UNSEEN_LOST | UNSEEN_UNPROBED,
	UNSEEN_ANY = UNSEEN_WAITS | UNSEEN_LAUNCHES,
};

struct unseen {
	int64_t start, end;
	uint32_t sources;
	unsigned reasons;
};

typedef VEC(struct unseen) unseen_list;

/*
 * Takes a gap, a coverage interval or a budget's decision. `process` is NULL for a whole capture.
 */
void unseen_take(struct job_capture *capture, struct job_process *process,
		 const struct event *event);
void unseen_forget(unseen_list *list, int64_t before);

/* Adds the times at which any of these sources was unseen for any of these reasons, and tidies. */
void unseen_times(const struct job_process *process, uint32_t sources, unsigned reasons,
		  span_set *times);
/* Whether there is such a time within [from, to]. */
bool unseen_within(const struct job_process *process, uint32_t sources, unsigned reasons,
		   int64_t from, int64_t to);

/* The sources that have shown nothing of a process because they were off, or could not attach. */
uint32_t unseen_sources(const struct job_process *process);
