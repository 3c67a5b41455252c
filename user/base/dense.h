/* Arrays as look-up tables, for what is too hot for a map. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

/* Grows the array with zeroed items until it has one at `index`, and returns its items. */
static inline __attribute__((cold)) void *vec_reach(void *items, size_t *count, size_t *capacity,
						    size_t size, size_t index)
{
	while (*count <= index)
		items = vec_grow(items, (*count)++, capacity, size);
	return items;
}

/* The address of an item, which is zeroed if it is new. It evaluates `index` repeatedly. */
#define vec_at(vec, index)                                                                         \
	((size_t)(index) < (vec)->count                                                            \
		 ? (void)0                                                                         \
		 : (void)((vec)->items = vec_reach((vec)->items, &(vec)->count, &(vec)->capacity,  \
						   sizeof(*(vec)->items), index)),                 \
	 &(vec)->items[index])

/* For choosing a slot in a small cache that is keyed by address. */
static inline size_t hash_address(const void *address)
{
	return (size_t)((uint64_t)(uintptr_t)address * 0x9e3779b97f4a7c15U >> 40);
}
