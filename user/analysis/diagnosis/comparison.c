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

bool lateness_at(const struct standing *rank, size_t slot, int64_t *late)
{
	if (!rank->steps || !rank->steps[slot] || !rank->leader->typical[slot])
		return false;
	*late = own_time(rank->steps[slot]) - own_time(rank->leader->typical[slot]);
	return true;
}

static const struct step *nearest_slot(const struct inquiry *inquiry, int64_t end)
{
	size_t low = 0, high = inquiry->slot_count - 1;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct step *slot = &inquiry->slots[middle];

		if (end - slot[0].end > slot[1].end - end)
			low = middle + 1;
		else
			high = middle;
	}
	return &inquiry->slots[low];
}

/* Each capture numbers steps from its own start. */
static int64_t number_offset(const struct inquiry *inquiry, const struct tracked *process,
			     numbers *scratch)
{
	if (process->ledger.marked && !process->attached && !inquiry->reference->process->attached)
		return 0;
	vec_for_each(step, &process->ledger.steps) {
		if (step->end >= inquiry->slots[0].start &&
		    step->start <= inquiry->slots[inquiry->slot_count - 1].end)
			*vec_add(scratch) = nearest_slot(inquiry, step->end)->number - step->number;
	}
	return median_of(scratch);
}

struct slot_index {
	struct map by_key, by_number; /* -> size_t */
};

/* By the number of a step's last collective where the ranks share one; else by the step's own. */
static void line_up(const struct inquiry *inquiry, const struct slot_index *index,
		    struct standing *rank, numbers *scratch)
{
	const struct ledger *ledger = &rank->process->ledger;
	size_t keyed = 0;
	int64_t offset;

	vec_for_each(step, &ledger->steps)
		keyed += map_find_id(&index->by_key, step->key) != NULL;
	if (keyed < MIN(ledger->steps.count, inquiry->slot_count) * 3 / 4)
		keyed = 0;
	offset = keyed ? 0 : number_offset(inquiry, rank->process, scratch);
	rank->steps = xcalloc(inquiry->slot_count, sizeof(void *));
	vec_for_each(step, &ledger->steps) {
		const size_t *slot =
			keyed ? map_find_id(&index->by_key, step->key)
			      : map_find_id(&index->by_number, (uint64_t)(step->number + offset));

		if (slot && !step->warm_up)
			rank->steps[*slot] = step;
	}
	vec_for_each(step, &ledger->steps)
		*vec_add(scratch) = step->launches;
	rank->launches = median_of(scratch);
	vec_for_each(step, &ledger->steps)
		*vec_add(scratch) = step->exchanges;
	rank->exchanges = median_of(scratch);
}

static bool do_same_work(const struct standing *a, const struct standing *b)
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

static void find_typical(struct inquiry *inquiry, struct standing *leader)
{
	VEC(const struct standing *) cohort = { 0 };
	VEC(const struct step *) steps = { 0 };

	vec_for_each(rank, &inquiry->ranks) {
		if (rank->steps && !rank->leader && do_same_work(leader, rank)) {
			rank->leader = leader;
			*vec_add(&cohort) = rank;
		}
	}
	leader->typical = xcalloc(inquiry->slot_count, sizeof(void *));
	for (size_t slot = 0; slot < inquiry->slot_count; slot++) {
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

static bool makes_better_reference(const struct ledger *ledger, const struct standing *reference)
{
	if (!reference || !ledger->steps.count)
		return ledger->steps.count;
	if (ledger->marked != reference->process->ledger.marked)
		return ledger->marked;
	return ledger->steps.count > reference->process->ledger.steps.count;
}

void compare_steps(struct inquiry *inquiry)
{
	struct slot_index index = { 0 };
	const struct ledger *ledger;
	numbers scratch = { 0 };

	vec_for_each(rank, &inquiry->ranks) {
		if (makes_better_reference(&rank->process->ledger, inquiry->reference))
			inquiry->reference = rank;
	}
	if (!inquiry->reference)
		return;
	ledger = &inquiry->reference->process->ledger;
	inquiry->slots = ledger->steps.items;
	inquiry->slot_count = ledger->steps.count;
	for (; inquiry->slot_count && inquiry->slots->warm_up; inquiry->slot_count--)
		inquiry->slots++;
	for (size_t i = 0; i < inquiry->slot_count; i++) {
		const struct step *slot = &inquiry->slots[i];

		*(size_t *)map_obtain_id(&index.by_number, (uint64_t)slot->number, sizeof(i),
					 NULL) = i;
		if (slot->key)
			*(size_t *)map_obtain_id(&index.by_key, slot->key, sizeof(i), NULL) = i;
	}
	vec_for_each(rank, &inquiry->ranks) {
		const struct ledger *own = &rank->process->ledger;

		if (inquiry->slot_count && own->steps.count && own->marked == ledger->marked)
			line_up(inquiry, &index, rank, &scratch);
	}
	vec_for_each(rank, &inquiry->ranks) {
		if (rank->steps && !rank->leader)
			find_typical(inquiry, rank);
	}
	map_clear(&index.by_key);
	map_clear(&index.by_number);
	vec_free(&scratch);
}
