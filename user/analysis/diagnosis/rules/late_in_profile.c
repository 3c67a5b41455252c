/*
 * straggler, in a profile of a few steps. Those cannot show a habit, but they are all there is. A
 * rank that is late in every one of them, while its peers wait, is named.
 */
#include "analysis/diagnosis/delays.h"

#define LATE_SHARE 0.2	  /* of a step, after the first rank... */
#define TYPICAL_SHARE 0.1 /* ...and after half of the others */
#define LATE_AT_LEAST NS_PER_MS

struct lateness {
	const struct rank_state *rank;
	int64_t after_first, own; /* sums; the second is what its own work took longer */
};

/* Ranks leave a step together, so one that waited less came later. That needs no clock. */
static bool add_step(const struct diagnosis_context *context, struct lateness *sum, size_t slot)
{
	const struct rank_state *last = NULL;
	int64_t least = INT64_MAX, most = 0, own;
	const struct step *typical;
	size_t waited = 0, compared = 0;

	vec_for_each(rank, &context->ranks) {
		int64_t wait = lateness_at(rank, slot, &own)
				       ? step_part(rank->slots[slot].step, TIME_WAIT)
				       : -1;

		if (wait < 0 || rank->first_peer != context->reference->first_peer)
			return false;
		last = wait < least ? rank : last;
		least = MIN(least, wait);
		most = MAX(most, wait);
	}
	if (!last || (sum->rank && sum->rank != last) || !lateness_at(last, slot, &own))
		return false;
	typical = last->first_peer->typical[slot].step;
	vec_for_each(rank, &context->ranks) {
		compared += rank != last;
		waited += (double)(step_part(rank->slots[slot].step, TIME_WAIT) - least) >=
			  TYPICAL_SHARE * (double)step_turn(typical);
	}
	sum->rank = last;
	sum->after_first += most - least;
	sum->own += own;
	return 2 * waited >= compared && most - least >= LATE_AT_LEAST &&
	       (double)(most - least) >= LATE_SHARE * (double)step_turn(typical);
}

static const char *explain(const struct diagnosis_context *context, struct finding *finding,
			   const struct lateness *sum)
{
	const struct rank_state *rank = sum->rank;
	struct account more = { 0 }, usual = { 0 };
	struct delay delay;
	const char *clause;

	if (sum->own < sum->after_first / 4) {
		finding->cause = "unknown";
		finding->advice =
			"Profile more steps. Starting the profiler can itself delay a rank.";
		return "its own work took no longer than its peers', so it began the step later";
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
	for (size_t slot = 0; slot < context->step_count; slot++) {
		if (!add_step(context, &latest, slot))
			return;
	}
	finding = add_job_finding(context, "straggler", SEVERITY_WARNING, "", latest.rank->process);
	finding->cost = latest.after_first;
	finding_began(finding, context->steps[0].turn_start, PRECEDENCE_UNEXPLAINED);
	fact_text(report, finding, "pattern", "few_steps");
	fact_number(finding, "steps", steps);
	fact_duration(finding, "late_by_ns", finding->cost / steps);
	clause = explain(context, finding, &latest);
	finding->summary = say(
		report, "%s arrives last, %s after the first rank, in %s: %s.",
		say_who(report, latest.rank->process), format_duration(finding->cost / steps).text,
		steps == 1 ? "the one step that was profiled"
			   : say(report, "each of the %d steps that were profiled", (int)steps),
		clause);
}
