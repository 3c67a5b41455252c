/*
 * bottleneck: one part takes a large share of the usual turn, on most ranks or in a lone process.
 * Without turns, it is a share of the wall clock.
 */
#include <inttypes.h>

#include "analysis/diagnosis/helpers.h"

#define LEAST_IN_TURN (2 * NS_PER_MS)
#define SHARE_OF_CLOCK 0.5
#define FUNCTION_SHARE 0.8 /* of a part's limiting share, that one function must have by itself */
#define WANTING_CPU 0.25   /* of a turn */
#define THREADS_PER_CPU 2

static struct amounts compare_part(const struct turns *turns, uint32_t parts)
{
	int64_t *times = xcalloc(turns->members.count, sizeof(*times));
	struct amounts amounts;

	for (enum time_part part = 0; part < TIME_PARTS; part++) {
		for (size_t i = 0; (parts & PART_BIT(part)) && i < turns->members.count; i++)
			times[i] += turns_mean(turns, &turns->members.items[i], 0,
					       turns->list.count, part);
	}
	amounts = turns_compare(turns, times);
	free(times);
	return amounts;
}

static double limiting_share(const struct turns *turns, enum time_part part)
{
	return turns->kind == TURNS_CLOCK ? SHARE_OF_CLOCK : time_parts[part].limiting_share;
}

/* The finding lacks only its explanation. `time` is what a turn would gain. */
static struct finding *add_bottleneck(const struct diagnosis_context *context,
				      const struct delay *delay, bool warns, int64_t time)
{
	const struct turns *turns = &context->turns;
	const struct account *account = delay->difference.more;
	int64_t turn = per_step(account, account->time);
	struct finding *finding =
		add_turn_finding(context, "bottleneck", warns, delay->process, true);
	struct report *report = context->report;

	finding_began(finding, account->from, PRECEDENCE_EXPLAINED);
	time = MIN(time, turn);
	finding->cost = time * (int64_t)account->steps;
	if (turns->kind == TURNS_CLOCK) {
		finding_gain(finding, finding->cost, account->time);
		finding->gain_is_once = true;
		finding->summary = say(report, "%s has no steps, and loses %.0f%% of its %s",
				       say_who(report, delay->process), percent(time, turn),
				       format_duration(account->time).text);
		return finding;
	}
	finding_gain(finding, time, turn);
	fact_duration(finding, "step_ns", turn);
	add_percentiles(context, finding);
	finding->summary =
		say(report, "%s loses %s of each %s %s (%.0f%%)",
		    turns->members.count > 1 ? "every rank" : say_who(report, delay->process),
		    say_estimate(report, &(struct culprit){ .time = time,
							    .error = delay->cause > TIME_OTHER
									     ? delay->culprit.error
									     : 0 }),
		    format_duration(turn).text, turn_noun(turns), percent(time, turn));
	return finding;
}

static const char *say_pool(const struct diagnosis_context *context, struct finding *finding,
			    const struct job_process *process)
{
	int64_t threads = pool_size(context->model, process);

	if (threads < 2)
		return "";
	fact_number(finding, "threads", threads);
	finding->advice =
		"Run no more threads than the quota has CPUs, with OMP_NUM_THREADS or torch.set_num_threads(), or raise the limit.";
	return say(context->report, ", which %" PRId64 " threads share", threads);
}

/* A sleep in the training loop's own body is meant. One that waits with no steps is just idle. */
static bool is_meant(const struct diagnosis_context *context, const struct delay *delay)
{
	if (context->turns.kind == TURNS_CLOCK)
		return delay->cause == TIME_SLEEP || delay->cause == TIME_BLOCKED ||
		       (delay->culprit.line && delay->culprit.line->kind == WORK_IMPORT);
	return delay->cause == TIME_SLEEP &&
	       code_line_is_in_loop(&context->model->lines, delay->culprit.line);
}

