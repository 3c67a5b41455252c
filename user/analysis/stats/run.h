/*
 * Feeds one pass over the events to several reports at once, for the whole job or for each rank.
 * Set `by_rank`, zero the rest, and include the reports before the first event.
 */
#pragma once

#include "analysis/outer_calls.h"
#include "analysis/stats/report.h"

#define RUN_MAX_REPORTS 32

struct stats_run {
	bool by_rank;
	size_t count;
	struct running_report {
		const struct stats_report *report;
		struct rows *listing;
		struct map states; /* by rank */
		void *last_state;  /* and whose it is */
		int32_t last_rank;
	} reports[RUN_MAX_REPORTS];
	VEC(struct type_route) routes; /* by type index */
	struct outer_calls calls;
	bool wants_outer;
};

/* `listing` receives the rows of a report that lists events as they come; otherwise NULL. */
void stats_run_include(struct stats_run *run, const struct stats_report *report,
		       struct rows *listing);

void stats_run_add(struct stats_run *run, const struct event *event);

/* Call it once for each report that was included, and then stats_run_free(). */
void stats_run_finish(struct stats_run *run, const struct stats_report *report, struct rows *rows);
void stats_run_free(struct stats_run *run);
