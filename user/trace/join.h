/*
 * Makes one process of the two that an imported file and a recording of the same run describe. The
 * imported events become the recorded process's, and of what both saw, only one's word is kept.
 * A reader owns this, and its catalog's lock covers the functions that add to it.
 */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "trace/reader.h"

struct joins {
	VEC(struct capture_status *) captures; /* by index; borrowed */
	VEC(const struct process *) recorded;  /* those that an imported one may be */
	struct map threads;		       /* of those, by process and tid */
	struct map twins;		       /* by an imported capture and pid */
	struct map by_process;		       /* by a recorded process's index */
};

bool capture_is_imported(const struct capture_info *info);

/* After the captures have been added. */
void joins_offer(struct joins *joins, const struct thread *recorded);

/* The recorded process that an imported one is, or NULL. */
const struct process *joins_find_process(struct joins *joins, const struct process *imported);
/* The same for a thread, which has that recorded process and is from the capture `imported`. */
const struct thread *joins_find_thread(const struct joins *joins, const struct thread *thread,
				       const struct capture_info *imported);

/* Whether an event from the capture `from`, on the merged time line, is no repeat. */
bool joins_keep(const struct joins *joins, const struct event *event,
		const struct capture_info *from);

void joins_free(struct joins *joins);
