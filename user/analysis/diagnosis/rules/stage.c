/*
 * straggler, stage: the stages of a pipeline do different work, so none is late against another.
 * But the one that is hardly ever idle, while the others often are, sets the pace.
 */
#include "analysis/diagnosis/delays.h"

#define BUSY_SHARE 0.6	  /* of its step */
#define OTHERS_SHARE 0.67 /* of its work, at most */

static void report_stage(const struct diagnosis_context *context, const struct amounts *work,
			 int64_t mean)
{
	const struct turns *turns = &context->turns;
	const struct job_process *process = work->most->process;
	struct finding *finding =
		add_job_finding(context, "straggler", SEVERITY_WARNING, "stage", process);
	struct report *report = context->report;
	struct account more = { 0 }, usual = { 0 };
	struct delay delay;
	const char *clause = "its stage has the most to compute";

	turns_account(turns, work->most, 0, turns->list.count, &more);
	turns_account(turns, work->typical, 0, turns->list.count, &usual);
	delay = delay_between(context, process, &more, &usual);
	finding_began(finding, more.from, PRECEDENCE_EXPLAINED);
	fact_text(report, finding, "pattern", "steady");
	fact_duration(finding, "late_by_ns", work->largest - work->median);
	if (delay.cause != TIME_OTHER && delay.cause != TIME_WAIT) {
		clause = delay_explain(context, finding, &delay);
		mean = work->median;
	} else {
		finding->where =
			delay.culprit.line ? say(report, "%s", delay.culprit.line->where) : "";
		finding->advice = STAGE_ADVICE;
		finding->action = ACTION_FIX_CONFIG;
	}
	finding->cost = (work->largest - mean) * (int64_t)more.steps;
	finding->summary = say(
		report,
		"the pipeline waits for %s, which works for %s of each %s step where another stage works for %s: %s.",
		say_who(report, process), format_duration(work->largest).text,
		format_duration(per_step(&more, more.time)).text,
		format_duration(work->median).text, clause);
	account_clear(&more);
	account_clear(&usual);
}

void rule_stage(const struct diagnosis_context *context)
{
	const struct turns *turns = &context->turns;
	size_t count = turns->members.count;
	struct amounts work;
	int64_t *by_member, sum = 0;

	if (turns->kind != TURNS_STEPS || count < 2 || turns->list.count < FEWEST_STEPS ||
	    context->waits_untraced || context->missing.count || count < context->ranks.count ||
	    find_finding(context, "straggler"))
		return;
	vec_for_each(rank, &context->ranks) {
		if (rank->exchanges <= 0 || rank->launches)
			return;
	}
	by_member = xcalloc(count, sizeof(*by_member));
	for (size_t i = 0; i < count; i++) {
		by_member[i] = turns_mean(turns, &turns->members.items[i], 0, turns->list.count,
					  TIME_PARTS);
		sum += by_member[i];
	}
	work = turns_compare(turns, by_member);
	free(by_member);
	if ((double)work.largest >= BUSY_SHARE * (double)context->turn &&
	    (double)work.median <= OTHERS_SHARE * (double)work.largest)
		report_stage(context, &work, sum / (int64_t)count);
}
