/*
 * Lines up the ranks' steps, and finds for each the typical step of the ranks that do the same
 * work. Ranks are compared by durations alone, so the hosts' clocks need not agree.
 */
#include "analysis/diagnosis/context.h"
#include "base/select.h"

/* Stages of a pipeline whose launches differ by less than this share do the same work. */
#define SAME_WORK 0.05
/* Ranks that are seen to meet in fewer of their steps than this must have another way to. */
#define COMMUNICATING_SHARE 0.25
#define NEARLY_NONE 0.15
#define SLOTS_AT_ONCE 32

typedef VEC(int64_t) numbers;

static int compare_numbers(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* Empties the list. */
static int64_t median_of(numbers *list)
{
	size_t count = list->count, alike = 0;

	while (alike < count && list->items[alike] == list->items[0])
		alike++;
	if (alike < count)
		vec_sort(list, compare_numbers);
	list->count = 0;
	return count ? list->items[(count - 1) / 2] : 0;
}

/* A step whose launches were not seen is compared only with what others show without theirs. */
static int64_t own_time(const struct step *step, enum sight sight)
{
	return MAX(step_turn(step) - step_part(step, TIME_WAIT) - step->hidden +
			   (sight == SIGHT_FULL ? 0 : step->by_launches),
		   0);
}

/* A GPU with a full queue has work for this long, whatever its host does meanwhile. */
static int64_t backlog_of(const struct step *step, const struct step *typical)
{
	double queued = (double)STREAM_DEPTH / (double)MAX(step->launches, 1);

	return step->had_backlog
		       ? (int64_t)(MIN(queued, STREAM_DEPTH / 64.0) * (double)step_turn(typical))
		       : 0;
}

/*
 * A launch that waits for room in a full queue is, unprobed, unexplained time. It is taken for that
 * where it fills most of the typical step, while known causes fill nearly all of this one.
 */
int64_t unprobed_stall(const struct rank_state *rank, size_t slot)
{
	const struct step *step = rank->slots[slot].step,
			  *typical = rank->first_peer->typical[slot].step;
	int64_t other = step_part(step, TIME_OTHER), more = step_part(typical, TIME_OTHER) - other;
	bool is_explained = (double)(other + step_part(step, TIME_WAIT)) <
			    NEARLY_NONE * (double)step_turn(step);

	return rank->lacks_launches && is_explained && 2 * more > step_turn(typical) ? more : 0;
}

bool lateness_at(const struct rank_state *rank, size_t slot, int64_t *late)
{
	const struct slot *own = rank->slots ? &rank->slots[slot] : NULL, *typical;
	enum sight sight;

	if (!own || own->sight < SIGHT_COARSE || !rank->first_peer->typical[slot].step)
		return false;
	typical = &rank->first_peer->typical[slot];
	sight = MIN(own->sight, typical->sight);
	/* What may have been a wait counts against nobody, and for nobody. */
	*late = own_time(own->step, sight) - step_part(own->step, TIME_UNSEEN) -
		own_time(typical->step, sight);
	*late += unprobed_stall(rank, slot);
	if (*late > 0 && sight == SIGHT_FULL)
		*late = MAX(*late - backlog_of(own->step, typical->step), 0);
	return true;
}

static enum sight sight_of(const struct rank_state *rank, const struct step *step)
{
	int64_t first = step->turn_start + 1, last = step->end - 1;

	if (spans_overlap(&rank->unseen, first, last))
		return SIGHT_NONE;
	if (step->after_gap)
		return SIGHT_ABSENT;
	return spans_overlap(&rank->launches_unseen, first, last) ? SIGHT_COARSE : SIGHT_FULL;
}

/* A step that was seen only in part may be several, run together. */
static size_t weight_of(const struct diagnosis_context *context, const struct rank_state *rank,
			const struct step *step)
{
	if (sight_of(rank, step) != SIGHT_NONE || context->turn <= 0)
		return 1;
	return (size_t)MAX(MIN(step_turn(step) / context->turn, INT32_MAX), 1);
}

bool has_unseen_steps(const struct diagnosis_context *context, const struct rank_state *rank)
{
	return spans_overlap(&rank->unseen, context->steps[0].turn_start,
			     context->steps[context->step_count - 1].end);
}

size_t steps_missed(const struct diagnosis_context *context, const struct rank_state *rank)
{
	size_t missed = 0;

	vec_for_each(step, &rank->process->history.steps)
		missed += step->warm_up ? 0 : weight_of(context, rank, step) - 1;
	return missed;
}

/* A source matters if it shows steps or waits of any rank: another's may never have been seen. */
static void find_unseen(struct diagnosis_context *context)
{
	size_t steps = 0, communicating = 0;
	uint32_t sources = 0;

	vec_for_each(rank, &context->ranks) {
		sources |= rank->process->history.sources;
		vec_for_each(step, &rank->process->history.steps) {
			steps++;
			communicating += step->communicates;
		}
	}
	vec_for_each(rank, &context->ranks) {
		if (unseen_sources(rank->process) & sources)
			spans_add(&rank->unseen, INT64_MIN, INT64_MAX - 1);
		context->partial |= unseen_within(rank->process, sources_showing(CLASS_LIFE),
						  UNSEEN_LOST, INT64_MIN, INT64_MAX);
		unseen_times(rank->process, sources, UNSEEN_WAITS, &rank->unseen);
		unseen_times(rank->process, ALL_SOURCES,
			     UNSEEN_LAUNCHES | (rank->process->has_used_gpu ? UNSEEN_LEFT_OUT : 0),
			     &rank->launches_unseen);
	}
	context->waits_untraced = (context->ranks.count > 1 || context->missing.count) &&
				  (double)communicating < COMMUNICATING_SHARE * (double)steps;
}

static const struct step *nearest_step(const struct diagnosis_context *context, int64_t end)
{
	size_t low = 0, high = context->step_count - 1;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct step *step = &context->steps[middle];

		if (end - step[0].end > step[1].end - end)
			low = middle + 1;
		else
			high = middle;
	}
	return &context->steps[low];
}

