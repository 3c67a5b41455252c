/*
 * The rule engine: an incremental consumer of the event stream, in bounded memory. It is the same
 * for a file and for a live capture. It copies what it keeps, except event types, which must
 * outlive it. It is for one thread at a time.
 *
 *	for each event, open ones included: diagnosis_add(diagnosis, event);
 *	after each checkpoint, or once at the end of a file: diagnosis_checkpoint(diagnosis);
 *	at any time after that: diagnosis_report(diagnosis, now, &report); ...;
 *report_free(&report); live, every few seconds: diagnosis_forget(diagnosis, now - window);
 */
#pragma once

#include "analysis/diagnosis/report.h"
#include "trace/event.h"

struct diagnosis_options {
	/* A job that has waited this long without progress is hung. */
	int64_t hang_after;
	/* The same for a job that has made none since it was first seen; 0 means `hang_after`. */
	int64_t hang_after_attach;
	/* Steps kept over all ranks, at 128 bytes each; 0 means 32,768. Each rank may keep 128. */
	size_t step_budget;
	/* The name of the host of events that have no capture; copied, and may be NULL. */
	const char *host;
	/* Reports also get the heatmap, the charts and the grouped stacks. */
	bool pictures;
};

struct diagnosis;

struct diagnosis *diagnosis_new(const struct diagnosis_options *options);
void diagnosis_free(struct diagnosis *diagnosis);

void diagnosis_add(struct diagnosis *diagnosis, const struct event *event);

/* The open events added since the last call replace all earlier ones. */
void diagnosis_checkpoint(struct diagnosis *diagnosis);

/* For files: nothing is known of this capture's host after `end`, whatever `now` is. */
void diagnosis_end_capture(struct diagnosis *diagnosis, const struct capture_info *capture,
			   int64_t end);

/* Drops the processes that ended, and the evidence that was last seen, before this time. */
void diagnosis_forget(struct diagnosis *diagnosis, int64_t before);

/* Runs every rule. The report owns all that it holds, and may outlive the diagnosis. */
void diagnosis_report(const struct diagnosis *diagnosis, int64_t now, struct report *report);
