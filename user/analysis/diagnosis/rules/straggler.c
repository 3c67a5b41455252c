/*
 * straggler: a rank takes longer over its own work than the ranks that do the same, and they wait
 * for it. The rank that waits the least is the one to blame.
 */
#include <inttypes.h>

#include "analysis/diagnosis/delays.h"

#define FEWEST_LATE_STEPS 4
#define LATE_SHARE 0.1 /* of a step */
#define LATE_AT_LEAST NS_PER_MS
#define STEADY_SHARE 0.6    /* of the steps */
#define STEADY_STRETCH 20   /* late steps */
#define ONE_RANKS_SHARE 0.7 /* of the cost; below it, lateness is said to rotate */
#define PAUSE_AT_LEAST (50 * NS_PER_MS)
#define PAUSE_FACTOR 8 /* times a rank's usual lateness */
#define RANKS_SHOWN 8
/* Of the time, for the model's own computing: if nearly every step is late, and otherwise. */
#define UNEVEN_ALWAYS 0.25
#define UNEVEN_OFTEN 0.4
#define NEARLY_EVERY 0.9

struct late_step {
	const struct rank_state *rank; /* NULL if none was late */
	size_t slot;
	int64_t late;
};

/* Sums over the steps in which a rank was late. */
struct lateness {
	const struct rank_state *rank;
	bool steady;
	VEC(struct late_step) steps;
	int64_t total;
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

static const struct step *own_step(const struct late_step *late)
{
	return late->rank->slots[late->slot].step;
}

static void add_excess(int64_t *excess, const struct late_step *late)
{
	for (enum time_part part = 0; part < TIME_PARTS; part++)
		excess[part] += step_part(own_step(late), part) -
				step_part(typical_at(late->rank, late->slot), part);
	excess[TIME_WAIT] -= unprobed_stall(late->rank, late->slot);
	excess[TIME_OTHER] += unprobed_stall(late->rank, late->slot);
}

static void add_step(struct lateness *sum, struct late_step late)
{
	*vec_add(&sum->steps) = late;
	sum->total += late.late;
	add_excess(sum->excess, &late);
}

static enum time_part cause_of_step(const struct late_step *late)
{
	int64_t excess[TIME_PARTS] = { 0 };

