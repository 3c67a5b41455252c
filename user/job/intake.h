/* One event on its way into the model, with what it bears on looked up. All of it is borrowed. */
#pragma once

#include "job/model.h"

#define SHORTEST_MARK (10 * NS_PER_US)

struct intake {
	struct model *model;
	const struct event *event;
	struct job_thread *thread;
	struct job_process *process;
	struct step_history *history;
	bool is_glimpse; /* the event stands for the thread's latest sample, and not for its span */
};

/* The process was in this part, or for HOST_IN_RANGE in the range that `text` names. */
static inline void note_for_gpu(const struct intake *in, int kind, int64_t start, int64_t end,
				const char *text)
{
	if (in->model->has_gpu_work)
		gpu_note_host(in, kind, start, end, text);
}

/* The thread was in this part, or has this mark, from `start` to `end`. */
static inline void mark_between(const struct intake *in, int kind, int64_t start, int64_t end,
				const char *resource)
{
	if (in->thread->drives && kind < TIME_PARTS)
		note_for_gpu(in, kind, start, end, resource);
	if (in->is_glimpse) {
		samples_glimpse(in, (enum time_part)kind, resource);
		return;
	}
	if (in->thread->drives)
		history_mark(in->history, kind, start, end);
	if (in->thread->runs_python)
		samples_mark(in, kind, start, end, resource);
}

static inline void mark_with(const struct intake *in, int kind, const char *resource)
{
	if (in->event->dur >= SHORTEST_MARK)
		mark_between(in, kind, in->event->ts, event_end(in->event), resource);
}

static inline void mark(const struct intake *in, int kind)
{
	mark_with(in, kind, "");
}

static inline void tally(const struct intake *in, enum time_part part, const char *name)
{
	history_tally(in->model, in->process, part, name, in->event, in->event->dur);
}

/* The process has met another rank, as this event shows. */
static inline void note_exchange(struct step_history *history, const struct event *event)
{
	history->meets_others = history->current.communicates = true;
	history->sources |= event->type->source_bit;
}

void note_progress(const struct intake *in);

/* intake_gpu.c */
void take_enqueue(const struct intake *in);
void take_replay(const struct intake *in);
void take_ordering(const struct intake *in);
void take_copy(const struct intake *in);
void take_sync(const struct intake *in);
void take_group(const struct intake *in);
void take_collective(const struct intake *in);
void take_peer_wait(const struct intake *in);

/* intake_system.c */
void take_file_io(const struct intake *in);
void take_sleep(const struct intake *in);
void take_select(const struct intake *in);
void take_running(const struct intake *in);
void take_thread_time(const struct intake *in);
void take_runnable(const struct intake *in);
void take_blocked(const struct intake *in);
void take_major_fault(const struct intake *in);
void take_throttled(const struct intake *in);
void take_affinity(const struct intake *in);
void take_footprint(const struct intake *in);
void take_dump(const struct intake *in);
/* The thread is no longer in the wait that a stack dump showed it in, if one did. */
void leave_wait(const struct intake *in);
