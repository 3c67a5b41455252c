/* What a process holds of memory, threads and descriptors, and how much more it may take. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "target/cgroup.h"
#include "trace/event.h"

/* Keeps each cgroup's reading for one round of processes. Set the first member and zero the rest.
 */
struct footprint_reader {
	struct cgroup_controller memory;
	struct map rooms; /* by cgroup -> struct memory_room */
	struct buffer most_open;
};

/* Fills in an event of TYPE_FOOTPRINT, whose texts last until the next. False if it has gone. */
bool footprint_read(struct footprint_reader *footprints, pid_t pid, struct event *event);

void footprints_end_round(struct footprint_reader *footprints);
