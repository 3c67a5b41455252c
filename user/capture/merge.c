#include "capture/merge.h"

#include "capture/rings.h"

static void add_entries(struct merge *merge, const struct buffer *records)
{
	for (size_t at = 0; at < records->size;) {
		const uint64_t *framed = (const uint64_t *)(records->data + at);
		const struct record *record = (const struct record *)(framed + 1);
		uint32_t order = (uint32_t)merge->entries.count;

		*vec_add(&merge->entries) = (struct merge_entry){ record->time, framed, order };
		at += sizeof(*framed) + ((*framed + 7) & ~UINT64_C(7));
	}
}

/* Records of the same moment keep their order in the ring: a stack comes before its call. */
static int compare_entries(const void *left, const void *right)
{
	const struct merge_entry *a = left, *b = right;

	return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->order, b->order);
}

void merge_add(struct merge *merge, const struct buffer *records)
{
	merge->entries.count = merge->next = 0;
	add_entries(merge, &merge->held);
	add_entries(merge, records);
	vec_sort(&merge->entries, compare_entries);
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
	buffer_free(&merge->held);
	buffer_free(&merge->holding);
}
