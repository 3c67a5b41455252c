/*
 * Accounts for each step of a process. Events give intervals that overlap, and that arrive only
 * when they end; a sweep gives each moment to the first part, in the order of enum time_part, that
 * covers it.
 */
#include "job/model.h"

#define EDGE_LIMIT 16384
#define TALLY_LIMIT 256
#define STEPS_ALWAYS_KEPT 128
#define CHECKPOINT_BYTES (1 << 20)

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

static void settle(struct step_history *history, int64_t until)
{
	int depth[MARK_KINDS] = { 0 };

	vec_sort(&history->edges, compare_edges);
	vec_for_each(edge, &history->edges) {
		int64_t time = MIN(edge->time, until);

		if (time > history->settled) {
			history->current.parts[part_of(history, depth)] += time - history->settled;
			history->settled = time;
		}
		depth[edge->kind] += edge->change;
	}
	history->edges.count = 0;
	if (until > history->settled) {
		history->current.parts[TIME_OTHER] += until - history->settled;
		history->settled = until;
	}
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

/* A job that was already running has only the step under way to leave out. */
static bool in_warm_up(const struct job_process *process)
{
	return process->history.closed < (process->attached ? 1 : WARM_UP_STEPS);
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

void history_tally(struct diagnosis *diagnosis, struct job_process *process, enum tally_kind kind,
		   const char *name, const struct event *event, int64_t time)
{
	struct step_history *history = &process->history;
	struct buffer *key = &diagnosis->scratch;
	struct tally *tally;

	/* A DataLoader worker has no steps, and so no warm-up. */
	if (in_warm_up(process) && (process->progress_count || !process->is_worker))
		return;
	key->size = 0;
	buffer_add(key, &(char){ (char)kind }, 1);
	buffer_add(key, name, strlen(name) + 1);
	describe_site(event->stack, key);
	tally = map_find(&history->tallies, key->data, key->size);
	if (!tally) {
		if (map_count(&history->tallies) >= TALLY_LIMIT)
			drop_cheapest(&history->tallies);
		tally = map_obtain(&history->tallies, key->data, key->size, sizeof(*tally), NULL);
		tally->kind = kind;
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

const struct tally *history_top(const struct step_history *history, enum tally_kind kind)
{
	const struct tally *tally, *top = NULL;

	map_for_each(tally, &history->tallies) {
		if (tally->kind == kind && (!top || tally->time > top->time))
			top = tally;
	}
	return top;
}

static void drop_steps(struct diagnosis *diagnosis, struct step_history *history, size_t count)
{
	if (!count)
		return;
	history->steps.count -= count;
	memmove(history->steps.items, history->steps.items + count,
		history->steps.count * sizeof(struct step));
	diagnosis->step_count -= count;
}

void history_close(struct diagnosis *diagnosis, struct job_process *process,
		   const struct event *step, int64_t end)
{
	struct step_history *history = &process->history;
	struct step *current = &history->current;

	if (step && !history->marked) {
		drop_steps(diagnosis, history, history->steps.count);
		map_clear(&history->tallies);
		history->closed = history->dropped = 0;
		history->marked = true;
	}
	if (!step && history->marked)
		return;
	if (diagnosis->step_count >= diagnosis->options.step_budget &&
	    history->steps.count >= STEPS_ALWAYS_KEPT) {
		history->dropped += history->steps.count / 4;
		drop_steps(diagnosis, history, history->steps.count / 4);
	}
	settle(history, end);
	current->end = history->settled;
	current->number = step ? event_int(step, FIELD_STEP, -1) : -1;
	if (current->number < 0 || current->number > INT32_MAX)
		current->number = (int64_t)history->closed;
	current->saved |= history->written >= CHECKPOINT_BYTES;
	current->warm_up = in_warm_up(process);
	*vec_add(&history->steps) = *current;
	*current = (struct step){ .start = history->settled };
	diagnosis->step_count++;
	history->closed++;
	history->written = 0;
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
	for (last = first; last < history->steps.count && steps[last].start < end; last++)
		waited += steps[last].parts[TIME_CPU_CONTENTION];
	if (waited <= 0 || throttled <= 0)
		return;
	share = MIN(1.0, (double)throttled / (double)waited);
	for (size_t i = first; i < last; i++) {
		int64_t moved = (int64_t)(share * (double)steps[i].parts[TIME_CPU_CONTENTION]);

		steps[i].parts[TIME_CPU_CONTENTION] -= moved;
		steps[i].parts[TIME_CPU_THROTTLED] += moved;
	}
}

void history_forget(struct diagnosis *diagnosis, struct step_history *history, int64_t before)
{
	struct tally *tally;
	size_t old = 0;

	while (old < history->steps.count && history->steps.items[old].end < before)
		old++;
	drop_steps(diagnosis, history, old);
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

void history_free(struct diagnosis *diagnosis, struct step_history *history)
{
	diagnosis->step_count -= history->steps.count;
	vec_free(&history->steps);
	vec_free(&history->edges);
	map_clear(&history->tallies);
}
