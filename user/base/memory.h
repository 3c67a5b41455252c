/*
 * Allocation that does not fail, and growable arrays. Running out of memory aborts: the trace on
 * disk is already whole and the job does not depend on the tracer, so nothing is left to save.
 * Bound any size that comes from a file or another process before allocating it.
 */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define ALLOCATES __attribute__((returns_nonnull, warn_unused_result))

_Noreturn void out_of_memory(void);
void *xcalloc(size_t count, size_t size) ALLOCATES;
void *xrealloc(void *old, size_t count, size_t size) ALLOCATES;
void *xmemdup(const void *data, size_t size) ALLOCATES;
char *xstrdup(const char *text) ALLOCATES;
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) ALLOCATES;

/* A growable array; all zeros is an empty one. Growth moves the items. */
#define VEC(type)                                                                                  \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count, capacity;                                                            \
	}

/* Makes room for one more item and zeroes it. */
static inline ALLOCATES void *vec_grow(void *items, size_t count, size_t *capacity, size_t size)
{
	if (count == *capacity || !items) {
		*capacity = MAX(2 * count, 8);
		items = xrealloc(items, *capacity, size);
	}
	memset((char *)items + count * size, 0, size);
	return items;
}

/* Appends a zeroed item and evaluates to its address. */
#define vec_add(vec)                                                                               \
	((vec)->items =                                                                            \
		 vec_grow((vec)->items, (vec)->count, &(vec)->capacity, sizeof(*(vec)->items)),    \
	 &(vec)->items[(vec)->count++])
#define vec_free(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)
/* Gives back the room that it does not use. */
#define vec_shrink(vec)                                                                            \
	((vec)->count                                                                              \
		 ? (void)((vec)->items = xrealloc((vec)->items, (vec)->capacity = (vec)->count,    \
						  sizeof(*(vec)->items)))                          \
		 : (void)vec_free(vec))
#define vec_sort(vec, compare)                                                                     \
	((vec)->count ? qsort((vec)->items, (vec)->count, sizeof(*(vec)->items), compare) : (void)0)
/* NOLINTBEGIN(bugprone-macro-parentheses): item is a name being declared. */
#define vec_for_each(item, vec)                                                                    \
	for (__typeof__(*(vec)->items) *item = (vec)->items;                                       \
	     item && item < (vec)->items + (vec)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */
