#include "analysis/diagnosis/turns.h"

#include <math.h>

#include "analysis/diagnosis/context.h"

#define FEWEST_REQUESTS 20
#define SHORTEST_CLOCK (2 * NS_PER_S)

#define SLOWER 1.2 /* than at first */
#define MOST_WEIGHT 1.5
#define CLEARLY_SLOWER 1.25
#define FEWEST_SLOW_TURNS 8

#define PAUSE_OF_STEP (20 * NS_PER_MS)
#define PAUSE_OF_REQUEST (5 * NS_PER_MS)
#define MOST_PAUSES 0.35 /* of the turns; beyond that they are the job's own rhythm */
/* A loader's workers deliver in bursts, so waits for them this often are a steady shortage. */
#define BURSTS_OF_DATA 0.05

static void take_steps(const struct diagnosis_context *context, struct turns *turns)
{
	bool *is_unseen = xcalloc(context->step_count, sizeof(*is_unseen));

	turns->kind = TURNS_STEPS;
	for (size_t slot = 0; slot < context->step_count; slot++) {
		is_unseen[slot] = context->reference->slots[slot].sight < SIGHT_COARSE ||
				  context->is_missed[slot];
		if (!is_unseen[slot])
			vec_add(&turns->list)->step = &context->steps[slot];
	}
	vec_for_each(rank, &context->ranks) {
		const struct step **steps;

		if (!rank->slots)
			continue;
		steps = xcalloc(context->step_count, sizeof(void *));
		*vec_add(&turns->members) = (struct turn_taker){ rank->process, steps };
		for (size_t slot = 0; slot < context->step_count; slot++) {
			const struct slot *own = &rank->slots[slot];

			if (!is_unseen[slot])
				*steps++ = own->sight >= SIGHT_COARSE ? own->step : NULL;
		}
	}
	free(is_unseen);
}

static void take_list(struct turns *turns, const struct job_process *process, const step_list *list)
{
	const struct step **steps = xcalloc(list->count, sizeof(void *));

	*vec_add(&turns->members) = (struct turn_taker){ process, steps };
	vec_for_each(step, list) {
		if (step->warm_up)
			continue;
		steps[turns->list.count] = step;
		vec_add(&turns->list)->step = step;
	}
}

/* Of ranges that nest, the outermost takes the most time. */
static bool take_requests(const struct diagnosis_context *context, struct turns *turns)
{
	const struct requests *requests, *longest = NULL;
	const struct job_process *server = NULL;

	vec_for_each(process, &context->job->processes) {
		map_for_each(requests, &(*process)->requests) {
			if (requests->list.count >= FEWEST_REQUESTS &&
			    !history_trains(&(*process)->history) &&
			    (!longest || requests->time > longest->time)) {
				longest = requests;
				server = *process;
			}
		}
	}
	if (!longest)
		return false;
	*turns = (struct turns){ TURNS_REQUESTS, map_key(longest) };
	take_list(turns, server, &longest->list);
	return true;
}

static bool has_turns(const struct job_process *process)
{
	const struct requests *requests;

	map_for_each(requests, &process->requests) {
		if (requests->list.count >= FEWEST_REQUESTS)
			return true;
	}
	return process->history.marked || process->history.closed > FEWEST_STEPS;
}

static bool leads_itself(const struct job_process *process)
{
	const struct job_process *parent = host_process(process->host, process->ppid);

	if (process->leader)
		return process->leader == process;
	return !process->job->ranks.count && !process->is_launcher &&
	       !(parent && parent->samples.period);
}

/* A live job without steps may only be starting, and a wrapper only waits for the real one. */
static void take_clock(const struct diagnosis_context *context, struct turns *turns)
{
	const struct job_process *busiest = NULL, *process;
	int64_t most = 0;

	vec_for_each(each, &context->job->processes) {
		const step_list *periods = &(*each)->samples.main.list;
		int64_t time = 0;

		vec_for_each(period, periods)
			time += step_work(period);
		if (time >= SHORTEST_CLOCK && time > most && leads_itself(*each)) {
			busiest = *each;
			most = time;
		}
	}
	if (!busiest || !context->model->reader)
		return;
	map_for_each(process, &context->model->processes) {
		if (has_turns(process))
			return;
	}
	turns->kind = TURNS_CLOCK;
	take_list(turns, busiest, &busiest->samples.main.list);
}