	add_excess(excess, late);
	return cause_of_delay(excess, late->late);
}

static void add_to_period(struct period *period, const struct rank_state *rank, size_t slot)
{
	const struct step *typical = typical_at(rank, slot);

	period->steps++;
	period->time += step_turn(typical);
	period->waited += step_part(typical, TIME_WAIT) + unprobed_stall(rank, slot);
}

static bool is_late(const struct rank_state *rank, size_t slot, int64_t *late)
{
	const struct step *typical;

	if (!rank->process->history.meets_others || !lateness_at(rank, slot, late))
		return false;
	typical = typical_at(rank, slot);
	return *late >= LATE_AT_LEAST && (double)*late >= LATE_SHARE * (double)(step_turn(typical));
}

/* Returns the clause that explains it. */
static const char *explain(const struct diagnosis_context *context, struct finding *finding,
			   const struct lateness *sum)
{
	struct account more = { 0 }, usual = { 0 };
	struct delay delay = { sum->rank->process, .cause = cause_of_delay(sum->excess, sum->total),
			       .against_peers = true };
	const char *clause;

	vec_for_each(late, &sum->steps) {
		account_add(&more, late->rank->process, own_step(late));
		account_add(&usual, late->rank->process, typical_at(late->rank, late->slot));
	}
	delay.difference = difference_of(&more, &usual);
	delay_find_line(context, &delay);
	clause = delay_explain(context, finding, &delay);
	finding_began(finding, more.from,
		      delay.cause == TIME_OTHER && !delay.culprit.line ? PRECEDENCE_UNEXPLAINED
								       : PRECEDENCE_EXPLAINED);
	account_clear(&more);
	account_clear(&usual);
	return clause;
}

static void add_parts(struct report *report, struct finding *finding, const struct lateness *sum)
{
	int64_t steps = (int64_t)sum->steps.count, explained = 0;

	for (enum time_part part = TIME_WAIT + 1; part < TIME_PARTS; part++) {
		if (part == TIME_UNSEEN || part == TIME_OTHER ||
		    sum->excess[part] < sum->total / 20)
			continue;
		explained += sum->excess[part];
		fact_duration(finding, say(report, "%s_ns", time_parts[part].name),
			      sum->excess[part] / steps);
	}
	fact_duration(finding, "unexplained_ns", MAX(sum->total - explained, 0) / steps);
}

/* Equal work takes longer on a core that has a busy sibling, or with a colder allocator. */
static bool is_ordinary_unevenness(const struct finding *finding, const struct lateness *sum,
				   const struct period *period)
{
	bool always = (double)sum->steps.count >= NEARLY_EVERY * (double)period->steps;

	return finding->part == TIME_OTHER && sum->rank->process->samples.period &&
	       strcmp(finding->cause, "python") != 0 &&
	       (double)finding->cost <
		       (always ? UNEVEN_ALWAYS : UNEVEN_OFTEN) * (double)period->time;
}

/* `rotation` lists the ranks that take turns, of which sum->rank is the worst, or is NULL. */
static struct finding *add_straggler(const struct diagnosis_context *context,
				     const struct lateness *sum, const struct period *period,
				     span_set *rotation)
{
	const struct job_process *process = sum->rank->process;
	struct report *report = context->report;
	int64_t steps = (int64_t)sum->steps.count;
	struct finding *finding = add_job_finding(context, "straggler", SEVERITY_WARNING, "",
						  rotation ? NULL : process);
	const struct member *member, *latest = NULL;
	const char *clause;

	finding->cost = MIN(sum->total, period->waited);
	fact_text(report, finding, "pattern",
		  rotation	? "rotating"
		  : sum->steady ? "steady"
				: "intermittent");
	if (rotation)
		fact_text(report, finding, "ranks", say_list(report, rotation));
	fact_number(finding, "late_steps", steps);
	fact_number(finding, "steps", (int64_t)period->steps);
	fact_duration(finding, "late_by_ns", sum->total / steps);
	add_parts(report, finding, sum);
	clause = explain(context, finding, sum);
	if (is_ordinary_unevenness(finding, sum, period))
		finding->severity = SEVERITY_INFO;
	map_for_each(member, &process->members) {
		if (!latest || member_time(member) > member_time(latest))
			latest = member;
	}
	fact_text(report, finding, "late_for_collective_at", latest ? latest->where : NULL);
	finding->summary = say(report, "%s %s %s late in %" PRId64 " of %zu steps: %s%s.",
			       rotation ? say_ranks(report, rotation) : say_who(report, process),
			       rotation ? "take turns to arrive" : "arrives",
			       format_duration(sum->total / steps).text, steps, period->steps,
			       rotation ? "when one is late, " : "", clause);
	fact_number(finding, "percent_of_time",
		    (int64_t)(percent(finding->cost, period->time) + 0.5));
	return finding;
}

/*
 * Without launches to count, a stage that computes for longer may just hold more of the model. And
 * where they were left out, a host that never waits for its GPU may be stalling in them.
 */
static bool may_be_innocent(const struct rank_state *rank, enum time_part cause)
{
	bool may_stall =
		rank->lacks_launches && rank->process->works.periods.count < FEWEST_STEPS - 1;

	return cause == TIME_OTHER && (may_stall || (rank->exchanges > 0 && rank->launches == 0));
}

struct steady {
	struct lateness sum;
	struct period period;
};

static int compare_steady(const void *left, const void *right)
{
	return COMPARE(((const struct steady *)right)->sum.total,
		       ((const struct steady *)left)->sum.total);
}

static bool was_missed(const struct rank_state *rank, size_t slot)
{
	return rank->slots[slot].sight == SIGHT_NONE ||
	       (rank->slots[slot].step && rank->first_peer->typical[slot].sight == SIGHT_NONE);
}

static int compare_late(const void *left, const void *right)
{
	return COMPARE(((const struct late_step *)left)->late,
		       ((const struct late_step *)right)->late);
}

/* A few long pauses have a cause of their own, which must not be given for every step. */
static void leave_out_pauses(struct lateness *sum)
{
	struct lateness rest = { sum->rank, sum->steady };
	struct late_step *sorted = xmemdup(sum->steps.items, sum->steps.count * sizeof(*sorted));

	qsort(sorted, sum->steps.count, sizeof(*sorted), compare_late);
	vec_for_each(late, &sum->steps) {
		if (late->late / PAUSE_FACTOR <= sorted[sum->steps.count / 2].late)
			add_step(&rest, *late);
	}
	free(sorted);
	vec_free(&sum->steps);
	*sum = rest;
}

/* A rank is steadily late if it is in most of these steps, or of a long stretch of them. */
static bool is_steady_in(const struct diagnosis_context *context, const struct rank_state *rank,
			 size_t first, size_t end, struct steady *steady)
{
	double score = 0, best = 0;
	size_t run = 0, stretch = 0;
	int64_t late;

	vec_free(&steady->sum.steps);
	*steady = (struct steady){ .sum.rank = rank };
	for (size_t slot = first; slot < end; slot++) {
		if (lateness_at(rank, slot, &late))
			add_to_period(&steady->period, rank, slot);
		else if (was_missed(rank, slot))
			steady->period.missed += context->weights[slot];
		else
			continue;
		if (is_late(rank, slot, &late)) {
			add_step(&steady->sum, (struct late_step){ rank, slot, late });
			score++;
			run++;
		}
		score -= STEADY_SHARE * (double)context->weights[slot];
		if (score <= 0)
			score = 0, run = 0;
		if (score > best)
			best = score, stretch = run;
	}
	steady->sum.steady = stretch >= STEADY_STRETCH ||
			     (double)steady->sum.steps.count >=
				     STEADY_SHARE * all_steps(context, &steady->period);
	if (!steady->sum.steady || steady->period.steps < FEWEST_STEPS)
		return false;
	leave_out_pauses(&steady->sum);
	return -steady->sum.excess[TIME_WAIT] >= steady->sum.total / 2 &&
	       !may_be_innocent(rank, cause_of_delay(steady->sum.excess, steady->sum.total));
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
	span_set ranks = { 0 };
	size_t count;

	vec_for_each(rank, &context->ranks) {
		struct steady steady = { 0 };

		if (is_steady(context, rank, &steady)) {
			*vec_add(&found) = steady;
			ranks_add(&ranks, rank->process);
		} else {
			vec_free(&steady.sum.steps);
		}
	}
	vec_sort(&found, compare_steady);
	count = found.count;
	for (size_t i = 0; i < MIN(count, RANKS_SHOWN); i++) {
		struct finding *finding =
			add_straggler(context, &found.items[i].sum, &found.items[i].period, NULL);

		/* The job waits for the latest only, so that one comes first, explained or not. */
		if (i)
			finding->order = PRECEDENCE_UNEXPLAINED;
		else if (count > 1)
			fact_text(context->report, finding, "all_late_ranks",
				  say_list(context->report, &ranks));
	}
	vec_for_each(steady, &found)
		vec_free(&steady->sum.steps);
	vec_free(&found);
	vec_free(&ranks);
	return count;
}

/* By slot, the rank that held up each step. While any is unseen, that may have been the one. */
static struct late_step *find_latest(const struct diagnosis_context *context, struct period *period)
{
	struct late_step *latest = xcalloc(context->step_count, sizeof(*latest));
	bool *is_compared = xcalloc(context->step_count, sizeof(*is_compared));
	int64_t late;

