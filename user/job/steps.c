/*
 * Accounts for each step of a process. Events give intervals that overlap, and that arrive only
 * when they end; a sweep gives each moment to the first part, in the order of enum time_part, that
 * covers it.
 */
#include "job/model.h"

#define DEFAULT_STEP_BUDGET 32768
#define EDGE_LIMIT 16384
#define FEW_EDGES 128
#define TALLY_LIMIT 256
#define STEPS_ALWAYS_KEPT 128
#define FEWEST_PACKED_STEPS 32
/* Beside its times: itself, and what a diagnosis adds to line it up. */
#define STEP_COST (sizeof(struct step) + 3 * sizeof(void *))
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
	struct step_times *times = step_edit(step);

	if (until <= history->settled)
		return;
	times->parts[part] += until - history->settled;
	if (times->inside && until > step->start)
		times->inside[part] += until - MAX(history->settled, step->start);
	history->settled = until;
}

/* Intervals come nearly in order, and mostly few. */
static void sort_edges(struct step_history *history)
{
	struct edge *edges = history->edges.items;

	if (history->edges.count > FEW_EDGES) {
		vec_sort(&history->edges, compare_edges);
		return;
	}
	for (size_t i = 1, at; i < history->edges.count; i++) {
		struct edge moved = edges[i];

		for (at = i; at && edges[at - 1].time > moved.time; at--)
			edges[at] = edges[at - 1];
		edges[at] = moved;
	}
}

