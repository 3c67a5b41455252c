/* Growable arrays as tables, for things that have small dense indices. */
#pragma once

#include "base/memory.h"

/* Grows the array with zeroed items until it has one at `index`, and returns its items. */
static inline void *vec_reach(void *items, size_t *count, size_t *capacity, size_t size,
			      size_t index)
{
	while (*count <= index)
		items = vec_grow(items, (*count)++, capacity, size);
	return items;
}

/* The address of an item, which is zeroed if it is new. It evaluates `index` twice. */
#define vec_at(vec, index)                                                                         \
	((vec)->items = vec_reach((vec)->items, &(vec)->count, &(vec)->capacity,                   \
				  sizeof(*(vec)->items), index),                                   \
	 &(vec)->items[index])