	for (size_t slot = 0; slot < context->step_count; slot++)
		period->missed += context->is_missed[slot] ? context->weights[slot] : 0;
	vec_for_each(rank, &context->ranks) {
		for (size_t slot = 0; slot < context->step_count; slot++) {
			if (context->is_missed[slot])
				continue;
			if (!is_compared[slot] && lateness_at(rank, slot, &late)) {
				is_compared[slot] = true;
				add_to_period(period, rank, slot);
			}
			if (is_late(rank, slot, &late) && late > latest[slot].late)
				latest[slot] = (struct late_step){ rank, slot, late };
		}
	}
	free(is_compared);
	return latest;
}

static void report_pause(const struct diagnosis_context *context, const struct late_step *late)
{
	const struct step *step = own_step(late);
	struct finding *finding =
		add_job_finding(context, "straggler", SEVERITY_INFO, "", late->rank->process);
	struct lateness sum = { late->rank };
	struct report *report = context->report;
	const char *clause;

	add_step(&sum, *late);
	finding->cost = late->late;
	clause = explain(context, finding, &sum);
	if (step->saved)
		finding->cause = "checkpoint";
	finding->summary = say(report, "%s held up step %d by %s%s. That is not a pattern.",
			       say_who(report, late->rank->process), step->number,
			       format_duration(late->late).text,
			       *finding->where ? say(report, ": %s", clause)
			       : step->saved   ? " while it wrote files"
					       : "");
	fact_text(report, finding, "pattern", "pause");
	vec_free(&sum.steps);
}

/* `latest` holds, by slot, the steps that were held up; those with this cause are summed. */
static bool report_recurring(const struct diagnosis_context *context,
			     const struct late_step *latest, const struct period *period,
			     enum time_part cause)
{
	int64_t *by_rank = xcalloc(context->ranks.count, sizeof(*by_rank));
	const struct rank_state *ranks = context->ranks.items;
	struct lateness all = { 0 }, own = { 0 };
	span_set rotation = { 0 };
	size_t often = 0;
	bool counts;

