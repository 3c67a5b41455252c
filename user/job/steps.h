/*
 * The steps of one process, each with an account of its time. The process owns its history, and all
 * zeros is an empty one.
 *
 * A step is the range that the job marks. In a job that marks none, it runs from one wait for a
 * collective to the next. A step's turn also holds the time since the step before it. Ranks are
 * compared by turns, because a rank can lose its time between two steps.
 */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "job/step_times.h"
#include "trace/event.h"

#define WARM_UP_STEPS 3

struct job_process;
struct job_thread;
struct model;

/* A large job has millions, so its members are in order of size. */
struct step {
	int64_t turn_start, start, end;
	uint64_t key;	/* equal on all ranks for one step, or 0 */
	int64_t hidden; /* host time that the GPU was busy throughout, and that delayed nobody */
	int64_t by_launches; /* how much of that, and of its waits, only launches have shown */
	union {
		struct step_times *times; /* NULL while they are all zeros */
		const uint8_t *packed;	  /* in its history */
	};
	int64_t packed_wait; /* what is asked most of a packed one */
	int32_t number;	     /* each capture counts from its own start */
	uint32_t launches, exchanges;
	uint32_t packed_parts : TIME_PARTS; /* a bit for each that is not 0 */
	bool is_packed : 1;
	bool had_backlog : 1;  /* a stream was full in it, or in the step before */
	bool communicates : 1; /* it was seen to exchange with another rank */
	bool saved : 1;	       /* it wrote enough to files to be a checkpoint */
	bool warm_up : 1;
	bool after_gap : 1; /* the step before it is missing, so its turn is none */
	uint16_t compiles;  /* how often its samples went into a compiler */
	uint16_t stalls;    /* calls that waited for room in a stream, as far as this counts */
	uint16_t capture;   /* its place among the process's captures */
};

typedef VEC(struct step) step_list;

/* Time spent in one thing at one place, after warm-up. */
struct tally {
	enum time_part part;
	const char *name, *where;
	uint64_t count;
	int64_t time, last_seen;
	uint64_t steps, first_step, last_step; /* in which it was seen, as `closed` counts */
};

struct step_history {
	step_list steps;
	struct buffer packed;  /* the times of those, after history_pack() */
	uint32_t absent_parts; /* then: a bit for each part that none of them has */
	struct step current;
	struct step first;	/* from the start of the process, if that was seen; never dropped */
	VEC(struct edge) edges; /* of the intervals that `current` has yet to account for */
	int64_t settled;	/* until when it has */
	uint64_t closed, dropped;
	uint64_t warm_from; /* the count of closed steps at which warm-up is over */
	uint64_t written;
	/* Hashes of a step's calls of NCCL, in order: so far, and as most steps have had them. */
	uint32_t calls, usual_calls, lead_of_usual;
	struct {
		int64_t start, length;
	} last_phases[PHASES];
	int64_t last_enqueue, last_collective; /* since the last wait, or 0 */
	uint32_t sources;		       /* those that have shown its steps and its waits */
	bool marked;			       /* by the job, rather than inferred */
	bool awaits_sync;   /* a collective has been enqueued since the last wait */
	bool awaits_launch; /* none has come since the last wait for a collective */
	bool awaits_wake;   /* one of gloo's has ended since the last sleep did */
	bool has_sched;
	bool has_sent;	   /* or received, through gloo or MPI */
	bool learns;	   /* it has had a backward pass or an optimizer's step */
	bool meets_others; /* so that one rank can hold up another */
	struct map tallies;
};

/* The number of a step's range, or -1 for any other event. */
static inline int64_t event_step(const struct event *event)
{
	return event_is(event, CLASS_STEP) && event->thread ? event_int(event, FIELD_STEP, -1) : -1;
}

/* Whether both ends of a step's range were seen. Only then is its length the step's. */
static inline bool step_is_whole(const struct event *event)
{
	return !(event->flags & (EVENT_OPEN | EVENT_START_UNKNOWN | EVENT_END_UNKNOWN));
}

static inline int64_t step_turn(const struct step *step)
{
	return step->end - step->turn_start;
}

/* For a step that is not packed. */
static inline struct step_times *step_edit(struct step *step)
{
	if (!step->times)
		step->times = xcalloc(1, sizeof(*step->times));
	return step->times;
}

/* Valid as long as both the step and `room` are. */
static inline const struct step_times *step_read(const struct step *step,
						 struct unpacked_times *room)
{
	static const struct step_times none;

	if (step->is_packed)
		return step_times_unpack(step->packed, room);
	return step->times ? step->times : &none;
}

static inline int64_t step_part(const struct step *step, enum time_part part)
{
	if (!step->is_packed)
		return step->times ? step->times->parts[part] : 0;
	if (part == TIME_WAIT)
		return step->packed_wait;
	return step->packed_parts >> part & 1 ? packed_part(step->packed, part) : 0;
}

/* All of its turn but waits for the GPU and for other ranks, or what may have been those. */
static inline int64_t step_work(const struct step *step)
{
	return step_turn(step) - step_part(step, TIME_WAIT) - step_part(step, TIME_UNSEEN);
}

/* Otherwise it may be a server, which is idle between its steps. */
static inline bool history_trains(const struct step_history *history)
{
	return history->learns || history->meets_others;
}

/* How much of the model's budget it takes. */
static inline size_t step_weight(const struct step *step)
{
	return 1 + (step->times && !step->is_packed ? step->times->shares.count / 16 : 0);
}

void step_free(struct step *step);
void shares_use(const share_list *shares); /* for code_lines_sweep() */
/* Drops those that ended before this time, and returns their weight. The rest use their shares. */
size_t steps_forget(step_list *list, int64_t before);
/* Drops the earliest if the budget is spent, and returns how many. */
size_t steps_make_room(struct model *model, step_list *list);
/* The cgroup was throttled for this much of the time from `start` to `end`. */
void steps_throttle(step_list *list, int64_t start, int64_t end, int64_t throttled);

/* One slow launch may have other reasons. */
static inline bool step_filled_queue(const struct step *step)
{
	return step->stalls >= 8;
}

/* Besides the parts, an interval may be one of these. */
enum {
	MARK_COLLECTIVE = TIME_PARTS,
	MARK_BLOCKED,
	MARK_KINDS
};

/* A capture begins to show the process. One that was already running has less to warm up. */
void history_begin(struct step_history *history, int64_t time, bool attached);
void history_mark(struct step_history *history, int kind, int64_t start, int64_t end);
void history_tally(struct model *model, struct job_process *process, enum time_part part,
		   const char *name, const struct event *event, int64_t time);
/* `range` is the job's own, or NULL at the end of a wait for a collective. */
void history_close(struct model *model, const struct job_thread *thread, const struct event *range,
		   int64_t end);
/* After its last event: packs its steps, and drops the earliest if they take over `bytes`. */
void history_pack(struct model *model, struct step_history *history, size_t bytes);
void history_forget(struct model *model, struct step_history *history, int64_t before);
void history_free(struct model *model, struct step_history *history);
/* The costliest of a part's tallies, or NULL. */
const struct tally *history_top(const struct step_history *history, enum time_part part);