static void settle(struct step_history *history, int64_t until)
{
	int depth[MARK_KINDS] = { 0 };

	sort_edges(history);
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
	step_free(&history->current);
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
	return process->history.closed < process->history.warm_from && !process->is_profiled;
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
	buffer_add_text(key, code_lines_describe(&model->lines, event->stack));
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

void step_free(struct step *step)
{
	if (!step->is_packed)
		step_times_free(step->times);
}

void shares_use(const share_list *shares)
{
	vec_for_each(share, shares)
		share->site->is_used = true;
}

static void use_shares_of(const struct step *step)
{
	struct unpacked_times room;

	shares_use(&step_read(step, &room)->shares);
}

/* Returns their weight. */
static size_t drop_steps(step_list *list, size_t count)
{
	size_t weight = 0;

	if (!count)
		return 0;
	for (size_t i = 0; i < count; i++) {
		weight += step_weight(&list->items[i]);
		step_free(&list->items[i]);
	}
	list->count -= count;
	memmove(list->items, list->items + count, list->count * sizeof(struct step));
	return weight;
}

size_t steps_forget(step_list *list, int64_t before)
{
	size_t old = 0;

	while (old < list->count && (before == INT64_MAX || list->items[old].end < before))
		old++;
	for (size_t i = old; i < list->count; i++)
		use_shares_of(&list->items[i]);
	return drop_steps(list, old);
}

size_t steps_make_room(struct model *model, step_list *list)
{
	size_t count = list->count / 4;

	if (model->step_count < (model->step_budget ? model->step_budget : DEFAULT_STEP_BUDGET) ||
	    list->count < STEPS_ALWAYS_KEPT)
		return 0;
	model->step_count -= drop_steps(list, count);
	return count;
}

/* Steps that were only inferred until now were a part of starting up. */
static void extend_start_up(struct step *first, struct step *step)
{
	struct step_times *sum = step_edit(first), *times = step_edit(step);

	if (!first->end)
		first->turn_start = step->turn_start;
	first->end = step->end;
	first->compiles += step->compiles;
	for (enum time_part part = 0; part < TIME_PARTS; part++)
		sum->parts[part] += times->parts[part];
	vec_for_each(share, &times->shares)
		*vec_add(&sum->shares) = *share;
}

/* What was settled before the step's start was known is shared out in proportion. */
static void start_within_turn(struct step_history *history)
{
	struct step *step = &history->current;
	struct step_times *times = step_edit(step);
	double share = (double)MAX(history->settled - step->start, 0) /
		       (double)MAX(history->settled - step->turn_start, 1);

	times->inside = xcalloc(TIME_PARTS, sizeof(*times->inside));
	for (size_t i = 0; i < TIME_PARTS; i++)
		times->inside[i] = (int64_t)(MIN(share, 1) * (double)times->parts[i]);
	/* Steps on several threads overlap, and the earlier one has the account of that time. */
	times->inside[TIME_OTHER] += MAX(step->turn_start - step->start, 0);
}

/* Boyer and Moore's vote, which finds a majority if there is one. */
static void vote_for_calls(struct step_history *history)
{
	if (!history->lead_of_usual)
		history->usual_calls = history->calls;
	history->lead_of_usual += history->usual_calls == history->calls ? 1 : -1;
	history->calls = 0;
}

void history_close(struct model *model, const struct job_thread *thread, const struct event *range,
		   int64_t end)
{
	struct job_process *process = thread->process;
	struct step_history *history = &process->history;
	struct step *current = &history->current;
	int64_t number = range ? event_step(range) : -1;
	size_t count;

	if (range && !history->marked) {
		for (size_t i = 1;
		     history->first.end && i < MIN(history->steps.count, STEPS_ALWAYS_KEPT); i++)
			extend_start_up(&history->first, &history->steps.items[i]);
		model->step_count -= steps_forget(&history->steps, INT64_MAX);
		map_clear(&history->tallies);
		history->closed = history->dropped = 0;
		history->warm_from = process->attached ? 1 : WARM_UP_STEPS;
		history->marked = true;
	}
	if (!range && history->marked)
		return;
	history->dropped += steps_make_room(model, &history->steps);
	current->start = range ? range->ts : current->turn_start;
	if (current->start != current->turn_start)
		start_within_turn(history);
	settle(history, end);
	current->end = history->settled;
	current->number =
		(int32_t)(number < 0 || number > INT32_MAX ? (int64_t)(history->closed & INT32_MAX)
							   : number);
	current->saved |= history->written >= CHECKPOINT_BYTES;
	current->warm_up = in_warm_up(process) || (range && !step_is_whole(range));
	count = history->steps.count;
	current->after_gap = count && current->number > history->steps.items[count - 1].number + 1;
	current->had_backlog |= step_filled_queue(current);
	samples_close(model, process, thread, current);
	if (!history->closed && !process->attached)
		extend_start_up(&history->first, current);
	model->step_count += step_weight(current);
	*vec_add(&history->steps) = *current;
	*current = (struct step){ .turn_start = history->settled,
				  .capture = current->capture,
				  .had_backlog = step_filled_queue(current) };
	history->closed++;
	history->written = 0;
	vote_for_calls(history);
}

/* The threads of a pool wait for a CPU together. */
static const enum time_part wants_cpu[] = { TIME_CPU_CONTENTION, TIME_POOL };

static void move_to_throttled(int64_t *parts, double share)
{
	for (size_t i = 0; parts && i < ARRAY_SIZE(wants_cpu); i++) {
		int64_t moved = (int64_t)(share * (double)parts[wants_cpu[i]]);

		parts[wants_cpu[i]] -= moved;
		parts[TIME_CPU_THROTTLED] += moved;
	}
}

/*
 * To the scheduler a throttled thread is merely runnable. The cgroup tells later how much of a span
 * it was throttled for, and that much of the span's waiting for a CPU changes its name.
 */
void steps_throttle(step_list *list, int64_t start, int64_t end, int64_t throttled)
{
	struct step *steps = list->items;
	size_t first = list->count, last;
	int64_t waited = 0;
	double share;

	while (first && steps[first - 1].end > start)
		first--;
	for (last = first; last < list->count && steps[last].turn_start < end; last++)
		waited += step_part(&steps[last], TIME_CPU_CONTENTION) +
			  step_part(&steps[last], TIME_POOL);
	if (waited <= 0 || throttled <= 0)
		return;
	share = MIN(1.0, (double)throttled / (double)waited);
	for (size_t i = first; i < last; i++) {
		move_to_throttled(step_edit(&steps[i])->parts, share);
		move_to_throttled(step_edit(&steps[i])->inside, share);
	}
}

static bool can_be_packed(const struct step *step)
{
	return step->times && !step->is_packed && step->times->shares.count <= MOST_PACKED_SHARES;
}

void history_pack(struct model *model, struct step_history *history, size_t bytes)
{
	step_list *list = &history->steps;
	size_t *places = xcalloc(list->count, sizeof(*places)), first = list->count;
	struct buffer *packed = &model->scratch;
	uint32_t present = 0;

	/* From the latest back, for as long as there is room. */
	for (packed->size = 0; first; first--) {
		size_t kept = list->count - first;

		if (kept >= FEWEST_PACKED_STEPS && kept * STEP_COST + packed->size >= bytes)
			break;
		places[first - 1] = packed->size;
		if (can_be_packed(&list->items[first - 1]))
			step_times_pack(list->items[first - 1].times, packed);
	}
	history->packed =
		(struct buffer){ xmemdup(packed->data, packed->size), packed->size, packed->size };
	for (size_t i = first; i < list->count; i++) {
		struct step *step = &list->items[i];

		for (enum time_part part = 0; part < TIME_PARTS; part++)
			step->packed_parts |= (uint32_t)(step_part(step, part) != 0) << part;
		present |= step->packed_parts;
		if (!can_be_packed(step))
			continue;
		model->step_count -= step_weight(step) - 1;
		step->packed_wait = step_part(step, TIME_WAIT);
		step_free(step);
		step->packed = history->packed.data + places[i];
		step->is_packed = true;
	}
	free(places);
	history->absent_parts = ~present;
	model->step_count -= drop_steps(list, first);
	history->dropped += first;
	vec_shrink(list);
	vec_free(&history->edges);
}

void history_forget(struct model *model, struct step_history *history, int64_t before)
{
	struct tally *tally;

	model->step_count -= steps_forget(&history->steps, before);
	if (history->first.end < before) {
		step_free(&history->first);
		history->first = (struct step){ 0 };
	}
	use_shares_of(&history->first);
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
	model->step_count -= steps_forget(&history->steps, INT64_MAX);
	step_free(&history->first);
	step_free(&history->current);
	buffer_free(&history->packed);
	vec_free(&history->steps);
	vec_free(&history->edges);
	map_clear(&history->tallies);
}