/* Each capture numbers steps from its own start. */
static int64_t ordinal(const struct step *step)
{
	return ((int64_t)step->capture << 32) + step->number;
}

struct alignment {
	const struct diagnosis_context *context;
	struct map by_key, by_ordinal; /* -> the slot, a size_t */
	numbers scratch;
	int64_t skew; /* of the rank's clock against the reference's, as last seen */
};

static int64_t ordinal_offset(struct alignment *alignment, const struct step *first,
			      const struct step *end)
{
	const struct diagnosis_context *context = alignment->context;

	for (const struct step *step = first; step < end; step++) {
		if (step->end - alignment->skew >= context->steps[0].turn_start &&
		    step->turn_start - alignment->skew <=
			    context->steps[context->step_count - 1].end)
			*vec_add(&alignment->scratch) =
				ordinal(nearest_step(context, step->end - alignment->skew)) -
				ordinal(step);
	}
	return alignment->scratch.count ? median_of(&alignment->scratch) : INT64_MIN / 2;
}

/* Steps that were counted without a break: by their last collective, or else by their numbers. */
static void line_up_run(struct alignment *alignment, struct rank_state *rank,
			const struct step *first, const struct step *end, bool numbered_alike)
{
	const struct diagnosis_context *context = alignment->context;
	size_t keyed = 0;
	int64_t offset;

	for (const struct step *step = first; step < end; step++)
		keyed += map_find_id(&alignment->by_key, step->key) != NULL;
	if (keyed < MIN((size_t)(end - first), context->step_count) * 3 / 4)
		keyed = 0;
	offset = keyed || numbered_alike ? 0 : ordinal_offset(alignment, first, end);
	for (const struct step *step = first; step < end; step++) {
		const size_t *slot = keyed ? map_find_id(&alignment->by_key, step->key)
					   : map_find_id(&alignment->by_ordinal,
							 (uint64_t)(ordinal(step) + offset));

		if (!slot || step->warm_up)
			continue;
		rank->slots[*slot] = (struct slot){ step, sight_of(rank, step) };
		if (rank->process->host != context->reference->process->host &&
		    rank->slots[*slot].sight > SIGHT_NONE && context->weights[*slot] == 1)
			alignment->skew = step->end - context->steps[*slot].end;
	}
}

static bool breaks_count(const struct diagnosis_context *context, const struct rank_state *rank,
			 const struct step *step)
{
	return step->capture != step[-1].capture || sight_of(rank, step) == SIGHT_NONE ||
	       sight_of(context->reference, step) == SIGHT_NONE;
}

