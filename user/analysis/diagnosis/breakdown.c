/* Where a job's time went, whether or not anything is wrong: by phase, by line, and over its run.
 */
#include "analysis/diagnosis/context.h"

#define LINES_KEPT 10
#define TURN_POINTS 400
#define MARKED_CHANGE 1.5
#define NEAR_STEPS 8 /* hosts' clocks differ */

static void add_lines(const struct diagnosis_context *context, struct step_table *table)
{
	const struct turns *turns = &context->turns;
	struct account account = { 0 };
	line_times lines = { 0 };

	vec_for_each(member, &turns->members) {
		for (size_t i = 0; i < turns->list.count; i++) {
			if (member->steps[i])
				account_add(&account, member->process, member->steps[i]);
		}
	}
	if (turns->kind == TURNS_CLOCK)
		account.steps = 1;
	table->turn = per_step(&account, account.time);
	for (enum phase phase = 0; phase < PHASES; phase++)
		table->phases[phase] =
			per_step(&account, (int64_t)MIN(account.phases[phase], 1e18));
	account_lines(&account, &lines);
	lines.count = MIN(lines.count, LINES_KEPT);
	vec_for_each(line, &lines)
		*vec_add(&table->lines) =
			(struct line_row){ say(context->report, "%s", line->line->where),
					   line->part, per_step(&account, line->time) };
	vec_free(&lines);
	account_clear(&account);
}

/* Steps that the model has dropped, or that were not all seen, count as training. */
static void add_run(const struct diagnosis_context *context, struct step_table *table)
{
	const struct job_process *process = context->reference->process;
	const struct step *first = &process->history.first;
	int64_t last = context->steps[context->step_count - 1].end;
	bool has_start_up = first->end && !context->model->start_is_cut;
	int64_t start = has_start_up ? first->turn_start : process->history.steps.items->turn_start;
	int64_t end = context->model->end_is_cut ? last : process_seen_until(process);

	table->start_up = has_start_up ? step_turn(first) : -1;
	table->run = (end == INT64_MAX ? last : MAX(end, last)) - start;
	vec_for_each(turn, &context->turns.list)
		table->paused += turn->is_pause ? step_turn(turn->step) - turn->usual : 0;
	table->training = MAX(last - start - MAX(table->start_up, 0) - table->paused, 0);
}

static bool begins_a_finding(const struct diagnosis_context *context, const struct step *step)
{
	for (size_t i = context->first_finding; i < context->report->findings.count; i++) {
		const struct finding *finding = &context->report->findings.items[i];

		if (finding->severity != SEVERITY_INFO &&
		    llabs(finding->since - step->turn_start) / NEAR_STEPS <= step_turn(step))
			return true;
	}
	return false;
}

/* Machines drift by themselves, so a small change is marked only if a finding speaks of it. */
static bool has_change(const struct diagnosis_context *context)
{
	const struct turns *turns = &context->turns;

	return turns_slowed(turns) &&
	       (find_finding(context, "slowdown") ||
		begins_a_finding(context, turns->list.items[turns->slow_from].step) ||
		(double)turns_percentile(turns, turns->slow_from, turns->slow_until, 0.5) >=
			MARKED_CHANGE * (double)turns_percentile(turns, 0, turns->slow_from, 0.5));
}

static void add_points(const struct diagnosis_context *context, struct step_table *table)
{
	const struct turns *turns = &context->turns;
	size_t count = turns->list.count, width = (count + TURN_POINTS - 1) / TURN_POINTS;
	bool slowed = has_change(context);

	for (size_t first = 0; first < count; first += width) {
		struct turn_point point = { turns->list.items[first].step->number };
		size_t end = MIN(first + width, count);

		for (size_t i = first; i < end; i++) {
			const struct turn *turn = &turns->list.items[i];

			point.time += step_turn(turn->step) / (int64_t)(end - first);
			point.longest = MAX(point.longest, step_turn(turn->step));
			point.is_pause |= turn->is_pause;
			point.is_slow |= slowed && i >= turns->slow_from && i < turns->slow_until;
		}
		*vec_add(&table->turns) = point;
	}
}

void add_breakdown(const struct diagnosis_context *context, struct step_table *table)
{
	const struct turns *turns = &context->turns;
	size_t count = turns->list.count;

	table->unit =
		turns->kind == TURNS_CLOCK ? "" : say(context->report, "%s", turn_noun(turns));
	add_lines(context, table);
	if (turns->kind == TURNS_STEPS)
		add_run(context, table);
	if (turns->kind == TURNS_REQUESTS)
		table->ranges = (struct range_times){ table->unit,
						      count,
						      turns_percentile(turns, 0, count, 0.5),
						      turns_percentile(turns, 0, count, 0.9),
						      turns_percentile(turns, 0, count, 0.99),
						      turns_percentile(turns, 0, count, 1) };
	if (context->report->pictures && turns->kind != TURNS_CLOCK)
		add_points(context, table);
}
