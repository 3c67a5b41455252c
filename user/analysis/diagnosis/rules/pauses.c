/*
 * stalls: now and then a turn takes far longer than the rest. The pauses that have the same
 * function or the same cause are summed, and set against the usual turn.
 */
#include <inttypes.h>

#include "analysis/diagnosis/delays.h"

#define FEWEST_PAUSES 5
#define FEWEST_FOR_REMARK 2
#define MOST_KINDS 3
#define COSTLY_SHARE 0.1 /* of the time */
/* A job cannot do without some checkpoints, or without a new epoch's first batch. */
#define COSTLY_ROUTINE 0.25
#define REGULAR 0.2 /* how far most distances may be from the median one */

struct pause {
	const struct turn *turn;
	const struct turn_taker *member; /* that worked for longest in it */
	const struct step *step;	 /* that one's */
	bool by_all;
};

typedef VEC(struct pause) pause_list;

/* Pauses of one kind. */
struct series_of_pauses {
	pause_list list;
	struct account more, usual;
	struct delay delay;
	int64_t lost;
	bool by_all;
};

static int64_t length_of(const struct pause *pause)
{
	return step_turn(pause->turn->step) - pause->turn->usual;
}

static void list_pauses(const struct turns *turns, pause_list *pauses)
{
	size_t count = turns->members.count;
	int64_t *usual = xcalloc(2 * count, sizeof(*usual)), *extra = usual + count;

	for (size_t i = 0; i < count; i++)
		usual[i] = turns_mean(turns, &turns->members.items[i], 0, turns->list.count,
				      TIME_PARTS);
	vec_for_each(each, &turns->list) {
		size_t turn = (size_t)(each - turns->list.items);
		struct pause pause = { each };
		struct amounts amounts;

		if (!pause.turn->is_pause)
			continue;
		for (size_t i = 0; i < count; i++) {
			const struct step *step = turns->members.items[i].steps[turn];

			extra[i] = step ? step_work(step) - usual[i] : 0;
		}
		amounts = turns_compare(turns, extra);
		pause.member = amounts.most;
		pause.step = amounts.most->steps[turn];
		pause.by_all = is_shared(&amounts) || amounts.largest < length_of(&pause) / 3;
		if (pause.step)
			*vec_add(pauses) = pause;
	}
	free(usual);
}

/* The member that held up the job for longest, and whether most of the time was lost to others too.
 */
static const struct turn_taker *find_holder(const struct turns *turns,
					    struct series_of_pauses *series)
{
	int64_t *held = xcalloc(turns->members.count, sizeof(*held));
	struct amounts amounts;

	series->lost = 0;
	vec_for_each(pause, &series->list) {
		series->lost += length_of(pause);
		held[pause->member - turns->members.items] += pause->by_all ? 1 : length_of(pause);
	}
	amounts = turns_compare(turns, held);
	series->by_all = amounts.largest < series->lost / 10 * 7;
	free(held);
	return amounts.most;
}

static void sum_up(const struct diagnosis_context *context, struct series_of_pauses *series)
{
	const struct turns *turns = &context->turns;
	const struct turn_taker *holder = find_holder(turns, series);

	account_clear(&series->more);
	account_clear(&series->usual);
	vec_for_each(pause, &series->list)
		account_add(&series->more, pause->member->process, pause->step);
	turns_account(turns, holder, 0, turns->list.count, &series->usual);
	series->delay = delay_between(context, holder->process, &series->more, &series->usual);
}

static bool is_like(const struct pause *pause, const struct delay *delay,
		    const struct code_line *line)
{
	const struct account *usual = delay->difference.usual;
	struct unpacked_times room;
	const share_list *shares = &step_read(pause->step, &room)->shares;
	int64_t time = 0;

	if (!line)
		time = step_part(pause->step, delay->cause) -
		       per_step(usual, usual->parts[delay->cause]);
	vec_for_each(share, shares) {
		if (line && strcmp(share->site->line->function, line->function) == 0)
			time += share->time;
	}
	return time >= length_of(pause) / 4;
}

/* Keeps those of the costliest kind, and moves the others into `rest`. */
static void keep_one_kind(const struct diagnosis_context *context, struct series_of_pauses *series,
			  pause_list *rest)
{
	const struct code_line *line = series->delay.culprit.line;
	size_t kept = 0;

	if (!line && series->delay.cause != TIME_CPU_CONTENTION)
		line = find_culprit(&series->delay.difference,
				    ANY_PART & ~PART_BIT(TIME_WAIT) &
					    ~PART_BIT(TIME_CPU_CONTENTION),
				    &context->report->texts)
			       .line;
	vec_for_each(pause, &series->list) {
		if (is_like(pause, &series->delay, line))
			series->list.items[kept++] = *pause;
		else
			*vec_add(rest) = *pause;
	}
	series->list.count = kept;
}