static int64_t usual_count(struct alignment *alignment, const struct rank_state *rank,
			   bool launches)
{
	vec_for_each(step, &rank->process->history.steps) {
		if (sight_of(rank, step) >= (launches ? SIGHT_FULL : SIGHT_COARSE))
			*vec_add(&alignment->scratch) = launches ? step->launches : step->exchanges;
	}
	return alignment->scratch.count ? median_of(&alignment->scratch) : -1;
}

static void line_up(struct alignment *alignment, struct rank_state *rank)
{
	const struct diagnosis_context *context = alignment->context;
	const struct step_history *history = &rank->process->history;
	const struct step *first = history->steps.items, *end = first + history->steps.count, *next;
	bool numbered_alike =
		rank == context->reference || (history->marked && !rank->process->attached &&
					       !context->reference->process->attached);

	rank->slots = xcalloc(context->step_count, sizeof(*rank->slots));
	alignment->skew = 0;
	for (size_t i = 0; i < context->step_count; i++) {
		if (spans_overlap(&rank->unseen, context->steps[i].turn_start,
				  context->steps[i].end))
			rank->slots[i].sight = SIGHT_NONE;
	}
	for (; first < end; first = next, numbered_alike = rank == context->reference) {
		for (next = first + 1; next < end && !breaks_count(context, rank, next);)
			next++;
		line_up_run(alignment, rank, first, next, numbered_alike);
	}
	rank->launches = usual_count(alignment, rank, true);
	rank->lacks_launches =
		rank->launches < 0 &&
		unseen_within(rank->process, ALL_SOURCES, UNSEEN_LEFT_OUT, INT64_MIN, INT64_MAX);
	rank->exchanges = usual_count(alignment, rank, false);
}

static bool do_same_work(const struct rank_state *a, const struct rank_state *b)
{
	if (a == b || a->exchanges != b->exchanges || !a->exchanges)
		return a->exchanges == b->exchanges;
	/* Stages differ in what they send and receive, and in which order. */
	if (a->lacks_launches || b->lacks_launches)
		return a->process->history.usual_calls == b->process->history.usual_calls;
	return MIN(a->launches, b->launches) >= 0 &&
	       (double)llabs(a->launches - b->launches) <= SAME_WORK * (double)a->launches;
}

typedef VEC(const struct rank_state *) peer_list;

/* What the peers show of one slot. */
struct column {
	VEC(struct keyed) seen; /* their own times, and their places among the peers */
	size_t present;
	enum sight sight; /* the worst of those seen */
};

/* Of two steps that are about as long, the one that may have stalled unprobed comes first. */
static int64_t place_of(const struct rank_state *rank, const struct step *step, enum sight sight)
{
	return own_time(step, sight) - (rank->lacks_launches ? step_part(step, TIME_OTHER) / 4 : 0);
}

/* A few slots at a time, since each rank's steps lie together and the ranks lie far apart. */
static void fill_columns(const peer_list *peers, size_t first, struct column *columns, size_t count)
{
	vec_for_each(rank, peers) {
		for (size_t i = 0; i < count; i++) {
			enum sight sight = (*rank)->slots[first + i].sight;

			columns[i].present += sight != SIGHT_ABSENT;
			if (sight >= SIGHT_COARSE)
				columns[i].sight = MIN(columns[i].sight, sight);
		}
	}
	vec_for_each(rank, peers) {
		for (size_t i = 0; i < count; i++) {
			const struct slot *own = &(*rank)->slots[first + i];

			if (own->sight >= SIGHT_COARSE)
				*vec_add(&columns[i].seen) =
					(struct keyed){ place_of(*rank, own->step,
								 columns[i].sight),
							(size_t)(rank - peers->items) };
		}
	}
}

/*
 * Ranks that were not seen may all have been slower, so the median is at most the one found here.
 */
static struct slot typical_of(const peer_list *peers, size_t slot, struct column *column)
{
	size_t seen = column->seen.count, middle = (column->present - 1) / 2, peer;

	if (seen <= 1 || middle >= seen)
		return (struct slot){ NULL, column->present > seen ? SIGHT_NONE : SIGHT_ABSENT };
	peer = select_place(column->seen.items, seen, middle).index;
	return (struct slot){ peers->items[peer]->slots[slot].step, column->sight };
}