/* What the host does while its GPU has work delays nobody. */
static int64_t exposed_time(const struct delay *delay)
{
	const struct account *account = delay->difference.more;
	bool by_function = delay->cause >= TIME_SOCKET;

	if (account->backlogs * 2 >= account->steps)
		return 0;
	return (by_function ? delay->culprit.time : delay->difference.parts[delay->cause]) -
	       per_step(account, account->hidden);
}

static bool is_explained(const struct diagnosis_context *context, const struct delay *delay)
{
	const struct finding *slowdown = find_finding(context, "slowdown");
	const struct finding *earlier = finding_at(context, delay->culprit.line);

	return earlier || (slowdown && strcmp(slowdown->cause, delay_cause(delay)) == 0 &&
			   (!delay->culprit.line || delay->cause <= TIME_DATALOADER));
}

static void judge_part(const struct diagnosis_context *context, enum time_part part)
{
	const struct turns *turns = &context->turns;
	struct amounts amounts = compare_part(turns, PART_BIT(part));
	struct account account = { 0 };
	struct delay delay = { amounts.typical->process, .cause = part };
	struct finding *finding;
	const char *clause;
	int64_t time;
	double limit;

	if (amounts.median < LEAST_IN_TURN)
		return;
	turns_account(turns, amounts.typical, 0, turns->list.count, &account);
	delay.difference = difference_of(&account, NULL);
	delay_find_line(context, &delay);
	limit = limiting_share(turns, part) * (double)per_step(&account, account.time);
	time = exposed_time(&delay);
	if (turns->kind == TURNS_STEPS)
		time = MIN(time,
			   most_gain_from_host(delay.process, per_step(&account, account.time)));
	if ((double)amounts.median >= limit && (double)time >= FUNCTION_SHARE * limit &&
	    delay_is_removable(&delay) &&
	    !(turns->kind == TURNS_CLOCK && is_meant(context, &delay))) {
		if (is_shared(&amounts))
			absolve_ranks(context, &delay);
		if (!is_explained(context, &delay)) {
			finding = add_bottleneck(context, &delay, !is_meant(context, &delay), time);
			clause = delay_explain(context, finding, &delay);
			finding->summary =
				say(context->report, "%s: %s%s.", finding->summary, clause,
				    part == TIME_CPU_THROTTLED
					    ? say_pool(context, finding, delay.process)
					    : "");
		}
	}
	account_clear(&account);
}

static int64_t sharing_cpus(const struct turns *turns, const struct job_process *process)
{
	int64_t count = 0;

	vec_for_each(member, &turns->members) {
		const struct job_process *other = member->process;

		count += other->host == process->host && other->affinity &&
			 strcmp(event_label(other->affinity, FIELD_CPUS),
				event_label(process->affinity, FIELD_CPUS)) == 0;
	}
	return count;
}

static void report_oversubscribed(const struct diagnosis_context *context,
				  const struct delay *delay, int64_t time, int64_t threads,
				  int64_t ranks)
{
	int64_t cpus = cpus_of(delay->process);
	struct report *report = context->report;
	struct finding *finding;

	absolve_ranks(context, delay);
	absolve_ranks(context,
		      &(struct delay){ .difference = delay->difference, .cause = TIME_OTHER });
	finding = add_bottleneck(context, delay, true, time);
	finding->cause = "oversubscribed";
	finding->action = ACTION_FIX_CONFIG;
	finding->where = delay->culprit.line ? say(report, "%s", delay->culprit.line->where) : "";
	fact_number(finding, "threads", threads);
	fact_number(finding, "cpus", cpus);
	fact_text(report, finding, "affinity", event_label(delay->process->affinity, FIELD_CPUS));
	finding->summary = say(
		report, "%s: %s%" PRId64 " computing threads %scompete for %" PRId64 " CPU%s%s.",
		finding->summary,
		ranks > 1 ? say(report, "%" PRId64 " ranks with ", ranks) : "its ", threads,
		ranks > 1 ? "each " : "", cpus, cpus == 1 ? "" : "s",
		delay->culprit.line
			? say(report, ", most of all in %s", say_line(report, delay->culprit.line))
			: "");
	finding->advice = say(report,
			      "Set OMP_NUM_THREADS, or torch.set_num_threads(), to %" PRId64
			      ", or give the job more CPUs.",
			      MAX(cpus / MAX(ranks, 1), 1));
}

