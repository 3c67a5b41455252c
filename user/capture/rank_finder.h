/*
 * Learns each process's rank, job and role, and revises the process when they change. It looks into
 * processes as they start, less often as they age, and when they join a communicator; the rules are
 * in target/rank_tree.h. For the event thread.
 */
#pragma once

#include "capture/processes.h"
#include "target/rank_tree.h"

struct capture;

/* The caller sets `capture` and zeroes the rest. */
struct rank_finder {
	struct capture *capture;
	struct rank_tree tree;
	struct map watches; /* by image */
	bool unresolved;
};

enum process_origin {
	PROCESS_FORKED,
	PROCESS_EXECUTED,
	PROCESS_FOUND,
};

/* Once its identity has been read; publishes it. `parent` may be NULL. */
void rank_finder_add(struct rank_finder *finder, struct traced_process *process,
		     struct traced_process *parent, enum process_origin origin, int64_t time);
void rank_finder_note_file(struct rank_finder *finder, struct traced_process *process,
			   const char *name);
void rank_finder_note_communicator(struct rank_finder *finder, struct traced_process *process,
				   const struct membership *membership, int64_t time);
void rank_finder_checkpoint(struct rank_finder *finder, int64_t now);
void rank_finder_remove(struct rank_finder *finder, struct traced_process *process);
void rank_finder_free(struct rank_finder *finder);