	for (const struct late_step *late = latest; late < latest + context->step_count; late++) {
		if (!late->rank || own_step(late)->saved || cause_of_step(late) != cause ||
		    may_be_innocent(late->rank, cause))
			continue;
		add_step(&all, *late);
		ranks_add(&rotation, late->rank->process);
		by_rank[late->rank - ranks] += late->late;
		if (!all.rank || by_rank[late->rank - ranks] > by_rank[all.rank - ranks])
			own.rank = all.rank = late->rank;
	}
	vec_for_each(late, &all.steps) {
		if (late->rank == own.rank)
			add_step(&own, *late);
		/* Ordinary noise must not turn a few long pauses into a habit. */
		often += late->late >= all.total / (int64_t)all.steps.count / 4;
	}
	counts = all.steps.count >= FEWEST_LATE_STEPS &&
		 (double)often >= time_parts[cause].share_of_steps * all_steps(context, period) &&
		 (double)MIN(all.total, period->waited) >=
			 time_parts[cause].share_of_time * (double)period->time *
				 all_steps(context, period) / (double)period->steps;
	if (counts && (double)own.total < ONE_RANKS_SHARE * (double)all.total)
		add_straggler(context, &all, period, &rotation);
	else if (counts && (counts = own.steps.count >= FEWEST_LATE_STEPS))
		add_straggler(context, &own, period, NULL);
	free(by_rank);
	vec_free(&rotation);
	vec_free(&all.steps);
	vec_free(&own.steps);
	return counts;
}

void rule_straggler(const struct diagnosis_context *context)
{
	struct period period = { 0 };
	struct late_step *latest;
	size_t longest = 0;
	bool found = false, is_uneven;

	if (context->step_count < FEWEST_STEPS || context->waits_untraced)
		return;
	is_uneven = report_steady(context);
	if (find_finding(context, "straggler"))
		return;
	latest = find_latest(context, &period);
	for (size_t slot = 0; slot < context->step_count; slot++)
		longest = latest[slot].late > latest[longest].late ? slot : longest;
	for (enum time_part cause = 0; cause < TIME_PARTS; cause++)
		found |= time_parts[cause].phrase && !(is_uneven && cause == TIME_OTHER) &&
			 report_recurring(context, latest, &period, cause);
	if (!found && !period.missed && !context->partial &&
	    latest[longest].late >= PAUSE_AT_LEAST &&
	    latest[longest].late >= period.time / (int64_t)MAX(period.steps, 1))
		report_pause(context, &latest[longest]);
	free(latest);
}
