/*
 * Accounts for each step of a process. Events give intervals that overlap, and that arrive only
 * when they end; a sweep gives each moment to the first part, in the order of enum time_part, that
 * covers it.
 */
#include "job/call_site.h"
#include "job/model.h"

#define WARM_UP_STEPS 3
#define DEFAULT_STEP_BUDGET 32768
#define EDGE_LIMIT 16384
#define TALLY_LIMIT 256
#define STEPS_ALWAYS_KEPT 128
#define CHECKPOINT_BYTES (1 << 20)

const struct time_part_info time_parts[TIME_PARTS] = {
#define PART(id, ...) [id] = { __VA_ARGS__ },
#include "job/time_parts.def"
};

struct edge {
	int64_t time;
	int8_t kind, change;
};

static int compare_edges(const void *left, const void *right)
{
	return COMPARE(((const struct edge *)left)->time, ((const struct edge *)right)->time);
}

/* A gloo collective runs beside the computation, so it is a wait only while the thread sleeps. */
static enum time_part part_of(const struct step_history *history, const int *depth)
{
	enum time_part part = TIME_WAIT;

	if (depth[MARK_COLLECTIVE] && (depth[MARK_BLOCKED] || !history->has_sched) &&
	    !depth[TIME_DATALOADER] && !depth[TIME_IO] && !depth[TIME_GC])
		return TIME_WAIT;
	while (part < TIME_OTHER && !depth[part])
		part++;
	return part;
}

static void account(struct step_history *history, enum time_part part, int64_t until)
{
	struct step *step = &history->current;

	if (until <= history->settled)
		return;
	step->parts[part] += until - history->settled;
	if (step->inside && until > step->start)
		step->inside[part] += until - MAX(history->settled, step->start);
	history->settled = until;
}

static void settle(struct step_history *history, int64_t until)
{
	int depth[MARK_KINDS] = { 0 };

	vec_sort(&history->edges, compare_edges);
	vec_for_each(edge, &history->edges) {
		if (edge->time > history->settled)
			account(history, part_of(history, depth), MIN(edge->time, until));
		depth[edge->kind] += edge->change;
	}
	history->edges.count = 0;
	account(history, TIME_OTHER, until);
}

void history_begin(struct step_history *history, int64_t time, bool attached)
{
	history->edges.count = 0;
	history->settled = time;
	history->current = (struct step){ .turn_start = time, .capture = history->current.capture };
	history->warm_from = history->closed + (attached ? 1 : WARM_UP_STEPS);
}

void history_mark(struct step_history *history, int kind, int64_t start, int64_t end)
{
	if (end <= MAX(start, history->settled))
		return;
	*vec_add(&history->edges) = (struct edge){ start, (int8_t)kind, 1 };
	*vec_add(&history->edges) = (struct edge){ end, (int8_t)kind, -1 };
	if (history->edges.count >= EDGE_LIMIT)
		settle(history, end);
}

static bool in_warm_up(const struct job_process *process)
{
	return process->history.closed < process->history.warm_from;
}

static void drop_cheapest(struct map *tallies)
{
	struct tally *tally, *cheapest = map_first(tallies);

	map_for_each(tally, tallies) {
		if (tally->time < cheapest->time)
			cheapest = tally;
	}
	map_remove(tallies, cheapest);
}

void history_tally(struct model *model, struct job_process *process, enum time_part part,
		   const char *name, const struct event *event, int64_t time)
{
	struct step_history *history = &process->history;
	struct buffer *key = &model->scratch;
	struct tally *tally;

	/* A DataLoader worker has no steps, and so no warm-up. */
	if (in_warm_up(process) && (process->progress_count || !process->is_worker))
		return;
	key->size = 0;
	buffer_add(key, &(char){ (char)part }, 1);
	buffer_add(key, name, strlen(name) + 1);
	describe_site(event->stack, key);
	tally = map_find(&history->tallies, key->data, key->size);
	if (!tally) {
		if (map_count(&history->tallies) >= TALLY_LIMIT)
			drop_cheapest(&history->tallies);
		tally = map_obtain(&history->tallies, key->data, key->size, sizeof(*tally), NULL);
		tally->part = part;
		tally->name = (const char *)map_key(tally) + 1;
		tally->where = tally->name + strlen(name) + 1;
		tally->first_step = history->closed;
	}
	tally->steps += !tally->count || tally->last_step != history->closed;
	tally->last_step = history->closed;
	tally->count++;
	tally->time += time;
	tally->last_seen = event_end(event);
}

const struct tally *history_top(const struct step_history *history, enum time_part part)
{
	const struct tally *tally, *top = NULL;

	map_for_each(tally, &history->tallies) {
		if (tally->part == part && (!top || tally->time > top->time))
			top = tally;
	}
	return top;
}

