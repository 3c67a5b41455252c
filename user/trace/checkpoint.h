/*
 * The events that were open at the last checkpoint read, held back until the capture ends in case
 * they finish. It owns copies of them. All zeros is an empty checkpoint.
 */
#pragma once

#include "trace/read_tables.h"

struct checkpoint {
	VEC(struct held_event) held;
	int64_t latest_start;
	uint64_t omitted; /* open events beyond the writer's limits */
	size_t delivered;
	size_t memory;
};

/* Replaces it with a section of a block that ends at `now`. False if that is malformed. */
bool checkpoint_load(struct checkpoint *checkpoint, struct read_tables *tables, struct slice in,
		     int64_t now);

/* Forgets the open event that `finished` is the end of, if there is one. */
void checkpoint_finish(struct checkpoint *checkpoint, const struct event *finished);

/* Those still open, innermost first, then NULL. */
const struct event *checkpoint_next(struct checkpoint *checkpoint);

void checkpoint_free(struct checkpoint *checkpoint, struct catalog *catalog);
