/* Finds one place of a sorted order without sorting, as for a median. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Items are in order of their keys, and then of their indexes. */
struct keyed {
	int64_t key;
	size_t index;
};

/* The item that sorting would put at `place`, which is below `count`. It reorders the items. */
struct keyed select_place(struct keyed *items, size_t count, size_t place);
