/*
 * A hash table from byte strings to values, on uthash. The map owns keys and values; a value
 * never moves. All zeros is an empty map. Iteration is in order of insertion.
 */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

/* About what an entry costs beside its key and value. */
#define MAP_ENTRY_BYTES 96

struct map {
	struct map_entry *head;
};

void *map_find(const struct map *map, const void *key, size_t key_size);

/* Finds the value, or adds a zeroed one. `added` may be NULL. */
void *map_obtain(struct map *map, const void *key, size_t key_size, size_t value_size, bool *added)
	__attribute__((returns_nonnull));

void map_remove(struct map *map, void *value);
/* Moves a value, which keeps its address, to the end of a map that lacks its key. */
void map_move(struct map *to, struct map *from, void *value);
/* Puts the values in this order. Those that are equal keep theirs. */
void map_sort(struct map *map, int (*compare)(const void *, const void *));
void map_clear(struct map *map);
size_t map_count(const struct map *map);

/* The map's copy of a value's key, followed by a NUL. */
const void *map_key(const void *value);

void *map_first(const struct map *map);
void *map_next(const void *value);

/* `value` is a pointer variable of the caller's. The body may remove the current value. */
#define map_for_each(value, map)                                                                   \
	for (void *value##_next = map_first(map);                                                  \
	     ((value) = value##_next) && (value##_next = map_next(value), true);)

void *map_find_id(const struct map *map, uint64_t id);

static inline void *map_obtain_id(struct map *map, uint64_t id, size_t value_size, bool *added)
{
	void *value = map_find_id(map, id);

	if (value && added)
		*added = false;
	return value ? value : map_obtain(map, &id, sizeof(id), value_size, added);
}

static inline void *map_find_text(const struct map *map, const char *key)
{
	return map_find(map, key, strlen(key));
}

static inline void *map_obtain_text(struct map *map, const char *key, size_t value_size,
				    bool *added)
{
	return map_obtain(map, key, strlen(key), value_size, added);
}

/* Uses the map as a string pool: returns its one copy of `text`. */
static inline const char *map_intern(struct map *map, const char *text)
{
	return map_key(map_obtain_text(map, text, 0, NULL));
}

const char *map_intern_vprintf(struct map *map, const char *format, va_list args) PRINTF_LIKE(2, 0);

static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
	return hash ^ (hash >> 32);
}

uint64_t hash_bytes(const void *data, size_t size);