static void find_typical(struct diagnosis_context *context, struct rank_state *first,
			 size_t never_seen)
{
	peer_list peers = { 0 };

	vec_for_each(rank, &context->ranks) {
		if (rank->slots && !rank->first_peer && do_same_work(first, rank)) {
			rank->first_peer = first;
			*vec_add(&peers) = rank;
		}
	}
	first->typical = xcalloc(context->step_count, sizeof(*first->typical));
	for (size_t slot = 0; slot < context->step_count; slot += SLOTS_AT_ONCE) {
		size_t count = MIN(context->step_count - slot, SLOTS_AT_ONCE);
		struct column columns[SLOTS_AT_ONCE];

		for (size_t i = 0; i < count; i++)
			columns[i] = (struct column){ .present = never_seen, .sight = SIGHT_FULL };
		fill_columns(&peers, slot, columns, count);
		for (size_t i = 0; i < count; i++) {
			first->typical[slot + i] = typical_of(&peers, slot + i, &columns[i]);
			vec_free(&columns[i].seen);
		}
	}
	vec_free(&peers);
}

static bool makes_better_reference(const struct step_history *history,
				   const struct rank_state *reference)
{
	if (!reference || !history->steps.count)
		return history->steps.count;
	if (history->marked != reference->process->history.marked)
		return history->marked;
	return history->steps.count > reference->process->history.steps.count;
}

static void index_steps(struct diagnosis_context *context, struct alignment *alignment)
{
	const struct step_history *history = &context->reference->process->history;

	context->steps = history->steps.items;
	context->step_count = history->steps.count;
	for (; context->step_count && context->steps->warm_up; context->step_count--)
		context->steps++;
	for (size_t i = 0; i < context->step_count; i++) {
		const struct step *step = &context->steps[i];

		*vec_add(&alignment->scratch) = step_turn(step);
		*(size_t *)map_obtain_id(&alignment->by_ordinal, (uint64_t)ordinal(step), sizeof(i),
					 NULL) = i;
		if (step->key)
			*(size_t *)map_obtain_id(&alignment->by_key, step->key, sizeof(i), NULL) =
				i;
	}
	context->turn = median_of(&alignment->scratch);
	context->weights = xcalloc(context->step_count + 1, sizeof(*context->weights));
	for (size_t i = 0; i < context->step_count; i++)
		context->weights[i] = weight_of(context, context->reference, &context->steps[i]);
}

/* Whether the ranks that no trace holds may have been in a part of one that is lost. */
static bool may_have_lost_ranks(const struct diagnosis_context *context)
{
	const struct job_capture *capture;

	map_for_each(capture, &context->model->captures) {
		if (capture->unseen.count && !map_count(&capture->host->by_pid))
			return true;
	}
	return context->model->has_damaged_file || context->partial;
}

static void find_missed(struct diagnosis_context *context)
{
	context->is_missed = xcalloc(context->step_count, sizeof(*context->is_missed));
	vec_for_each(rank, &context->ranks) {
		for (size_t slot = 0; slot < context->step_count; slot++)
			context->is_missed[slot] |= rank->slots
							    ? rank->slots[slot].sight == SIGHT_NONE
							    : has_unseen_steps(context, rank);
	}
}

void compare_steps(struct diagnosis_context *context)
{
	struct alignment alignment = { context };
	size_t never_seen = 0;

	find_unseen(context);
	if (may_have_lost_ranks(context)) {
		vec_for_each(span, &context->missing)
			never_seen += (size_t)(span->last - span->first + 1);
	}
	vec_for_each(rank, &context->ranks) {
		if (makes_better_reference(&rank->process->history, context->reference))
			context->reference = rank;
	}
	if (!context->reference)
		return;
	index_steps(context, &alignment);
	vec_for_each(rank, &context->ranks) {
		const struct step_history *own = &rank->process->history;

		if (context->step_count && own->steps.count &&
		    own->marked == context->reference->process->history.marked)
			line_up(&alignment, rank);
		never_seen += rank->unseen.count && (!rank->slots || rank->exchanges < 0);
	}
	vec_for_each(rank, &context->ranks) {
		if (rank->slots && !rank->first_peer)
			find_typical(context, rank, never_seen);
	}
	find_missed(context);
	map_clear(&alignment.by_key);
	map_clear(&alignment.by_ordinal);
	vec_free(&alignment.scratch);
}