static void drop_steps(struct model *model, struct step_history *history, size_t count)
{
	if (!count)
		return;
	for (size_t i = 0; i < count; i++)
		free(history->steps.items[i].inside);
	history->steps.count -= count;
	memmove(history->steps.items, history->steps.items + count,
		history->steps.count * sizeof(struct step));
	model->step_count -= count;
}

/* What was settled before the step's start was known is shared out in proportion. */
static void start_within_turn(struct step_history *history)
{
	struct step *step = &history->current;
	double share = (double)MAX(history->settled - step->start, 0) /
		       (double)MAX(history->settled - step->turn_start, 1);

	step->inside = xcalloc(TIME_PARTS, sizeof(*step->inside));
	for (size_t i = 0; i < TIME_PARTS; i++)
		step->inside[i] = (int64_t)(MIN(share, 1) * (double)step->parts[i]);
	/* Steps on several threads overlap, and the earlier one has the account of that time. */
	step->inside[TIME_OTHER] += MAX(step->turn_start - step->start, 0);
}

void history_close(struct model *model, struct job_process *process, const struct event *range,
		   int64_t end)
{
	struct step_history *history = &process->history;
	struct step *current = &history->current;
	size_t count;

	if (range && !history->marked) {
		drop_steps(model, history, history->steps.count);
		map_clear(&history->tallies);
		history->closed = history->dropped = 0;
		history->warm_from = process->attached ? 1 : WARM_UP_STEPS;
		history->marked = true;
	}
	if (!range && history->marked)
		return;
	if (model->step_count >= (model->step_budget ? model->step_budget : DEFAULT_STEP_BUDGET) &&
	    history->steps.count >= STEPS_ALWAYS_KEPT) {
		history->dropped += history->steps.count / 4;
		drop_steps(model, history, history->steps.count / 4);
	}
	current->start = range ? range->ts : current->turn_start;
	if (current->start != current->turn_start)
		start_within_turn(history);
	settle(history, end);
	current->end = history->settled;
	current->number = range ? event_step(range) : -1;
	if (current->number < 0 || current->number > INT32_MAX)
		current->number = (int64_t)history->closed;
	current->saved |= history->written >= CHECKPOINT_BYTES;
	current->warm_up = in_warm_up(process) || (range && !step_is_whole(range));
	count = history->steps.count;
	current->after_gap = count && current->number > history->steps.items[count - 1].number + 1;
	current->had_backlog |= step_filled_queue(current);
	*vec_add(&history->steps) = *current;
	*current = (struct step){ .turn_start = history->settled,
				  .capture = current->capture,
				  .had_backlog = step_filled_queue(current) };
	model->step_count++;
	history->closed++;
	history->written = 0;
}

static void move_to_throttled(int64_t *parts, double share)
{
	int64_t moved = parts ? (int64_t)(share * (double)parts[TIME_CPU_CONTENTION]) : 0;

	if (moved) {
		parts[TIME_CPU_CONTENTION] -= moved;
		parts[TIME_CPU_THROTTLED] += moved;
	}
}

/*
 * To the scheduler a throttled thread is merely runnable. The cgroup tells later how much of a span
 * it was throttled for, and that much of the span's waiting for a CPU changes its name.
 */
void history_throttle(struct step_history *history, int64_t start, int64_t end, int64_t throttled)
{
	struct step *steps = history->steps.items;
	size_t first = history->steps.count, last;
	int64_t waited = 0;
	double share;

	while (first && steps[first - 1].end > start)
		first--;
	for (last = first; last < history->steps.count && steps[last].turn_start < end; last++)
		waited += steps[last].parts[TIME_CPU_CONTENTION];
	if (waited <= 0 || throttled <= 0)
		return;
	share = MIN(1.0, (double)throttled / (double)waited);
	for (size_t i = first; i < last; i++) {
		move_to_throttled(steps[i].parts, share);
		move_to_throttled(steps[i].inside, share);
	}
}

void history_forget(struct model *model, struct step_history *history, int64_t before)
{
	struct tally *tally;
	size_t old = 0;

	while (old < history->steps.count && history->steps.items[old].end < before)
		old++;
	drop_steps(model, history, old);
	map_for_each(tally, &history->tallies) {
		uint64_t span = history->closed - tally->first_step;

		if (tally->last_seen < before) {
			map_remove(&history->tallies, tally);
		} else if (span > 2 * history->steps.count + STEPS_ALWAYS_KEPT) {
			/* Halving keeps its rates, and lets new evidence outweigh the old. */
			tally->first_step += span / 2;
			tally->steps -= tally->steps / 2;
			tally->count -= tally->count / 2;
			tally->time /= 2;
		}
	}
}

void history_free(struct model *model, struct step_history *history)
{
	drop_steps(model, history, history->steps.count);
	vec_free(&history->steps);
	vec_free(&history->edges);
	map_clear(&history->tallies);
}
