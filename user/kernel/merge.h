/* Puts the records of all rings in order of time. All zeros is an empty merge. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "records.h"

struct merge_entry {
	uint64_t time;
	const uint64_t *framed;
};

struct merge {
	VEC(struct merge_entry) entries;
	struct merge_entry *spare; /* as large */
	size_t spare_capacity;
	size_t next;
	struct buffer held, holding;
};

/* Adds a batch, which must stay as it is until merge_hold(). */
void merge_add(struct merge *merge, const struct buffer *records);

/* The earliest record that ended by `limit`, or NULL. */
const struct record *merge_next(struct merge *merge, uint64_t limit, size_t *size);

/* Keeps the rest for the next batch, which may bring records that come before them. */
void merge_hold(struct merge *merge);

void merge_free(struct merge *merge);
