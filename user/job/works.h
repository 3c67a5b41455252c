/*
 * How far a process's GPU has come with its collectives, as PyTorch's polls show it. The process
 * owns this, and all zeros is empty.
 */
#pragma once

#include "job/collectives.h"

struct intake;

/* What is pending in one process group, among either its collectives or its sends and receives. */
struct group_progress {
	struct event *first;   /* the oldest that has not completed, or NULL */
	struct event *running; /* the oldest of those that has started, or NULL */
	int64_t completed;     /* the highest number that has, plus one */
	uint64_t key;	       /* equal on all members */
};

/* What the polls saw of one collective's start. Times that are unknown are TIME_UNKNOWN. */
struct start_sighting {
	uint64_t key; /* equal on all members: see `anchor`. 0 for a send or a receive */
	/*
	 * The end of the last wait that all members left together, from which `key` counts; then
	 * steps can be compared with each other, and clocks need not agree. If it is unknown, `key`
	 * stands for this very collective.
	 */
	int64_t anchor;
	int64_t first_launch; /* after the anchor */
	int64_t enqueued, not_started, started;
	bool waited; /* it was seen running, and not merely as an idle GPU took it up */
};

struct anchor {
	int64_t time, first_launch;
};

struct works {
	struct map groups; /* -> struct group_progress */
	VEC(struct start_sighting) sightings;
	VEC(struct anchor) anchors; /* the latest few */
	VEC(int64_t) periods;	    /* the latest times from one anchor to the next */
	struct map positions;	    /* by group -> struct group_position */
	uint64_t count; /* of the collectives that were seen from enqueue to completion */
	bool tells_starts;
	struct event *given_up; /* the first that timed out, or that failed after a long wait */
	unsigned steps_since;	/* that one */
};

void works_take(const struct intake *in);
/* The process has waited until its GPU had finished a collective. */
void works_anchor(struct works *works, int64_t time);
/* After its last event: keeps only the latest sightings. */
void works_trim(struct works *works, size_t most);
void works_forget(struct works *works, int64_t before);
/* Forgets what is pending, and that it gave up. */
void works_start_afresh(struct works *works);

static inline void works_note_launch(struct works *works, int64_t time)
{
	struct anchor *last =
		works->anchors.count ? &works->anchors.items[works->anchors.count - 1] : NULL;

	if (last && last->first_launch == TIME_UNKNOWN)
		last->first_launch = time;
}

/* One of a work's times, or TIME_UNKNOWN. */
static inline int64_t work_time(const struct event *work, enum field_id field)
{
	int64_t offset = event_int(work, field, -1);

	return offset < 0 || offset > work->dur ? TIME_UNKNOWN : work->ts + offset;
}
