/* The cost of calls that come again step after step, by where they are made. */
#include "analysis/diagnosis/context.h"

#define SITES_SHOWN 8

static uint64_t steps_since(const struct step_history *history, const struct tally *tally)
{
	return MAX(MAX(history->closed, tally->last_step + 1) - tally->first_step, 1);
}

/*
 * What a step pays once in a while is no habit: a cache that fills, a checkpoint. But only some
 * calls get a stack, so it is the function that must recur, not each of its sites.
 */
static bool recurs(const struct step_history *history, const struct tally *tally)
{
	const struct tally *other;

	map_for_each(other, &history->tallies) {
		if (other->part == tally->part && other->steps >= FEWEST_STEPS &&
		    other->steps * 2 >= steps_since(history, other) &&
		    (other == tally ||
		     (tally->steps >= FEWEST_STEPS && strcmp(other->name, tally->name) == 0)))
			return true;
	}
	return false;
}

static struct site_cost cost_of(const struct call_costs *costs, const struct tally *tally)
{
	uint64_t steps = steps_since(&costs->process->history, tally) + costs->steps_missed;

	return (struct site_cost){ tally->name, tally->where, (double)tally->count / (double)steps,
				   tally->time / (int64_t)steps };
}

static struct call_costs costs_of(const struct job_process *process, enum time_part part,
				  size_t missed)
{
	struct call_costs costs = { process, part, missed };
	const struct step_history *history = &process->history;
	const struct tally *tally;
	int64_t steps = 0;

	map_for_each(tally, &history->tallies) {
		if (tally->part == part && recurs(history, tally)) {
			costs.calls += cost_of(&costs, tally).calls_per_step;
			costs.time += cost_of(&costs, tally).time_per_step;
		}
	}
	vec_for_each(step, &history->steps) {
		steps += !step->warm_up;
		costs.step += step->warm_up ? 0 : step_turn(step);
	}
	costs.step /= MAX(steps + (int64_t)missed, 1);
	return costs;
}

bool find_call_costs(const struct diagnosis_context *context, enum time_part part, double calls,
		     double share, struct call_costs *worst)
{
	span_set ranks = { 0 };

	*worst = (struct call_costs){ 0 };
	vec_for_each(rank, &context->ranks) {
		struct call_costs costs =
			costs_of(rank->process, part, steps_missed(context, rank));

		if (!costs.step || costs.calls < calls ||
		    (double)costs.time < share * (double)costs.step)
			continue;
		ranks_add(&ranks, rank->process);
		if (!worst->process || costs.time > worst->time)
			*worst = costs;
	}
	worst->ranks = ranks;
	return worst->process;
}

static int compare_sites(const void *left, const void *right)
{
	return COMPARE(((const struct site_cost *)right)->time_per_step,
		       ((const struct site_cost *)left)->time_per_step);
}

void describe_call_costs(struct report *report, struct finding *finding,
			 const struct call_costs *costs)
{
	const struct step_history *history = &costs->process->history;
	span_set ranks = costs->ranks;
	const struct tally *tally;

	finding->cost = 0;
	map_for_each(tally, &history->tallies) {
		struct site_cost site = cost_of(costs, tally);

		if (tally->part != costs->part || !recurs(history, tally))
			continue;
		site.call = say(report, "%s", site.call);
		site.where = say(report, "%s", site.where);
		*vec_add(&finding->sites) = site;
		finding->cost += tally->time;
	}
	vec_sort(&finding->sites, compare_sites);
	finding->sites.count = MIN(finding->sites.count, SITES_SHOWN);
	vec_for_each(site, &finding->sites)
		finding->where = *finding->where ? finding->where : site->where;
	finding_began(finding, history->steps.items[0].turn_start, PRECEDENCE_CALLS);
	fact_text(report, finding, "ranks", say_list(report, &ranks));
	fact_number(finding, "calls_per_step", (int64_t)(costs->calls + 0.5));
	fact_duration(finding, "time_per_step_ns", costs->time);
	fact_duration(finding, "step_ns", costs->step);
}
