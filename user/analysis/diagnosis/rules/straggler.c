/*
 * straggler: a rank takes longer over its own work than the ranks that do the same, and they wait
 * for it. The rank that waits the least is the one to blame.
 */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"

#define FEWEST_LATE_STEPS 4
#define LATE_SHARE 0.1 /* of a step */
#define LATE_AT_LEAST NS_PER_MS
#define STEADY_SHARE 0.6    /* of the steps */
#define STEADY_STRETCH 20   /* late steps */
#define ONE_RANKS_SHARE 0.7 /* of the cost; below it, lateness is said to rotate */
#define PAUSE_AT_LEAST (50 * NS_PER_MS)
#define RANKS_SHOWN 8

/* Sums over the steps in which a rank was late. */
struct delay {
	const struct rank_state *rank;
	bool steady;
	size_t steps;
	int64_t total, first;
	int64_t excess[TIME_PARTS]; /* over the typical rank */
};

/* The steps that were looked at. In those that were missed, nobody counts as late. */
struct period {
	size_t steps, missed;
	int64_t time, waited; /* of the typical rank */
};

static const struct step *typical_at(const struct rank_state *rank, size_t slot)
{
	return rank->first_peer->typical[slot].step;
}

/* How much a cut or damaged trace has lost is unknown, so a few steps of it show no habit. */
static double all_steps(const struct diagnosis_context *context, const struct period *period)
{
	return (double)MAX(period->steps + period->missed, context->partial ? STEADY_STRETCH : 0);
}

static void add_step(struct delay *delay, const struct rank_state *rank, size_t slot, int64_t late)
{
	const struct step *step = rank->slots[slot].step, *typical = typical_at(rank, slot);

	if (!delay->steps++)
		delay->first = step->turn_start;
	delay->total += late;
	for (size_t i = 0; i < TIME_PARTS; i++)
		delay->excess[i] += step->parts[i] - typical->parts[i];
}

static void add_to_period(struct period *period, const struct step *typical)
{
	period->steps++;
	period->time += step_turn(typical);
	period->waited += typical->parts[TIME_WAIT];
}

static bool is_late(const struct rank_state *rank, size_t slot, int64_t *late)
{
	const struct step *typical;

	if (!rank->process->history.meets_others || !lateness_at(rank, slot, late))
		return false;
	typical = typical_at(rank, slot);
	return *late >= LATE_AT_LEAST && (double)*late >= LATE_SHARE * (double)(step_turn(typical));
}

/*
 * On a busy machine, more work also means more waiting for a CPU. So that waiting is the cause only
 * when it is most of the delay, and does not count against another cause.
 */
static enum time_part cause_of(const struct delay *delay)
{
	const int64_t *excess = delay->excess;
	int64_t cpu = MAX(excess[TIME_CPU_THROTTLED] + excess[TIME_CPU_CONTENTION], 0);
	enum time_part largest = TIME_OTHER;

	for (enum time_part part = 0; part < TIME_PARTS; part++) {
		if (time_parts[part].specific &&
		    (largest == TIME_OTHER || excess[part] > excess[largest]))
			largest = part;
	}
	if (excess[largest] >= delay->total / 5 && excess[largest] >= (delay->total - cpu) / 2)
		return largest;
	if (excess[TIME_CPU_THROTTLED] >= delay->total / 3)
		return TIME_CPU_THROTTLED;
	return cpu >= delay->total / 3 * 2 ? TIME_CPU_CONTENTION : TIME_OTHER;
}

static const char *cause_name(enum time_part cause)
{
	return time_parts[cause].cause ? time_parts[cause].cause : time_parts[cause].name;
}