static int compare_lengths(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

int64_t turns_percentile(const struct turns *turns, size_t from, size_t until, double share)
{
	VEC(int64_t) lengths = { 0 };
	int64_t found = 0;

	for (size_t i = from; i < until; i++)
		*vec_add(&lengths) = step_turn(turns->list.items[i].step);
	vec_sort(&lengths, compare_lengths);
	if (lengths.count)
		found = lengths.items[(size_t)MAX(ceil(share * (double)lengths.count), 1) - 1];
	vec_free(&lengths);
	return found;
}

/* The stretch in which turns are most clearly longer than this. No one turn counts much. */
static void find_longer_than(struct turns *turns, double length)
{
	double score = 0, best = 0;
	size_t from = 0;

	for (size_t i = 0; i < turns->list.count; i++) {
		double ratio = (double)step_turn(turns->list.items[i].step) / MAX(length, 1);

		score += log(MIN(MAX(ratio, 1 / MOST_WEIGHT), MOST_WEIGHT));
		if (score <= 0) {
			score = 0;
			from = i + 1;
		} else if (score > best) {
			best = score;
			turns->slow_from = from;
			turns->slow_until = i + 1;
		}
	}
}

/* Once both levels are known, a bar between them finds the edges more exactly. */
static void find_slow_stretch(struct turns *turns)
{
	size_t count = turns->list.count;
	double first = (double)turns_percentile(turns, 0, MAX(count / 10, FEWEST_STEPS), 0.5), slow;

	find_longer_than(turns, SLOWER * first);
	slow = (double)turns_percentile(turns, turns->slow_from, turns->slow_until, 0.5);
	find_longer_than(turns, MAX(SLOWER * first, sqrt(first * slow)));
	if (turns->slow_from < FEWEST_STEPS ||
	    turns->slow_until - turns->slow_from < FEWEST_SLOW_TURNS)
		turns->slow_from = turns->slow_until = 0;
	else if (count - turns->slow_until < FEWEST_STEPS)
		turns->slow_until = count;
}

static bool is_long_for(const struct turns *turns, size_t index, enum time_part part)
{
	const struct turn *turn = &turns->list.items[index];

	vec_for_each(member, &turns->members) {
		const struct step *step = member->steps[index];

		if (step && step_part(step, part) > (step_turn(turn->step) - turn->usual) / 2)
			return true;
	}
	return false;
}

static void find_pauses(struct turns *turns, size_t from, size_t until)
{
	int64_t usual = turns_percentile(turns, from, until, 0.5);
	int64_t least = MAX(usual, turns->kind == TURNS_STEPS ? PAUSE_OF_STEP : PAUSE_OF_REQUEST);
	double all = (double)(until - from), pauses = 0, for_data = 0;

	for (size_t i = from; i < until; i++) {
		struct turn *turn = &turns->list.items[i];

		turn->usual = usual;
		/* A quota that is too small runs out at intervals, but the shortage is a steady
		 * one. */
		turn->is_pause = step_turn(turn->step) - usual >= least &&
				 !is_long_for(turns, i, TIME_CPU_THROTTLED);
		pauses += turn->is_pause;
		for_data += turn->is_pause && is_long_for(turns, i, TIME_DATALOADER);
	}
	for (size_t i = from; i < until; i++) {
		struct turn *turn = &turns->list.items[i];

		if (turn->is_pause &&
		    (pauses > MOST_PAUSES * all || (for_data > MAX(BURSTS_OF_DATA * all, 2) &&
						    is_long_for(turns, i, TIME_DATALOADER))))
			turn->is_pause = false;
	}
}

/* A profiler's steps are the program's own choice, whatever it does in them. */
static bool goes_by_steps(const struct job_process *process)
{
	return history_trains(&process->history) ||
	       (process->is_profiled && process->history.marked);
}

void turns_find(struct diagnosis_context *context)
{
	struct turns *turns = &context->turns;
	bool has_steps = context->step_count >= FEWEST_STEPS || is_short_profile(context);

	if (!(has_steps && goes_by_steps(context->reference->process)) &&
	    take_requests(context, turns))
		has_steps = false;
	if (has_steps)
		take_steps(context, turns);
	if (!turns->kind)
		take_clock(context, turns);
	if (turns->kind == TURNS_CLOCK || turns->list.count < FEWEST_STEPS)
		return;
	find_slow_stretch(turns);
	find_pauses(turns, 0, turns->slow_from);
	find_pauses(turns, turns->slow_from, turns->slow_until);
	find_pauses(turns, turns->slow_until, turns->list.count);
}

void turns_free(struct turns *turns)
{
	vec_for_each(member, &turns->members)
		free(member->steps);
	vec_free(&turns->members);
	vec_free(&turns->list);
}

bool turns_slowed(const struct turns *turns)
{
	size_t from = turns->slow_from, until = turns->slow_until;

	return from < until &&
	       turns_percentile(turns, from, until, 0.25) >
		       turns_percentile(turns, 0, from, 0.75) &&
	       (double)turns_percentile(turns, from, until, 0.5) >=
		       CLEARLY_SLOWER * (double)turns_percentile(turns, 0, from, 0.5);
}

const char *turn_noun(const struct turns *turns)
{
	return turns->kind == TURNS_REQUESTS ? turns->name : "step";
}

void turns_account(const struct turns *turns, const struct turn_taker *member, size_t from,
		   size_t until, struct account *account)
{
	for (size_t i = from; i < until; i++) {
		if (member->steps[i] && !turns->list.items[i].is_pause)
			account_add(account, member->process, member->steps[i]);
	}
}

int64_t turns_mean(const struct turns *turns, const struct turn_taker *member, size_t from,
		   size_t until, enum time_part part)
{
	int64_t sum = 0, count = 0;

	if (turns->kind == TURNS_STEPS && part < TIME_PARTS &&
	    (member->process->history.absent_parts >> part & 1))
		return 0;
	for (size_t i = from; i < until; i++) {
		const struct step *step = member->steps[i];

		if (!step || turns->list.items[i].is_pause)
			continue;
		sum += part == TIME_PARTS ? step_work(step) : step_part(step, part);
		count++;
	}
	return count ? sum / count : 0;
}

struct amounts turns_compare(const struct turns *turns, const int64_t *by_member)
{
	size_t count = turns->members.count;
	int64_t *sorted = xmemdup(by_member, count * sizeof(*sorted));
	struct amounts amounts;

	qsort(sorted, count, sizeof(*sorted), compare_lengths);
	amounts =
		(struct amounts){ .largest = sorted[count - 1], .median = sorted[(count - 1) / 2] };
	for (size_t i = count; i-- > 0;) {
		if (by_member[i] == amounts.largest)
			amounts.most = &turns->members.items[i];
		if (by_member[i] == amounts.median)
			amounts.typical = &turns->members.items[i];
	}
	free(sorted);
	return amounts;
}
