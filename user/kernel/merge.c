#include "kernel/merge.h"

#include "kernel/rings.h"

static void add_entries(struct merge *merge, const struct buffer *records)
{
	for (size_t at = 0; at < records->size;) {
		const uint64_t *framed = (const uint64_t *)(records->data + at);
		const struct record *record = (const struct record *)(framed + 1);

		*vec_add(&merge->entries) = (struct merge_entry){ record->time, framed };
		at += sizeof(*framed) + ((*framed + 7) & ~UINT64_C(7));
	}
}

static size_t run_end(const struct merge_entry *entries, size_t start, size_t count)
{
	size_t end = MIN(start + 1, count);

	while (end < count && entries[end].time >= entries[end - 1].time)
		end++;
	return end;
}

/*
 * Merges neighbouring runs into `to`. Equal times keep their order: a stack comes before its call.
 */
static void merge_runs(const struct merge_entry *from, struct merge_entry *to, size_t count)
{
	for (size_t start = 0, end; start < count; start = end) {
		size_t middle = run_end(from, start, count), left = start, right = middle;

		end = run_end(from, middle, count);
		for (size_t at = start; at < end; at++) {
			bool take_left = right == end ||
					 (left < middle && from[left].time <= from[right].time);

			to[at] = from[take_left ? left++ : right++];
		}
	}
}

/* Each ring is nearly in order already, so a few passes do what qsort() takes twenty for. */
static void sort_entries(struct merge *merge)
{
	size_t count = merge->entries.count;

	if (merge->spare_capacity != merge->entries.capacity) {
		merge->spare_capacity = merge->entries.capacity;
		merge->spare = xrealloc(merge->spare, merge->spare_capacity, sizeof(*merge->spare));
	}
	while (run_end(merge->entries.items, 0, count) < count) {
		struct merge_entry *merged = merge->spare;

		merge_runs(merge->entries.items, merged, count);
		merge->spare = merge->entries.items;
		merge->entries.items = merged;
	}
}

void merge_add(struct merge *merge, const struct buffer *records)
{
	merge->entries.count = merge->next = 0;
	add_entries(merge, &merge->held);
	add_entries(merge, records);
	sort_entries(merge);
}

const struct record *merge_next(struct merge *merge, uint64_t limit, size_t *size)
{
	const uint64_t *framed;

	if (merge->next == merge->entries.count || merge->entries.items[merge->next].time > limit)
		return NULL;
	framed = merge->entries.items[merge->next++].framed;
	*size = *framed;
	return (const struct record *)(framed + 1);
}

void merge_hold(struct merge *merge)
{
	struct buffer spent = merge->held;
	const struct record *record;
	size_t size;

	merge->holding.size = 0;
	while ((record = merge_next(merge, UINT64_MAX, &size)))
		batch_add(&merge->holding, record, size);
	merge->held = merge->holding;
	merge->holding = spent;
}

void merge_free(struct merge *merge)
{
	vec_free(&merge->entries);
	free(merge->spare);
	buffer_free(&merge->held);
	buffer_free(&merge->holding);
}
