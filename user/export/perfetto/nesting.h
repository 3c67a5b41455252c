/*
 * Decides whether a slice can join a track and leave it properly nested.
 *
 * Slices arrive as they end, so a parent comes after its children. Perfetto sorts their begin and
 * end marks by time, keeping file order among equals, and closes the innermost slice at each end.
 * One slice that crosses another would therefore give both the wrong length. All zeros is an
 * empty track.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct extent {
	int64_t start, end;
};

struct nesting {
	struct extent *outermost; /* disjoint, in order */
	size_t count, capacity;
};

/*
 * Takes the slice, whose end is after its start, if that is known to be safe. `spare` is how many
 * more spans the track may allocate, and is lowered. Without any, the oldest spans are merged,
 * which can only turn a later yes into a no. `begins_first` promises that its begin mark will be
 * written before any other of the same time.
 */
bool nesting_admit(struct nesting *nesting, struct extent slice, bool begins_first, size_t *spare);

void nesting_free(struct nesting *nesting);
