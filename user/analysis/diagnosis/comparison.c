/*
 * Lines up the ranks' steps, and finds for each the typical step of the ranks that do the same
 * work. Ranks are compared by durations alone, so the hosts' clocks need not agree.
 */
#include "analysis/diagnosis/context.h"

/* Stages of a pipeline whose launches differ by less than this share do the same work. */
#define SAME_WORK 0.05

typedef VEC(int64_t) numbers;

static int compare_numbers(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* Empties the list. */
static int64_t median_of(numbers *list)
{
	size_t count = list->count;

	vec_sort(list, compare_numbers);
	list->count = 0;
	return count ? list->items[(count - 1) / 2] : 0;
}

static int64_t own_time(const struct step *step)
{
	return MAX(step->end - step->start - step->parts[TIME_WAIT] - step->hidden, 0);
}

bool lateness_at(const struct rank_state *rank, size_t slot, int64_t *late)
{
	if (!rank->steps || !rank->steps[slot] || !rank->leader->typical[slot])
		return false;
	*late = own_time(rank->steps[slot]) - own_time(rank->leader->typical[slot]);
	return true;
}

static const struct step *nearest_slot(const struct diagnosis_context *context, int64_t end)
{
	size_t low = 0, high = context->slot_count - 1;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct step *slot = &context->slots[middle];

		if (end - slot[0].end > slot[1].end - end)
			low = middle + 1;
		else
			high = middle;
	}
	return &context->slots[low];
}

/* Each capture numbers steps from its own start. */
static int64_t number_offset(const struct diagnosis_context *context,
			     const struct job_process *process, numbers *scratch)
{
	if (process->history.marked && !process->attached && !context->reference->process->attached)
		return 0;
	vec_for_each(step, &process->history.steps) {
		if (step->end >= context->slots[0].start &&
		    step->start <= context->slots[context->slot_count - 1].end)
			*vec_add(scratch) = nearest_slot(context, step->end)->number - step->number;
	}
	return median_of(scratch);
}

struct slot_index {
	struct map by_key, by_number; /* -> size_t */
};

/* By the number of a step's last collective where the ranks share one; else by the step's own. */
static void line_up(const struct diagnosis_context *context, const struct slot_index *index,
		    struct rank_state *rank, numbers *scratch)
{
	const struct step_history *history = &rank->process->history;
	size_t keyed = 0;
	int64_t offset;

	vec_for_each(step, &history->steps)
		keyed += map_find_id(&index->by_key, step->key) != NULL;
	if (keyed < MIN(history->steps.count, context->slot_count) * 3 / 4)
		keyed = 0;
	offset = keyed ? 0 : number_offset(context, rank->process, scratch);
	rank->steps = xcalloc(context->slot_count, sizeof(void *));
	vec_for_each(step, &history->steps) {
		const size_t *slot =
			keyed ? map_find_id(&index->by_key, step->key)
			      : map_find_id(&index->by_number, (uint64_t)(step->number + offset));

		if (slot && !step->warm_up)
			rank->steps[*slot] = step;
	}
	vec_for_each(step, &history->steps)
		*vec_add(scratch) = step->launches;
	rank->launches = median_of(scratch);
	vec_for_each(step, &history->steps)
		*vec_add(scratch) = step->exchanges;
	rank->exchanges = median_of(scratch);
}

static bool do_same_work(const struct rank_state *a, const struct rank_state *b)
{
	return a->exchanges == b->exchanges &&
	       (!a->exchanges ||
		(double)llabs(a->launches - b->launches) <= SAME_WORK * (double)a->launches);
}

static int compare_own_times(const void *left, const void *right)
{
	return COMPARE(own_time(*(const struct step *const *)left),
		       own_time(*(const struct step *const *)right));
}

static void find_typical(struct diagnosis_context *context, struct rank_state *leader)
{
	VEC(const struct rank_state *) cohort = { 0 };
	VEC(const struct step *) steps = { 0 };

	vec_for_each(rank, &context->ranks) {
		if (rank->steps && !rank->leader && do_same_work(leader, rank)) {
			rank->leader = leader;
			*vec_add(&cohort) = rank;
		}
	}
	leader->typical = xcalloc(context->slot_count, sizeof(void *));
	for (size_t slot = 0; slot < context->slot_count; slot++) {
		steps.count = 0;
		vec_for_each(rank, &cohort) {
			if ((*rank)->steps[slot])
				*vec_add(&steps) = (*rank)->steps[slot];
		}
		vec_sort(&steps, compare_own_times);
		if (steps.count > 1)
			leader->typical[slot] = steps.items[(steps.count - 1) / 2];
	}
	vec_free(&cohort);
	vec_free(&steps);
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

void compare_steps(struct diagnosis_context *context)
{
	struct slot_index index = { 0 };
	const struct step_history *history;
	numbers scratch = { 0 };

	vec_for_each(rank, &context->ranks) {
		if (makes_better_reference(&rank->process->history, context->reference))
			context->reference = rank;
	}
	if (!context->reference)
		return;
	history = &context->reference->process->history;
	context->slots = history->steps.items;
	context->slot_count = history->steps.count;
	for (; context->slot_count && context->slots->warm_up; context->slot_count--)
		context->slots++;
	for (size_t i = 0; i < context->slot_count; i++) {
		const struct step *slot = &context->slots[i];

		*(size_t *)map_obtain_id(&index.by_number, (uint64_t)slot->number, sizeof(i),
					 NULL) = i;
		if (slot->key)
			*(size_t *)map_obtain_id(&index.by_key, slot->key, sizeof(i), NULL) = i;
	}
	vec_for_each(rank, &context->ranks) {
		const struct step_history *own = &rank->process->history;

		if (context->slot_count && own->steps.count && own->marked == history->marked)
			line_up(context, &index, rank, &scratch);
	}
	vec_for_each(rank, &context->ranks) {
		if (rank->steps && !rank->leader)
			find_typical(context, rank);
	}
	map_clear(&index.by_key);
	map_clear(&index.by_number);
	vec_free(&scratch);
}
