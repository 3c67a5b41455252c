/*
 * Feeds one pass over the events to several reports at once, for the whole job or for each rank.
 * Set `model`, `by_rank` and `memory_limit`, zero the rest, and include the reports before the
 * first event.
 *
 * Where the ranks' states outgrow the limit, the largest report drops its highest ranks, and gets
 * them in a further pass. Its rows are the same, and in the same order.
 */
#pragma once

#include "analysis/outer_calls.h"
#include "analysis/stats/report.h"

#define RUN_MAX_REPORTS 32

struct stats_run {
	struct model *model;
	bool by_rank;
	size_t memory_limit; /* in bytes, beside one state of each report */
	size_t count;
	struct running_report {
		const struct stats_report *report;
		struct rows *listing;
		struct map states; /* by rank */
		void *last_state;  /* and whose it is */
		uint32_t last_rank;
		/* The ranks of this pass. As unsigned, so that what has no rank comes last. */
		uint32_t lowest, highest;
	} reports[RUN_MAX_REPORTS];
	VEC(struct type_route) routes; /* by type index */
	struct outer_calls calls;
	bool wants_outer;
	uint32_t feeding; /* a bit for each report that takes this pass */
	uint32_t events;
};

/* `listing` receives the rows of a report that lists events as they come; otherwise NULL. */
void stats_run_include(struct stats_run *run, const struct stats_report *report,
		       struct rows *listing);

void stats_run_add(struct stats_run *run, const struct event *event);

/*
 * Call it for each report that was included, and then stats_run_free(). While it returns false,
 * ranks remain: add all the events again, and call it again for the same report.
 */
bool stats_run_finish(struct stats_run *run, const struct stats_report *report, struct rows *rows);
void stats_run_free(struct stats_run *run);
