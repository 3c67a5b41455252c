/*
 * straggler, in a profile of a few steps. Those cannot show a habit, but they are all there is. A
 * rank that is late in every one of them, while its peers wait, is named.
 */
#include "analysis/diagnosis/delays.h"

#define LATE_SHARE 0.2 /* of a step */
#define LATE_AT_LEAST NS_PER_MS

struct lateness {
	const struct rank_state *rank;
	int64_t own, at_start; /* sums: it took longer over its work; it began later */
};

/* Ranks leave a step together, so one whose step is shorter began it later. That needs no clock. */
static bool is_always_late(const struct diagnosis_context *context, struct lateness *sum)
{
	for (size_t slot = 0; slot < context->step_count; slot++) {
		const struct step *step, *typical;
		int64_t own, at_start;

		if (!lateness_at(sum->rank, slot, &own))
			return false;
		step = sum->rank->slots[slot].step;
		typical = sum->rank->first_peer->typical[slot].step;
		at_start = step_turn(typical) - step_turn(step);
		if (own + at_start < LATE_AT_LEAST ||
		    (double)(own + at_start) < LATE_SHARE * (double)step_turn(typical) ||
		    step_part(typical, TIME_WAIT) - step_part(step, TIME_WAIT) <
			    (own + at_start) / 2)
			return false;
		sum->own += own;
		sum->at_start += at_start;
	}
	return true;
}

static const char *explain(const struct diagnosis_context *context, struct finding *finding,
			   const struct lateness *sum)
{
	const struct rank_state *rank = sum->rank;
	struct account more = { 0 }, usual = { 0 };
	struct delay delay;
	const char *clause;

	if (sum->at_start > sum->own) {
		finding->cause = "unknown";
		finding->advice =
			"Profile more steps. Starting the profiler can itself delay a rank.";
		return "it began after its peers, so the cause lies before the profile";
	}
	for (size_t slot = 0; slot < context->step_count; slot++) {
		account_add(&more, rank->process, rank->slots[slot].step);
		account_add(&usual, rank->process, rank->first_peer->typical[slot].step);
	}
	delay = delay_between(context, rank->process, &more, &usual);
	delay.against_peers = true;
	clause = delay_explain(context, finding, &delay);
	account_clear(&more);
	account_clear(&usual);
	return clause;
}

void rule_late_in_profile(const struct diagnosis_context *context)
{
	int64_t steps = (int64_t)context->step_count;
	struct report *report = context->report;
	struct lateness latest = { 0 };
	struct finding *finding;
	const char *clause;

	if (!is_short_profile(context) || context->waits_untraced)
		return;
	vec_for_each(rank, &context->ranks) {
		struct lateness sum = { rank };

		if (rank->slots && rank->process->history.meets_others &&
		    is_always_late(context, &sum) &&
		    sum.own + sum.at_start > latest.own + latest.at_start)
			latest = sum;
	}
	if (!latest.rank)
		return;
	finding = add_job_finding(context, "straggler", SEVERITY_WARNING, "", latest.rank->process);
	finding->cost = latest.own + latest.at_start;
	finding_began(finding, context->steps[0].turn_start, PRECEDENCE_UNEXPLAINED);
	fact_text(report, finding, "pattern", "few_steps");
	fact_number(finding, "steps", steps);
	fact_duration(finding, "late_by_ns", finding->cost / steps);
	clause = explain(context, finding, &latest);
	finding->summary =
		say(report, "%s arrives %s late in %s: %s.", say_who(report, latest.rank->process),
		    format_duration(finding->cost / steps).text,
		    steps == 1 ? "the one step that was profiled"
			       : say(report, "each of the %d steps that were profiled", (int)steps),
		    clause);
}
