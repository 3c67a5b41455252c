/* slowdown: from some step on, steps take longer than before, and their account shows what is new.
 */
#include <inttypes.h>

#include "analysis/diagnosis/delays.h"

#define LEAST_GROWTH NS_PER_MS
/* Machines vary by themselves, so these causes need more. */
#define SLOWER_FOR_CPU 1.6
#define SLOWER_FOR_THE_REST 2.0
#define SLOWER_FOR_REMARK 1.5
#define TURNS_FOR_REMARK 20

/* How much longer each member works in a turn after the change. */
static struct amounts compare_growth(const struct turns *turns)
{
	int64_t *growth = xcalloc(turns->members.count, sizeof(*growth));
	struct amounts amounts;

	for (size_t i = 0; i < turns->members.count; i++) {
		const struct turn_taker *member = &turns->members.items[i];

		growth[i] =
			turns_mean(turns, member, turns->slow_from, turns->slow_until, TIME_PARTS) -
			turns_mean(turns, member, 0, turns->slow_from, TIME_PARTS);
	}
	amounts = turns_compare(turns, growth);
	free(growth);
	return amounts;
}

static bool deserves_warning(const struct delay *delay, double ratio)
{
	if (delay_is_removable(delay) ||
	    (delay->culprit.line && delay->culprit.is_new && delay->cause != TIME_CPU_CONTENTION))
		return true;
	if (delay->cause == TIME_CPU_CONTENTION)
		return ratio >= SLOWER_FOR_CPU;
	return ratio >= SLOWER_FOR_THE_REST && (delay->cause == TIME_WAIT || delay->culprit.line);
}

static bool is_worth_saying(const struct turns *turns, const struct delay *delay, double ratio)
{
	return deserves_warning(delay, ratio) ||
	       (turns->slow_until - turns->slow_from >= TURNS_FOR_REMARK &&
		(delay->cause != TIME_OTHER || ratio >= SLOWER_FOR_REMARK));
}

static void report_slowdown(const struct diagnosis_context *context, const struct delay *delay,
			    bool by_all, int64_t before, int64_t after)
{
	const struct turns *turns = &context->turns;
	const struct step *first = turns->list.items[turns->slow_from].step;
	const struct step *last = turns->list.items[turns->slow_until - 1].step;
	double ratio = (double)after / (double)MAX(before, 1);
	bool goes_on = turns->slow_until == turns->list.count;
	struct finding *finding = add_turn_finding(
		context, "slowdown", deserves_warning(delay, ratio), delay->process, by_all);
	struct report *report = context->report;
	const char *noun = turn_noun(turns), *clause;

	finding_began(finding, first->turn_start, PRECEDENCE_EXPLAINED);
	finding->cost = (after - before) * (int64_t)(turns->slow_until - turns->slow_from);
	finding_gain(finding, after - before, after);
	fact_number(finding, "from_step", first->number);
	fact_number(finding, "until_step", goes_on ? -1 : last->number);
	fact_duration(finding, "before_ns", before);
	fact_duration(finding, "after_ns", after);
	clause = delay_explain(context, finding, delay);
	finding->summary = say(
		report,
		"from %s %" PRId64 " %s, a %s takes %s instead of %s (%.1f times as long): %s%s.",
		noun, (int64_t)first->number, goes_on ? "on" : say(report, "to %d", last->number),
		noun, format_duration(after).text, format_duration(before).text, ratio,
		say_on(context, delay->process, by_all), clause);
}

void rule_slowdown(const struct diagnosis_context *context)
{
	const struct turns *turns = &context->turns;
	size_t from = turns->slow_from, until = turns->slow_until;
	int64_t before = turns_percentile(turns, 0, from, 0.5);
	int64_t after = turns_percentile(turns, from, until, 0.5);
	struct account more = { 0 }, usual = { 0 };
	const struct turn_taker *member;
	struct amounts growth;
	struct delay delay;
	bool by_all;

	if (!turns_slowed(turns) || after - before < LEAST_GROWTH)
		return;
	growth = compare_growth(turns);
	by_all = is_shared(&growth) || growth.largest < (after - before) / 3;
	member = by_all ? growth.typical : growth.most;
	if (!by_all && context->partial)
		return;
	turns_account(turns, member, from, until, &more);
	turns_account(turns, member, 0, from, &usual);
	delay = delay_between(context, member->process, &more, &usual);
	if (is_worth_saying(turns, &delay, (double)after / (double)MAX(before, 1)) &&
	    !((!by_all || delay.cause == TIME_WAIT) && find_finding(context, "straggler"))) {
		if (by_all)
			absolve_ranks(context, &delay);
		report_slowdown(context, &delay, by_all, before, after);
	}
	account_clear(&more);
	account_clear(&usual);
}
