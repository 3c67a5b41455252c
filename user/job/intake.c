/* Takes each event to the parts of the model that it bears on. */
#include <inttypes.h>
#include <stdio.h>

#include "analysis/label.h"
#include "base/text.h"
#include "job/intake.h"

#define KEPT_LIMIT 64
/* A call that ends this soon after its thread got a CPU again was only waiting for that CPU. */
#define RESUME_TIME (200 * NS_PER_US)
#define REAL_WAIT (200 * NS_PER_US)
/* An enqueue that takes this long has found the GPU's queue full. */
#define BLOCKED_ENQUEUE NS_PER_MS

static struct activity kept_of(const struct intake *in)
{
	return (struct activity){ event_clone(in->event), in->meaning->role,
				  in->thread->drives || in->thread->is_main };
}

static void drop_snapshots(struct job_process *process)
{
	keep_event(&process->snapshot, NULL);
	keep_event(&process->waiting_snapshot, NULL);
}

static void note_progress(const struct intake *in)
{
	struct job_process *process = in->process;

	in->thread->drives = true;
	process->progress_count++;
	process->last_progress = event_end(in->event);
	drop_kept(&process->unfinished);
	if (process->snapshot || process->waiting_snapshot)
		drop_snapshots(process);
}

/* Returns when the wait was over, which can be long before its thread got a CPU to notice. */
static int64_t take_wait(const struct intake *in)
{
	const struct job_thread *thread = in->thread;
	struct step_history *history = in->history;
	int64_t start = in->event->ts, end = event_end(in->event);

	if (thread->runnable_start >= start && end - thread->runnable_end < RESUME_TIME)
		end = MIN(end, thread->runnable_start);
	history_mark(history, TIME_WAIT, start, end);
	if (end - start >= REAL_WAIT && history->last_enqueue && history->last_enqueue < start)
		history->current.hidden +=
			start - MAX(history->last_enqueue, history->current.start);
	history->last_enqueue = 0;
	return end;
}

static void take_sync(const struct intake *in)
{
	leave_wait(in);
	/* NCCL's watchdog and the allocator's helpers wait too, and hold up no step. */
	if (!in->thread->drives && !in->thread->is_main)
		return;
	in->thread->drives = true;
	take_wait(in);
	tally(in, TALLY_SYNC, in->event->type->name);
	if (in->history->awaits_sync)
		history_close(in->diagnosis, in->process, NULL, event_end(in->event));
	in->history->awaits_sync = false;
}

static void take_enqueue(const struct intake *in)
{
	if (in->event->dur >= BLOCKED_ENQUEUE)
		take_wait(in);
	in->history->last_enqueue = event_end(in->event);
	in->history->current.launches += in->meaning->role == ROLE_LAUNCH;
	note_progress(in);
}

/* A copy to pageable memory waits for the stream, whatever its name says. */
static void take_copy(const struct intake *in)
{
	const struct event *event = in->event;

	if (event->dur >= REAL_WAIT &&
	    (!strstr(event->type->name, "Async") ||
	     strcmp(event_label(event, FIELD_DIRECTION), "DeviceToHost") == 0)) {
		note_progress(in);
		take_sync(in);
	} else if (in->thread->drives || in->thread->is_main) {
		take_enqueue(in);
	}
}

static void take_allocation(const struct intake *in)
{
	mark(in, TIME_ALLOC);
	/* Taking from a stream's pool in every step is what the pool is for. */
	if (!strstr(in->event->type->name, "Async"))
		tally(in, TALLY_ALLOC, in->event->type->name);
}

static void take_communication(const struct intake *in)
{
	enum role role = in->meaning->role;

	if (!integer_at(in->event, in->meaning->ret, 0) || role != ROLE_COMM)
		comm_take(in->diagnosis, in->process, in->event, role);
	if (role == ROLE_COMM) {
		/* Aborting a communicator is how a hang is given up on. */
		if (!text_ends_with(in->event->type->name, "Abort"))
			note_progress(in);
		return;
	}
	take_enqueue(in);
	in->history->awaits_sync = in->history->meets_others = true;
	in->history->current.exchanges += role == ROLE_P2P;
}

static void take_group(const struct intake *in)
{
	if (in->event->dur >= BLOCKED_ENQUEUE)
		take_wait(in);
}

static void take_gloo(const struct intake *in)
{
	comm_take(in->diagnosis, in->process, in->event, ROLE_GLOO);
	if (event_int(in->event, FIELD_FAILED, 0)) {
		in->process->collective_failed = true;
		return;
	}
	note_progress(in);
	/* The caller is woken only after the range has ended, and so its sleep arrives later. */
	mark(in, MARK_COLLECTIVE);
	in->history->meets_others = true;
	if (in->history->has_sched)
		in->history->awaits_wake = true;
	else
		history_close(in->diagnosis, in->process, NULL, event_end(in->event));
}

static void take_step(const struct intake *in)
{
	note_progress(in);
	history_close(in->diagnosis, in->process, in->event, event_end(in->event));
}

static void take_dataloader(const struct intake *in)
{
	mark(in, TIME_DATALOADER);
	if (in->thread->drives)
		tally(in, TALLY_DATALOADER, event_name(in->event));
}

/* Whichever thread collects, it holds the GIL. */
static void take_gc(const struct intake *in)
{
	char name[48];

	if (!in->process->progress_count)
		return;
	history_mark(in->history, TIME_GC, in->event->ts, event_end(in->event));
	snprintf(name, sizeof(name), "generation %" PRId64,
		 event_int(in->event, FIELD_GENERATION, -1));
	tally(in, TALLY_GC, name);
}

