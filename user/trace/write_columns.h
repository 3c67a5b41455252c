/*
 * Gathers the finished events of one block into columns. All zeros is an empty set, and so is one
 * that was just emitted or reset.
 */
#pragma once

#include "base/memory.h"
#include "trace/write_tables.h"

/* The first byte of each varint is kept apart from the rest: their statistics have little alike. */
struct column_out {
	struct buffer head, tail;
};

struct write_columns {
	struct column_out order;
	struct lane_out *slots[2 * LIMIT_LANES]; /* open addressing */
	VEC(struct lane_out *) lanes;
	struct map groups, tracks;
	size_t bytes; /* at most */
};

/* Offsets into a block at which the kind of data changes. */
typedef VEC(size_t) block_seams;

void write_columns_add(struct write_columns *columns, struct write_tables *tables,
		       const struct event *event, int64_t start, int64_t end);
void write_columns_emit(struct write_columns *columns, struct buffer *out, block_seams *seams);
void write_columns_reset(struct write_columns *columns);