static int compare_distances(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* The distance between two pauses, in turns or in time, if most are about equal; otherwise -1. */
static int64_t period_of(const pause_list *pauses, bool in_turns)
{
	VEC(int64_t) distances = { 0 };
	size_t close = 0;
	int64_t median;

	for (const struct pause *pause = pauses->items + 1; pause < pauses->items + pauses->count;
	     pause++)
		*vec_add(&distances) =
			in_turns ? pause->turn->step->number - pause[-1].turn->step->number
				 : pause->turn->step->end - pause[-1].turn->step->end;
	if (distances.count < 2) {
		vec_free(&distances);
		return -1;
	}
	vec_sort(&distances, compare_distances);
	median = distances.items[distances.count / 2];
	vec_for_each(distance, &distances)
		close += (double)llabs(*distance - median) <= REGULAR * (double)median;
	median = close * 4 >= distances.count * 3 ? median : -1;
	vec_free(&distances);
	return median;
}

static bool is_saving(const struct series_of_pauses *series)
{
	size_t saved = 0;

	vec_for_each(pause, &series->list)
		saved += pause->step->saved;
	return delay_is_checkpoint(&series->delay) ||
	       (saved * 2 > series->list.count && !series->delay.culprit.line);
}

/* While one rank computes alone, the others could have shared its work. */
static bool deserves_warning(const struct series_of_pauses *series, int64_t time)
{
	const struct delay *delay = &series->delay;
	bool routine = is_saving(series) || delay->cause == TIME_DATALOADER;

	if (series->list.count < FEWEST_PAUSES ||
	    (double)series->lost < (routine ? COSTLY_ROUTINE : COSTLY_SHARE) * (double)time)
		return false;
	return routine || delay_is_removable(delay) ||
	       (!series->by_all && delay->culprit.line && delay->cause == TIME_OTHER);
}

static const char *say_rhythm(struct report *report, struct finding *finding,
			      const struct turns *turns, const pause_list *pauses)
{
	int64_t every = period_of(pauses, true), period = period_of(pauses, false);

	fact_number(finding, "every_steps", every);
	fact_duration(finding, "period_ns", period);
	if (every > 0)
		return say(report, ", one every %" PRId64 " %ss,", every,
			   turns->kind == TURNS_STEPS ? "step" : "request");
	return period > 0 ? say(report, ", one every %s,", format_duration(period).text) : "";
}

static void drop_lone_pause(const struct diagnosis_context *context, const struct account *pauses)
{
	for (size_t i = context->first_finding; i < context->report->findings.count; i++) {
		struct finding *finding = &context->report->findings.items[i];

		if (finding->severity == SEVERITY_INFO && strcmp(finding->rule, "straggler") == 0 &&
		    finding->since >= pauses->from && finding->since < pauses->until)
			drop_finding(context->report, finding);
	}
}

static void report_series(const struct diagnosis_context *context, struct series_of_pauses *series,
			  int64_t time)
{
	const struct turns *turns = &context->turns;
	int64_t count = (int64_t)series->list.count, all = (int64_t)turns->list.count;
	struct report *report = context->report;
	const struct delay *delay = &series->delay;
	struct finding *finding;
	const char *rhythm, *clause;

	drop_lone_pause(context, &series->more);
	finding = add_turn_finding(context, "stalls", deserves_warning(series, time),
				   delay->process, series->by_all);
	finding_began(finding, series->more.from, PRECEDENCE_EXPLAINED);
	finding->cost = series->lost;
	finding_gain(finding, series->lost / all, time / all);
	fact_number(finding, "pauses", count);
	fact_duration(finding, "pause_ns", series->lost / count);
	rhythm = say_rhythm(report, finding, turns, &series->list);
	add_percentiles(context, finding);
	clause = delay_explain(context, finding, delay);
	if (is_saving(series))
		finding->cause = "checkpoint";
	if (is_saving(series) && delay->cause == TIME_OTHER && !delay->culprit.line)
		clause = "it writes files";
	finding->summary =
		turns->kind == TURNS_REQUESTS
			? say(report,
			      "%" PRId64 " of %" PRId64
			      " ranges named %s%s take %s where most take %s: in the slow ones %s.",
			      count, all, turns->name, rhythm,
			      format_duration(per_step(&series->more, series->more.time)).text,
			      format_duration(series->list.items->turn->usual).text, clause)
			: say(report, "%" PRId64 " pauses of %s%s take %.0f%% of the time: %s%s.",
			      count, format_duration(series->lost / count).text, rhythm,
			      percent(series->lost, time),
			      say_on(context, delay->process, series->by_all), clause);
}

static bool is_explained(const struct diagnosis_context *context,
			 const struct series_of_pauses *series)
{
	const struct finding *straggler = find_finding(context, "straggler");
	const struct delay *delay = &series->delay;

	return finding_at(context, delay->culprit.line) ||
	       (straggler && !delay->culprit.line &&
		(delay->cause == TIME_WAIT || strcmp(straggler->cause, delay_cause(delay)) == 0));
}

/* Without a cause or a rhythm, pauses are the noise of any machine. */
static bool is_worth_saying(const struct series_of_pauses *series, int64_t time)
{
	const struct delay *delay = &series->delay;

	return series->list.count >= FEWEST_FOR_REMARK &&
	       (double)series->lost >= COSTLY_SHARE * (double)time &&
	       (is_saving(series) || delay_is_removable(delay) ||
		(delay->culprit.line && delay->cause != TIME_CPU_CONTENTION) ||
		(series->list.count >= FEWEST_PAUSES && period_of(&series->list, false) > 0));
}

void rule_stalls(const struct diagnosis_context *context)
{
	const struct turns *turns = &context->turns;
	struct series_of_pauses series = { 0 };
	int64_t time = 0;

	if (!turns->members.count || context->partial)
		return;
	vec_for_each(turn, &turns->list)
		time += step_turn(turn->step);
	list_pauses(turns, &series.list);
	for (int kind = 0; kind < MOST_KINDS && series.list.count >= FEWEST_FOR_REMARK; kind++) {
		pause_list rest = { 0 };

		sum_up(context, &series);
		keep_one_kind(context, &series, &rest);
		if (series.list.count)
			sum_up(context, &series);
		if (is_worth_saying(&series, time) && !is_explained(context, &series))
			report_series(context, &series, time);
		vec_free(&series.list);
		series.list = rest;
	}
	vec_free(&series.list);
	account_clear(&series.more);
	account_clear(&series.usual);
}
