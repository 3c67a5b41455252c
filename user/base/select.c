#include "base/select.h"

#include "base/map.h"

static bool is_before(struct keyed a, struct keyed b)
{
	return a.key < b.key || (a.key == b.key && a.index < b.index);
}

static void swap(struct keyed *a, struct keyed *b)
{
	struct keyed kept = *a;

	*a = *b;
	*b = kept;
}

/* Quickselect. The pivots are scattered, since times often come sorted. */
struct keyed select_place(struct keyed *items, size_t count, size_t place)
{
	size_t low = 0, last = count - 1;

	while (low < last) {
		size_t split = low;

		swap(&items[low + hash_word(low, last + count) % (last - low + 1)], &items[last]);
		for (size_t i = low; i < last; i++) {
			bool is_lower = is_before(items[i], items[last]);

			swap(&items[i], &items[split]);
			split += is_lower;
		}
		swap(&items[split], &items[last]);
		if (split == place)
			break;
		if (split < place)
			low = split + 1;
		else
			last = split - 1;
	}
	return items[place];
}
