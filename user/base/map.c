#include "base/map.h"

#include <stdalign.h>

#include "base/buffer.h"
#include "base/memory.h"

#define uthash_fatal(message) out_of_memory()
#define HASH_FUNCTION(key, size, hash) ((hash) = (unsigned)hash_bytes(key, size))
#define HASH_KEYCMP(a, b, size) compare_keys(a, b, size)
#include <uthash.h>

/* Most maps are small, and in a large one each entry of a chain is a miss of the cache. */
#undef HASH_INITIAL_NUM_BUCKETS
#undef HASH_INITIAL_NUM_BUCKETS_LOG2
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_INITIAL_NUM_BUCKETS 16U
#define HASH_INITIAL_NUM_BUCKETS_LOG2 4U
#define HASH_BKT_CAPACITY_THRESH 5U

struct map_entry {
	UT_hash_handle hh;
	alignas(max_align_t) unsigned char value[]; /* the key follows the value */
};

uint64_t hash_bytes(const void *data, size_t size)
{
	const unsigned char *at = data;
	uint64_t hash = size, word;

	for (; size >= sizeof(word); size -= sizeof(word), at += sizeof(word)) {
		memcpy(&word, at, sizeof(word));
		hash = hash_word(hash, word);
	}
	for (word = 0; size; size--)
		word = word << 8 | *at++;
	return hash_word(hash_word(hash, word), 0);
}

/* Most keys are one word, which needs no call. */
static int compare_keys(const void *a, const void *b, size_t size)
{
	return size == sizeof(uint64_t) ? memcmp(a, b, sizeof(uint64_t)) != 0
					: memcmp(a, b, size) != 0;
}

static struct map_entry *entry_of(const void *value)
{
	return (struct map_entry *)((const char *)value - offsetof(struct map_entry, value));
}

void *map_find(const struct map *map, const void *key, size_t key_size)
{
	struct map_entry *entry;

	HASH_FIND(hh, map->head, key, key_size, entry);
	return entry ? entry->value : NULL;
}

/* It spells out what hash_bytes() does to one word. */
void *map_find_id(const struct map *map, uint64_t id)
{
	unsigned hash = (unsigned)hash_word(hash_word(hash_word(sizeof(id), id), 0), 0);
	struct map_entry *entry;

	HASH_FIND_BYHASHVALUE(hh, map->head, &id, sizeof(id), hash, entry);
	return entry ? entry->value : NULL;
}

void *map_obtain(struct map *map, const void *key, size_t key_size, size_t value_size, bool *added)
{
	size_t key_at = (value_size + 7) & ~(size_t)7;
	void *value = map_find(map, key, key_size);
	struct map_entry *entry;

	if (added)
		*added = !value;
	if (value)
		return value;
	entry = xcalloc(1, sizeof(*entry) + key_at + key_size + 1);
	memcpy(entry->value + key_at, key, key_size);
	HASH_ADD_KEYPTR(hh, map->head, entry->value + key_at, key_size, entry);
	return entry->value;
}

const char *map_intern_vprintf(struct map *map, const char *format, va_list args)
{
	struct buffer text = { 0 };
	const char *kept;

	buffer_vprintf(&text, format, args);
	kept = map_intern(map, buffer_text(&text));
	buffer_free(&text);
	return kept;
}

void map_remove(struct map *map, void *value)
{
	struct map_entry *entry = entry_of(value);

	HASH_DELETE(hh, map->head, entry);
	free(entry);
}

void map_move(struct map *to, struct map *from, void *value)
{
	struct map_entry *entry = entry_of(value);
	const void *key = entry->hh.key;
	unsigned key_size = entry->hh.keylen;

	HASH_DELETE(hh, from->head, entry);
	HASH_ADD_KEYPTR(hh, to->head, key, key_size, entry);
}

void map_sort(struct map *map, int (*compare)(const void *, const void *))
{
#define COMPARE_VALUES(left, right) compare((left)->value, (right)->value)
	HASH_SRT(hh, map->head, COMPARE_VALUES);
}

void map_clear(struct map *map)
{
	struct map_entry *entry = map->head, *next;

	HASH_CLEAR(hh, map->head);
	for (; entry; entry = next) {
		next = entry->hh.next;
		free(entry);
	}
}

size_t map_count(const struct map *map)
{
	return HASH_COUNT(map->head);
}

const void *map_key(const void *value)
{
	return entry_of(value)->hh.key;
}

void *map_first(const struct map *map)
{
	return map->head ? map->head->value : NULL;
}

void *map_next(const void *value)
{
	struct map_entry *next = entry_of(value)->hh.next;

	return next ? next->value : NULL;
}
