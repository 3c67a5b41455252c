/*
 * Turns the event stream into series, for one thread at a time. Event types must outlive it.
 * All zeros is a start. After each checkpoint: perhaps metrics_print(), then metrics_sweep().
 */
#pragma once

#include "analysis/diagnosis/report.h"
#include "monitor/ranks.h"

struct metrics {
	struct ranks ranks;
	struct prom_set host;
	struct map devices; /* by name */
	uint64_t events, lost;
};

/* After the model has taken the event. */
void metrics_add(struct metrics *metrics, const struct model *model, const struct event *event);

void metrics_print(struct metrics *metrics, const struct report *report, struct buffer *out);

/* Forgets what was open, stale GPU readings, and the ranks and ports last seen `before`. */
void metrics_sweep(struct metrics *metrics, int64_t now, int64_t before);

void metrics_free(struct metrics *metrics);