/* `rotation` lists the ranks that take turns, of which delay->rank is the worst, or is NULL. */
static struct finding *add_straggler(const struct diagnosis_context *context,
				     const struct delay *delay, const struct period *period,
				     span_set *rotation)
{
	const struct job_process *process = delay->rank->process;
	enum time_part cause = cause_of(delay);
	struct report *report = context->report;
	int64_t steps = (int64_t)delay->steps, explained = 0;
	struct finding *finding = add_job_finding(context, "straggler", SEVERITY_WARNING,
						  cause_name(cause), rotation ? NULL : process);
	const struct member *member, *latest = NULL;
	const char *detail;

	finding_began(finding, delay->first,
		      cause == TIME_OTHER ? PRECEDENCE_UNEXPLAINED : PRECEDENCE_EXPLAINED);
	finding->cost = MIN(delay->total, period->waited);
	finding->advice = time_parts[cause].advice;
	fact_text(report, finding, "pattern",
		  rotation	  ? "rotating"
		  : delay->steady ? "steady"
				  : "intermittent");
	if (rotation)
		fact_text(report, finding, "ranks", say_list(report, rotation));
	fact_number(finding, "late_steps", steps);
	fact_number(finding, "steps", (int64_t)period->steps);
	fact_duration(finding, "late_by_ns", delay->total / steps);
	for (enum time_part part = TIME_WAIT + 1; part < TIME_UNSEEN; part++) {
		if (delay->excess[part] < delay->total / 20)
			continue;
		explained += delay->excess[part];
		fact_duration(finding, say(report, "%s_ns", time_parts[part].name),
			      delay->excess[part] / steps);
	}
	fact_duration(finding, "unexplained_ns", MAX(delay->total - explained, 0) / steps);
	detail = explain_delay(context, finding, process, cause);
	map_for_each(member, &process->members) {
		if (!latest || member_time(member) > member_time(latest))
			latest = member;
	}
	fact_text(report, finding, "late_for_collective_at", latest ? latest->where : NULL);
	finding->summary =
		say(report, "%s %s %s late in %zu of %zu steps: %s%s%s.",
		    rotation ? say_ranks(report, rotation) : say_who(report, process),
		    rotation ? "take turns to arrive" : "arrives",
		    format_duration(delay->total / steps).text, delay->steps, period->steps,
		    rotation ? "when one is late, " : "", time_parts[cause].phrase, detail);
	fact_number(finding, "percent_of_time",
		    (int64_t)(percent(finding->cost, period->time) + 0.5));
	return finding;
}

struct steady {
	struct delay delay;
	struct period period;
};

static int compare_steady(const void *left, const void *right)
{
	return COMPARE(((const struct steady *)right)->delay.total,
		       ((const struct steady *)left)->delay.total);
}

static bool was_missed(const struct rank_state *rank, size_t slot)
{
	return rank->slots[slot].sight == SIGHT_NONE ||
	       (rank->slots[slot].step && rank->first_peer->typical[slot].sight == SIGHT_NONE);
}

/* A rank is steadily late if it is in most of these steps, or of a long stretch of them. */
static bool is_steady_in(const struct diagnosis_context *context, const struct rank_state *rank,
			 size_t first, size_t end, struct steady *steady)
{
	double score = 0, best = 0;
	size_t run = 0, stretch = 0;
	int64_t late;

	*steady = (struct steady){ .delay.rank = rank };
	for (size_t slot = first; slot < end; slot++) {
		if (lateness_at(rank, slot, &late))
			add_to_period(&steady->period, typical_at(rank, slot));
		else if (was_missed(rank, slot))
			steady->period.missed += context->weights[slot];
		else
			continue;
		if (is_late(rank, slot, &late)) {
			add_step(&steady->delay, rank, slot, late);
			score++;
			run++;
		}
		score -= STEADY_SHARE * (double)context->weights[slot];
		if (score <= 0)
			score = 0, run = 0;
		if (score > best)
			best = score, stretch = run;
	}
	steady->delay.steady =
		stretch >= STEADY_STRETCH ||
		(double)steady->delay.steps >= STEADY_SHARE * all_steps(context, &steady->period);
	return steady->delay.steady && steady->period.steps >= FEWEST_STEPS &&
	       -steady->delay.excess[TIME_WAIT] >= steady->delay.total / 2;
}

/* What one capture shows by itself, another beside it does not take away. */
static bool is_steady(const struct diagnosis_context *context, const struct rank_state *rank,
		      struct steady *steady)
{
	size_t count = context->step_count;

	if (!rank->slots || is_steady_in(context, rank, 0, count, steady))
		return rank->slots;
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && context->steps[end].capture == context->steps[first].capture)
			end++;
		if (end - first < count && is_steady_in(context, rank, first, end, steady))
			return true;
	}
	return false;
}

static bool report_steady(const struct diagnosis_context *context)
{
	VEC(struct steady) found = { 0 };
	struct steady steady;
	span_set ranks = { 0 };
	size_t count;

	vec_for_each(rank, &context->ranks) {
		if (is_steady(context, rank, &steady)) {
			*vec_add(&found) = steady;
			ranks_add(&ranks, rank->process);
		}
	}
	vec_sort(&found, compare_steady);
	count = found.count;
	for (size_t i = 0; i < MIN(count, RANKS_SHOWN); i++) {
		struct finding *finding =
			add_straggler(context, &found.items[i].delay, &found.items[i].period, NULL);

		/* The job waits for the latest only, so that one comes first, explained or not. */
		if (i)
			finding->order = PRECEDENCE_UNEXPLAINED;
		else if (count > 1)
			fact_text(context->report, finding, "all_late_ranks",
				  say_list(context->report, &ranks));
	}
	vec_free(&found);
	vec_free(&ranks);
	return count;
}

