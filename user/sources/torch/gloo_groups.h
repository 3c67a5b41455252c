/*
 * The gloo groups of one process, so that one collective can be matched across its ranks. They are
 * kept in a map of the caller's, which starts empty and needs only map_clear(). For the event
 * thread.
 */
#pragma once

#include "sources/ranges/family.h"

/* What BPF saw as a collective was enqueued. */
struct gloo_enqueue {
	uint64_t address, rank_and_size, seq;
	int64_t time;
};

struct range_group gloo_group_of(struct map *groups, struct capture *capture,
				 struct traced_process *process,
				 const struct gloo_enqueue *enqueue);
