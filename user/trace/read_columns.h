/*
 * Decodes the finished events of one block. It points into the block, which the caller keeps.
 * All zeros is a decoder with nothing left.
 */
#pragma once

#include "trace/read_tables.h"

struct column_in {
	const uint8_t *head, *head_end;
	struct slice tail;
};

struct read_columns {
	struct column_in order;
	VEC(struct column_in) columns;
	VEC(struct group_in) groups;
	VEC(struct lane_in) lanes;
	VEC(struct step_in) steps;
	struct track_in *tracks;
	bool bad;
};

/* Begins an events section. False if it is malformed. */
bool read_columns_start(struct read_columns *columns, struct read_tables *tables, struct slice in);

/* False at the end, and then `bad` says whether that came early. */
bool read_columns_next(struct read_columns *columns, struct read_tables *tables,
		       struct event *event);

size_t read_columns_memory(const struct read_columns *columns);
/* Leaves nothing to decode, but keeps its memory for the next block. */
void read_columns_clear(struct read_columns *columns);
void read_columns_free(struct read_columns *columns);