static void take_life(const struct intake *in)
{
	failures_take_life(in->process, in->event);
}

static void take_verbs_error(const struct intake *in)
{
	failures_take_verbs(in->process, in->event);
}

static void (*const takers[ROLE_COUNT])(const struct intake *in) = {
	[ROLE_LAUNCH] = take_enqueue,
	[ROLE_COPY] = take_copy,
	[ROLE_SYNC] = take_sync,
	[ROLE_ALLOC] = take_allocation,
	[ROLE_FREE] = take_allocation,
	[ROLE_COLLECTIVE] = take_communication,
	[ROLE_P2P] = take_communication,
	[ROLE_COMM] = take_communication,
	[ROLE_NCCL_GROUP] = take_group,
	[ROLE_GLOO] = take_gloo,
	[ROLE_STEP] = take_step,
	[ROLE_DATALOADER] = take_dataloader,
	[ROLE_GC] = take_gc,
	[ROLE_FILE_IO] = take_file_io,
	[ROLE_RUNNING] = take_running,
	[ROLE_RUNNABLE] = take_runnable,
	[ROLE_BLOCKED] = take_blocked,
	[ROLE_MAJOR_FAULT] = take_major_fault,
	[ROLE_THROTTLED] = take_throttled,
	[ROLE_AFFINITY] = take_affinity,
	[ROLE_SNAPSHOT] = take_snapshot,
	[ROLE_LIFE] = take_life,
	[ROLE_VERBS_ERROR] = take_verbs_error,
};

/* Gaps and coverage: what the rules must not read anything into. */
static void take_omission(struct diagnosis *diagnosis, const struct event *event)
{
	const char *source = event_label(event, FIELD_SOURCE),
		   *state = event_label(event, FIELD_STATE);
	bool counts = !*source || strcmp(source, "nccl") == 0 || strcmp(source, "torch") == 0;
	struct job_process *process;
	struct job_host *host;

	if (!counts && strcmp(source, "cuda-runtime") != 0 && strcmp(source, "cuda-driver") != 0)
		return;
	if (!event->thread) {
		host = host_of(diagnosis, event->capture);
		if (event->type->kind == KIND_GAP && strcmp(event->type->name, "unprobed") != 0)
			host->lost_until = MAX(host->lost_until, event_end(event));
		return;
	}
	process = thread_of_event(diagnosis, event)->process;
	process->watched |= strcmp(state, "live") == 0;
	if (event->type->kind == KIND_COVERAGE && strcmp(state, "paused") != 0)
		return;
	/* That a late attach misses the past is no news. */
	if (process->attached && !process->progress_count &&
	    strcmp(event->type->name, "unprobed") == 0)
		return;
	process->blind_until = MAX(process->blind_until, event_end(event));
	if (counts)
		process->uncounted_until = MAX(process->uncounted_until, event_end(event));
}

static bool can_be_stuck_in(const struct intake *in)
{
	enum event_kind kind = in->event->type->kind;

	return kind == KIND_CALL || in->meaning->role == ROLE_GLOO ||
	       (kind <= KIND_SCHED && (in->thread->drives || in->thread->is_main));
}

static void take_unended(const struct intake *in)
{
	struct job_process *process = in->process;
	enum role role = in->meaning->role;

	if (role == ROLE_GLOO || role == ROLE_COLLECTIVE || role == ROLE_P2P || role == ROLE_COMM)
		comm_take(in->diagnosis, process, in->event, role);
	if ((in->event->flags & EVENT_OPEN) && can_be_stuck_in(in) &&
	    process->incoming.count < KEPT_LIMIT)
		*vec_add(&process->incoming) = kept_of(in);
}

void diagnosis_add(struct diagnosis *diagnosis, const struct event *event)
{
	const struct meaning *meaning = meaning_of(diagnosis, event->type);
	struct intake in = { diagnosis, event, meaning };
	enum role role = meaning->role;
	struct job_process *process;

	if (role == ROLE_GAP || role == ROLE_COVERAGE)
		take_omission(diagnosis, event);
	else if (role >= ROLE_PORT)
		devices_take(host_of(diagnosis, event->capture), event, role);
	if (role == ROLE_NONE || role >= ROLE_PORT || !event->thread)
		return;
	/* What NCCL or the runtime does inside a call is that call's, unless it is a collective. */
	if ((event->flags & EVENT_NESTED) && role != ROLE_COLLECTIVE && role != ROLE_P2P)
		return;
	in.thread = thread_of_event(diagnosis, event);
	in.process = process = in.thread->process;
	in.history = &process->history;
	if (meaning->is_gpu_call && !(event->flags & EVENT_OPEN)) {
		process->last_calls[process->call_count++ % LAST_CALLS] =
			(struct last_call){ event->type, event->ts };
		failures_take_call(process, event, meaning);
	}
	if (event->flags & (EVENT_OPEN | EVENT_END_UNKNOWN))
		take_unended(&in);
	else if (takers[role])
		takers[role](&in);
	if (event->dur >= diagnosis->options.hang_after_attach && !(event->flags & EVENT_OPEN) &&
	    event->type->kind != KIND_SCHED && can_be_stuck_in(&in) &&
	    process->last_progress != event_end(event) && process->unfinished.count < KEPT_LIMIT)
		*vec_add(&process->unfinished) = kept_of(&in);
}

void diagnosis_checkpoint(struct diagnosis *diagnosis)
{
	struct job_process *process;

	map_for_each(process, &diagnosis->processes) {
		drop_kept(&process->open);
		vec_for_each(kept, &process->incoming)
			*vec_add(&process->open) = *kept;
		process->incoming.count = 0;
	}
}