/* The rank that held up one step. While any is unseen, that may have been the one. */
static struct delay latest_at(const struct diagnosis_context *context, size_t slot,
			      struct period *period)
{
	const struct rank_state *latest = NULL, *compared = NULL;
	struct delay delay = { 0 };
	int64_t late, most = 0;

	vec_for_each(rank, &context->ranks) {
		if (rank->slots ? rank->slots[slot].sight == SIGHT_NONE
				: has_unseen_steps(context, rank)) {
			period->missed += context->weights[slot];
			return delay;
		}
		if (!compared && lateness_at(rank, slot, &late))
			compared = rank;
		if (is_late(rank, slot, &late) && late > most) {
			latest = rank;
			most = late;
		}
	}
	if (compared)
		add_to_period(period, typical_at(compared, slot));
	if (latest)
		add_step(&delay, latest, slot, most);
	delay.rank = latest;
	return delay;
}

static void report_pause(const struct diagnosis_context *context, const struct delay *delay,
			 size_t slot)
{
	const struct step *step = delay->rank->slots[slot].step;
	struct finding *finding = add_job_finding(
		context, "straggler", SEVERITY_INFO,
		step->saved ? "checkpoint" : cause_name(cause_of(delay)), delay->rank->process);

	finding_began(finding, step->turn_start, PRECEDENCE_EXPLAINED);
	finding->cost = delay->total;
	finding->summary =
		say(context->report, "%s held up step %" PRId64 " by %s%s. That is not a pattern.",
		    say_who(context->report, delay->rank->process), step->number,
		    format_duration(delay->total).text, step->saved ? " while it wrote files" : "");
	fact_text(context->report, finding, "pattern", "pause");
}

/* `delays` holds, by slot, the steps that were held up; those with this cause are summed. */
static bool report_recurring(const struct diagnosis_context *context, const struct delay *delays,
			     const struct period *period, enum time_part cause)
{
	int64_t *by_rank = xcalloc(context->ranks.count, sizeof(*by_rank));
	const struct rank_state *ranks = context->ranks.items;
	struct delay all = { 0 }, own = { 0 };
	span_set rotation = { 0 };
	bool counts;

	for (int pass = 0; pass < 2; pass++) {
		for (size_t slot = 0; slot < context->step_count; slot++) {
			const struct delay *delay = &delays[slot];

			if (!delay->rank || delay->rank->slots[slot].step->saved ||
			    cause_of(delay) != cause)
				continue;
			if (pass && delay->rank == all.rank)
				add_step(&own, delay->rank, slot, delay->total);
			if (pass)
				continue;
			add_step(&all, delay->rank, slot, delay->total);
			ranks_add(&rotation, delay->rank->process);
			by_rank[delay->rank - ranks] += delay->total;
			if (!all.rank || by_rank[delay->rank - ranks] > by_rank[all.rank - ranks])
				own.rank = all.rank = delay->rank;
		}
	}
	counts = all.steps >= FEWEST_LATE_STEPS &&
		 (double)all.steps >=
			 time_parts[cause].share_of_steps * all_steps(context, period) &&
		 (double)MIN(all.total, period->waited) >=
			 time_parts[cause].share_of_time * (double)period->time *
				 all_steps(context, period) / (double)period->steps;
	if (counts && (double)own.total < ONE_RANKS_SHARE * (double)all.total)
		add_straggler(context, &all, period, &rotation);
	else if (counts && (counts = own.steps >= FEWEST_LATE_STEPS))
		add_straggler(context, &own, period, NULL);
	free(by_rank);
	vec_free(&rotation);
	return counts;
}

void rule_straggler(const struct diagnosis_context *context)
{
	struct period period = { 0 };
	struct delay *delays;
	size_t longest = 0;
	bool found = false;

	if (context->step_count < FEWEST_STEPS || context->waits_untraced || report_steady(context))
		return;
	delays = xcalloc(context->step_count, sizeof(*delays));
	for (size_t slot = 0; slot < context->step_count; slot++) {
		delays[slot] = latest_at(context, slot, &period);
		longest = delays[slot].total > delays[longest].total ? slot : longest;
	}
	for (enum time_part cause = 0; cause < TIME_PARTS; cause++)
		found |= time_parts[cause].phrase &&
			 report_recurring(context, delays, &period, cause);
	if (!found && !period.missed && !context->partial &&
	    delays[longest].total >= PAUSE_AT_LEAST &&
	    delays[longest].total >= period.time / (int64_t)MAX(period.steps, 1))
		report_pause(context, &delays[longest], longest);
	free(delays);
}
