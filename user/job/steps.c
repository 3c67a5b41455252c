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
static enum time_part part_of(const struct ledger *ledger, const int *depth)
{
	enum time_part part = TIME_WAIT;

	if (depth[MARK_COLLECTIVE] && (depth[MARK_BLOCKED] || !ledger->has_sched) &&
	    !depth[TIME_DATALOADER] && !depth[TIME_IO] && !depth[TIME_GC])
		return TIME_WAIT;
	while (part < TIME_OTHER && !depth[part])
		part++;
	return part;
}

static void settle(struct ledger *ledger, int64_t until)
{
	int depth[MARK_KINDS] = { 0 };

	vec_sort(&ledger->edges, compare_edges);
	vec_for_each(edge, &ledger->edges) {
		int64_t time = MIN(edge->time, until);

		if (time > ledger->settled) {
			ledger->current.parts[part_of(ledger, depth)] += time - ledger->settled;
			ledger->settled = time;
		}
		depth[edge->kind] += edge->change;
	}
	ledger->edges.count = 0;
	if (until > ledger->settled) {
		ledger->current.parts[TIME_OTHER] += until - ledger->settled;
		ledger->settled = until;
	}
}

void ledger_mark(struct ledger *ledger, int kind, int64_t start, int64_t end)
{
	if (end <= MAX(start, ledger->settled))
		return;
	*vec_add(&ledger->edges) = (struct edge){ start, (int8_t)kind, 1 };
	*vec_add(&ledger->edges) = (struct edge){ end, (int8_t)kind, -1 };
	if (ledger->edges.count >= EDGE_LIMIT)
		settle(ledger, end);
}

/* A job that was already running has only the step under way to leave out. */
static bool in_warm_up(const struct tracked *process)
{
	return process->ledger.closed < (process->attached ? 1 : WARM_UP_STEPS);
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

void ledger_tally(struct diagnosis *diagnosis, struct tracked *process, enum tally_kind kind,
		  const char *name, const struct event *event, int64_t time)
{
	struct ledger *ledger = &process->ledger;
	struct buffer *key = &diagnosis->scratch;
	struct tally *tally;

	/* A DataLoader worker has no steps, and so no warm-up. */
	if (in_warm_up(process) && (process->activity || !process->is_worker))
		return;
	key->size = 0;
	buffer_add(key, &(char){ (char)kind }, 1);
	buffer_add(key, name, strlen(name) + 1);
	describe_site(event->stack, key);
	tally = map_find(&ledger->tallies, key->data, key->size);
	if (!tally) {
		if (map_count(&ledger->tallies) >= TALLY_LIMIT)
			drop_cheapest(&ledger->tallies);
		tally = map_obtain(&ledger->tallies, key->data, key->size, sizeof(*tally), NULL);
		tally->kind = kind;
		tally->name = (const char *)map_key(tally) + 1;
		tally->where = tally->name + strlen(name) + 1;
		tally->first_step = ledger->closed;
	}
	tally->steps += !tally->count || tally->last_step != ledger->closed;
	tally->last_step = ledger->closed;
	tally->count++;
	tally->time += time;
	tally->last_seen = event_end(event);
}

const struct tally *ledger_top(const struct ledger *ledger, enum tally_kind kind)
{
	const struct tally *tally, *top = NULL;

	map_for_each(tally, &ledger->tallies) {
		if (tally->kind == kind && (!top || tally->time > top->time))
			top = tally;
	}
	return top;
}

static void drop_steps(struct diagnosis *diagnosis, struct ledger *ledger, size_t count)
{
	if (!count)
		return;
	ledger->steps.count -= count;
	memmove(ledger->steps.items, ledger->steps.items + count,
		ledger->steps.count * sizeof(struct step));
	diagnosis->step_count -= count;
}

void ledger_close(struct diagnosis *diagnosis, struct tracked *process, const struct event *step,
		  int64_t end)
{
	struct ledger *ledger = &process->ledger;
	struct step *current = &ledger->current;

	if (step && !ledger->marked) {
		drop_steps(diagnosis, ledger, ledger->steps.count);
		map_clear(&ledger->tallies);
		ledger->closed = ledger->dropped = 0;
		ledger->marked = true;
	}
	if (!step && ledger->marked)
		return;
	if (diagnosis->step_count >= diagnosis->options.step_budget &&
	    ledger->steps.count >= STEPS_ALWAYS_KEPT) {
		ledger->dropped += ledger->steps.count / 4;
		drop_steps(diagnosis, ledger, ledger->steps.count / 4);
	}
	settle(ledger, end);
	current->end = ledger->settled;
	current->number = step ? event_int(step, FIELD_STEP, -1) : -1;
	if (current->number < 0 || current->number > INT32_MAX)
		current->number = (int64_t)ledger->closed;
	current->saved |= ledger->written >= CHECKPOINT_BYTES;
	current->warm_up = in_warm_up(process);
	*vec_add(&ledger->steps) = *current;
	*current = (struct step){ .start = ledger->settled };
	diagnosis->step_count++;
	ledger->closed++;
	ledger->written = 0;
}

/*
 * To the scheduler a throttled thread is merely runnable. The cgroup tells later how much of a span
 * it was throttled for, and that much of the span's waiting for a CPU changes its name.
 */
void ledger_throttle(struct ledger *ledger, int64_t start, int64_t end, int64_t throttled)
{
	struct step *steps = ledger->steps.items;
	size_t first = ledger->steps.count, last;
	int64_t waited = 0;
	double share;

	while (first && steps[first - 1].end > start)
		first--;
	for (last = first; last < ledger->steps.count && steps[last].start < end; last++)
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

void ledger_forget(struct diagnosis *diagnosis, struct ledger *ledger, int64_t before)
{
	struct tally *tally;
	size_t old = 0;

	while (old < ledger->steps.count && ledger->steps.items[old].end < before)
		old++;
	drop_steps(diagnosis, ledger, old);
	map_for_each(tally, &ledger->tallies) {
		uint64_t span = ledger->closed - tally->first_step;

		if (tally->last_seen < before) {
			map_remove(&ledger->tallies, tally);
		} else if (span > 2 * ledger->steps.count + STEPS_ALWAYS_KEPT) {
			/* Halving keeps its rates, and lets new evidence outweigh the old. */
			tally->first_step += span / 2;
			tally->steps -= tally->steps / 2;
			tally->count -= tally->count / 2;
			tally->time /= 2;
		}
	}
}

void ledger_free(struct diagnosis *diagnosis, struct ledger *ledger)
{
	diagnosis->step_count -= ledger->steps.count;
	vec_free(&ledger->steps);
	vec_free(&ledger->edges);
	map_clear(&ledger->tallies);
}
