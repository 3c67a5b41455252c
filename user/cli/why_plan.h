/* When `why` is sure of its answer, and when it needs more than the light trace. */
#pragma once

#include "analysis/diagnosis/report.h"

enum why_move {
	WHY_WATCH,
	WHY_LOOK_CLOSER, /* watch, with every probe on */
	WHY_ANSWER,
};

/* Set the first member, and zero the rest: what earlier diagnoses have shown. */
struct why_plan {
	int64_t hang_after; /* how long a job that stands still is watched */

	uint64_t suspect; /* a hash of the first finding's rule, cause and rank */
	int64_t suspected_since;
	int64_t closer_since; /* 0 before a closer look */
	size_t closer_from_step;
	bool has_looked_closer;
};

/*
 * `watched` is the time since probes were in place on all the nodes that the report covers. Others
 * may be `still_to_come`.
 */
enum why_move why_plan_next(struct why_plan *plan, const struct report *report, int64_t watched,
			    bool still_to_come);

/* Those of the job that has the fewest, after warm-up. */
size_t why_steps_seen(const struct report *report);