/* A rank whose own workers take its CPU is short of data as much as one that waits for them. */
static void report_crowding_workers(const struct diagnosis_context *context, struct delay *delay)
{
	int64_t *parts = delay->difference.parts;
	struct finding *finding;

	parts[TIME_DATALOADER] += parts[TIME_CPU_CONTENTION];
	delay->cause = TIME_DATALOADER;
	delay->culprit.line = NULL;
	finding = add_bottleneck(context, delay, true, parts[TIME_DATALOADER]);
	finding->summary = say(context->report, "%s: %s.", finding->summary,
			       delay_explain(context, finding, delay));
}

static bool blames_quota(const struct diagnosis_context *context)
{
	for (size_t i = context->first_finding; i < context->report->findings.count; i++) {
		if (context->report->findings.items[i].part == TIME_CPU_THROTTLED)
			return true;
	}
	return false;
}

/* Where the job's own threads are not too many, others have the CPUs, and that is only a remark. */
static void judge_cpus(const struct diagnosis_context *context)
{
	const struct turns *turns = &context->turns;
	struct amounts amounts =
		compare_part(turns, PART_BIT(TIME_CPU_CONTENTION) | PART_BIT(TIME_POOL));
	const struct job_process *process = amounts.typical->process;
	struct account account = { 0 };
	struct delay delay = { process, .cause = TIME_CPU_CONTENTION };
	int64_t cpus = cpus_of(process), threads, ranks, queued;
	struct finding *finding;
	double limit;

	if (amounts.median < LEAST_IN_TURN || !cpus || blames_quota(context))
		return;
	turns_account(turns, amounts.typical, 0, turns->list.count, &account);
	delay.difference = difference_of(&account, NULL);
	delay_find_line(context, &delay);
	limit = account.backlogs * 2 >= account.steps
			? (double)INT64_MAX
			: WANTING_CPU * (double)per_step(&account, account.time);
	queued = delay.difference.parts[TIME_CPU_CONTENTION];
	threads = pool_size(context->model, process);
	ranks = sharing_cpus(turns, process);
	if ((double)amounts.median >= limit && threads > 1 &&
	    threads * ranks >= THREADS_PER_CPU * cpus) {
		report_oversubscribed(context, &delay, amounts.median, threads, ranks);
	} else if ((double)queued >= limit && queued >= per_step(&account, account.time) / 3 &&
		   cpu_of_workers(context, &delay) >= queued / 4 * 3) {
		if (!find_finding(context, "bottleneck") && !find_finding(context, "slowdown"))
			report_crowding_workers(context, &delay);
	} else if ((double)queued >= limit && !is_explained(context, &delay) &&
		   !find_finding(context, "straggler")) {
		finding = add_bottleneck(context, &delay, false, queued);
		finding->summary = say(context->report, "%s: %s.", finding->summary,
				       delay_explain(context, finding, &delay));
	}
	account_clear(&account);
}

void rule_bottleneck(const struct diagnosis_context *context)
{
	const struct turns *turns = &context->turns;

	if (!turns->members.count ||
	    (turns->kind == TURNS_CLOCK
		     ? context->hung
		     : turns->list.count < (is_short_profile(context) ? 1 : FEWEST_STEPS)))
		return;
	for (enum time_part part = 0; part < TIME_PARTS; part++) {
		if (time_parts[part].limiting_share > 0)
			judge_part(context, part);
	}
	judge_cpus(context);
}
