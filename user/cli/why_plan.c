#include "cli/why_plan.h"

#include "base/clock.h"

/* A slowness is sure once the same finding has stood for this long, over this many steps. */
#define STEADY_FOR NS_PER_S
#define STEPS_FOR_FINDING 10
/* To find nothing takes longer, since a pause may come only now and then. */
#define TIME_FOR_NOTHING (7 * NS_PER_S)
#define STEPS_FOR_NOTHING 15
/* A habit shows in five steps. */
#define CLOSER_STEPS 6
#define CLOSER_AT_MOST (6 * NS_PER_S)

size_t why_steps_seen(const struct report *report)
{
	size_t fewest = SIZE_MAX;

	vec_for_each(table, &report->tables) {
		size_t steps = table->ranges.name ? table->ranges.count : 0;

		vec_for_each(row, &table->rows)
			steps = MAX(steps, row->steps);
		fewest = steps ? MIN(fewest, steps) : fewest;
	}
	return fewest == SIZE_MAX ? 0 : fewest;
}

static bool could_not_check(const struct report *report, const char *check)
{
	vec_for_each(unjudged, &report->unjudged) {
		if (unjudged->decisive && strcmp(unjudged->check, check) == 0)
			return true;
	}
	return false;
}

/*
 * Any job seems to stand still until its probes are in place. And a rank that is busy with work of
 * its own may be back in a moment.
 */
static bool has_stopped(const struct why_plan *plan, const struct finding *finding, int64_t watched)
{
	if (strcmp(finding->rule, "hang") == 0)
		return watched >= plan->hang_after && (finding->severity == SEVERITY_ERROR ||
						       strcmp(finding->cause, "rank_busy") != 0);
	return finding->severity == SEVERITY_ERROR;
}

/* The calls that cost the most are known, but not where they are made. */
static bool lacks_call_site(const struct finding *finding)
{
	return finding->sites.count && !*finding->sites.items[0].where;
}

static bool is_steady(struct why_plan *plan, const struct finding *finding, int64_t watched)
{
	uint64_t suspect = 0;

	if (finding)
		suspect = hash_bytes(finding->rule, strlen(finding->rule)) +
			  hash_bytes(finding->cause, strlen(finding->cause)) +
			  (uint64_t)finding->rank;
	if (suspect != plan->suspect)
		plan->suspected_since = watched;
	plan->suspect = suspect;
	return finding && watched - plan->suspected_since >= STEADY_FOR;
}

static bool looks_closer(struct why_plan *plan, const struct report *report, int64_t watched)
{
	size_t steps = why_steps_seen(report);

	if (plan->has_looked_closer)
		return false;
	vec_for_each(finding, &report->findings) {
		if (!plan->closer_since && lacks_call_site(finding)) {
			plan->closer_since = watched;
			plan->closer_from_step = steps;
		}
	}
	plan->has_looked_closer = plan->closer_since &&
				  watched - plan->closer_since >= STEADY_FOR &&
				  (steps >= plan->closer_from_step + CLOSER_STEPS ||
				   watched - plan->closer_since >= CLOSER_AT_MOST);
	return plan->closer_since && !plan->has_looked_closer;
}

enum why_move why_plan_next(struct why_plan *plan, const struct report *report, int64_t watched,
			    bool still_to_come)
{
	const struct finding *first =
		report->verdict == VERDICT_PROBLEM ? report->findings.items : NULL;
	bool steady = is_steady(plan, first, watched);
	size_t steps = why_steps_seen(report);

	/* A node that has yet to answer matters only if it may hold some of the job's ranks. */
	if (still_to_come && (!first || could_not_check(report, "all")))
		return WHY_WATCH;
	if (first && has_stopped(plan, first, watched))
		return WHY_ANSWER;
	if (looks_closer(plan, report, watched))
		return WHY_LOOK_CLOSER;
	if (could_not_check(report, "hang") || (first && strcmp(first->rule, "hang") == 0))
		return WHY_WATCH;
	if (steady && steps >= STEPS_FOR_FINDING)
		return WHY_ANSWER;
	return watched >= TIME_FOR_NOTHING && steps >= STEPS_FOR_NOTHING ? WHY_ANSWER : WHY_WATCH;
}
