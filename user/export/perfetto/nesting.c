#include "export/perfetto/nesting.h"

#include <string.h>

#include "base/memory.h"

#define FIRST_SPANS 4
#define FREE_SPANS 32 /* a track may have this many without asking */
#define MAX_SPANS (512 << 10)

static void replace(struct nesting *nesting, size_t first, size_t past, struct extent span)
{
	struct extent *spans = nesting->outermost;

	if (past < nesting->count)
		memmove(spans + first + 1, spans + past, (nesting->count - past) * sizeof(*spans));
	spans[first] = span;
	nesting->count = nesting->count + 1 - (past - first);
}

static void make_room(struct nesting *nesting, size_t *spare)
{
	size_t size = nesting->capacity, half = size / 2;
	struct extent *spans = nesting->outermost;

	if (size >= FREE_SPANS && (size >= MAX_SPANS || *spare < size)) {
		replace(nesting, 0, half, (struct extent){ spans[0].start, spans[half - 1].end });
		return;
	}
	*spare -= size >= FREE_SPANS ? size : 0;
	nesting->capacity = MAX(2 * size, FIRST_SPANS);
	nesting->outermost = xrealloc(spans, nesting->capacity, sizeof(*spans));
}

/* How many spans end by `time`. Most slices come after all of them. */
static size_t count_ended(const struct nesting *nesting, int64_t time)
{
	size_t low = 0, high = nesting->count;

	if (high && nesting->outermost[high - 1].end <= time)
		return high;
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (nesting->outermost[middle].end <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool nesting_admit(struct nesting *nesting, struct extent slice, bool begins_first, size_t *spare)
{
	size_t first, past;

	if (nesting->count == nesting->capacity)
		make_room(nesting, spare);
	first = count_ended(nesting, slice.start);
	past = count_ended(nesting, slice.end);
	/* Equal times fail too, where this slice's marks are written later and so sort later. */
	if (first < nesting->count && nesting->outermost[first].start <= slice.start - begins_first)
		return false;
	if (past < nesting->count && nesting->outermost[past].start <= slice.end)
		return false;
	replace(nesting, first, past, slice);
	return true;
}

void nesting_free(struct nesting *nesting)
{
	free(nesting->outermost);
	*nesting = (struct nesting){ 0 };
}
