/* Takes each event to the parts of the model that it bears on. */
#include <inttypes.h>
#include <stdio.h>

#include "job/intake.h"

#define KEPT_LIMIT 64
/* A call that ends this soon after its thread got a CPU again was only waiting for that CPU. */
#define RESUME_TIME (200 * NS_PER_US)
#define REAL_WAIT (200 * NS_PER_US)
/* An enqueue that takes this long has found the GPU's queue full. */
#define BLOCKED_ENQUEUE NS_PER_MS

static void keep(const struct intake *in, activity_list *list)
{
	if (list->count < KEPT_LIMIT)
		*vec_add(list) = (struct activity){ event_clone(in->event),
						    in->thread->drives || in->thread->is_main };
}

static void drop_dumps(struct job_process *process)
{
	keep_event(&process->stack_dump, NULL);
	keep_event(&process->waiting_dump, NULL);
}

static void note_progress(const struct intake *in)
{
	struct job_process *process = in->process;

	in->thread->drives = true;
	process->progress_count++;
	process->last_progress = event_end(in->event);
	drop_activities(&process->unfinished);
	if (process->stack_dump || process->waiting_dump)
		drop_dumps(process);
}

/* The GPU had work from the last enqueue until a wait that found it still busy. */
static int64_t hidden_since(const struct step_history *history, int64_t enqueue, int64_t wait)
{
	return enqueue && enqueue < wait ? wait - MAX(enqueue, history->current.turn_start) : 0;
}

static bool is_launch(const struct event *event)
{
	return event_is(event, CLASS_ENQUEUE) ||
	       (event_is(event, CLASS_COPY) && event_is(event, CLASS_ASYNC));
}

/* A wait can be over long before its thread gets a CPU to notice. */
static void take_wait(const struct intake *in)
{
	const struct job_thread *thread = in->thread;
	struct step_history *history = in->history;
	int64_t start = in->event->ts, end = event_end(in->event), hidden = 0;

	if (thread->runnable_start >= start && end - thread->runnable_end < RESUME_TIME)
		end = MIN(end, thread->runnable_start);
	history_mark(history, TIME_WAIT, start, end);
	history->sources |= in->event->type->source_bit;
	if (end - start >= REAL_WAIT)
		hidden = hidden_since(history, history->last_enqueue, start);
	history->current.hidden += hidden;
	history->current.by_launches += hidden;
	history->last_enqueue = 0;
	if (is_launch(in->event)) {
		history->current.by_launches += end - start;
		return;
	}
	if (end - start >= REAL_WAIT)
		history->current.by_launches -=
			hidden_since(history, history->last_collective, start);
	history->last_collective = 0;
}

static void take_sync(const struct intake *in)
{
	leave_wait(in);
	/* NCCL's watchdog and the allocator's helpers wait too, and hold up no step. */
	if (!in->thread->drives && !in->thread->is_main)
		return;
	in->thread->drives = true;
	take_wait(in);
	tally(in, TIME_WAIT, in->event->type->name);
	if (in->history->awaits_sync)
		history_close(in->model, in->process, NULL, event_end(in->event));
	in->history->awaits_sync = false;
}

static void take_group(const struct intake *in)
{
	if (in->event->dur >= BLOCKED_ENQUEUE)
		take_wait(in);
}

static void take_enqueue(const struct intake *in)
{
	take_group(in);
	in->history->last_enqueue = event_end(in->event);
	if (!is_launch(in->event))
		in->history->last_collective = event_end(in->event);
	in->history->current.launches += event_is(in->event, CLASS_ENQUEUE);
	if (in->thread->device >= 0 && in->thread->device < 64)
		in->process->gpus |= UINT64_C(1) << in->thread->device;
	note_progress(in);
}

/* A copy to pageable memory waits for the stream, whatever its name says. */
static void take_copy(const struct intake *in)
{
	const struct event *event = in->event;

	if (event->dur >= REAL_WAIT && (!event_is(event, CLASS_ASYNC) ||
					event_says(event, FIELD_DIRECTION, DIRECTION_TO_HOST))) {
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
	if (!event_is(in->event, CLASS_ASYNC))
		tally(in, TIME_ALLOC, in->event->type->name);
}

static void take_device(const struct intake *in)
{
	if (!event_int(in->event, FIELD_RET, 0))
		in->thread->device = event_int(in->event, FIELD_DEVICE, -1);
}

static void take_communicator(const struct intake *in)
{
	if (!event_int(in->event, FIELD_RET, 0))
		collectives_take(in->model, in->process, in->event);
	/* Aborting a communicator is how a hang is given up on. */
	if (!event_is(in->event, CLASS_COMM_ABORT))
		note_progress(in);
}

static void take_collective(const struct intake *in)
{
	struct step_history *history = in->history;

	collectives_take(in->model, in->process, in->event);
	if (event_int(in->event, FIELD_FAILED, 0)) {
		in->process->collective_failed = true;
		return;
	}
	note_exchange(history, in->event);
	if (in->event->type->kind == KIND_CALL) {
		take_enqueue(in);
		history->awaits_sync = true;
		history->current.exchanges += event_is(in->event, CLASS_P2P);
		return;
	}
	note_progress(in);
	/* gloo's caller is woken only after the range has ended, and so its sleep arrives later. */
	mark(in, MARK_COLLECTIVE);
	if (history->has_sched) {
		history->awaits_wake = true;
		history->sources |= sources_showing(CLASS_SCHED);
	} else {
		history_close(in->model, in->process, NULL, event_end(in->event));
	}
}

static void take_step(const struct intake *in)
{
	note_progress(in);
	in->history->sources |= in->event->type->source_bit;
	history_close(in->model, in->process, in->event, event_end(in->event));
}

/* A range that time_parts.def makes a part. */
static void take_range(const struct intake *in)
{
	const struct event *event = in->event;
	char generation[48];

	for (enum time_part part = 0; part < TIME_PARTS; part++) {
		if (!event_is(event, time_parts[part].classes) ||
		    !(time_parts[part].any_thread ? in->process->progress_count
						  : in->thread->drives))
			continue;
		history_mark(in->history, part, event->ts, event_end(event));
		snprintf(generation, sizeof(generation), "generation %" PRId64,
			 event_int(event, FIELD_GENERATION, -1));
		tally(in, part,
		      event_has(event, FIELD_GENERATION) ? generation : event_name(event));
	}
}

static void take_life(const struct intake *in)
{
	failures_take_life(in->process, in->event);
}

typedef void taker(const struct intake *in);

static taker *taker_of(const struct event_type *type)
{
	static taker *const by_id[TYPE_IDS] = {
		[TYPE_RUNNING] = take_running,	       [TYPE_RUNNABLE] = take_runnable,
		[TYPE_BLOCKED] = take_blocked,	       [TYPE_MAJOR_FAULT] = take_major_fault,
		[TYPE_CPU_THROTTLED] = take_throttled, [TYPE_AFFINITY] = take_affinity,
		[TYPE_STACK_DUMP] = take_dump,
	};
	static const struct {
		uint64_t classes;
		taker *take;
	} by_class[] = {
		{ CLASS_ENQUEUE, take_enqueue },
		{ CLASS_COPY, take_copy },
		{ CLASS_SYNC, take_sync },
		{ CLASS_IO | CLASS_FILE, take_file_io },
		{ CLASS_COLLECTIVE | CLASS_P2P, take_collective },
		{ CLASS_ALLOC | CLASS_FREE, take_allocation },
		{ CLASS_NCCL_GROUP, take_group },
		{ CLASS_SET_DEVICE, take_device },
		{ CLASS_COMM, take_communicator },
		{ CLASS_STEP, take_step },
		{ CLASS_LIFE, take_life },
	};

	for (size_t i = 0; !by_id[type->id] && i < ARRAY_SIZE(by_class); i++) {
		if (type_is(type, by_class[i].classes))
			return by_class[i].take;
	}
	return type->kind == KIND_RANGE ? take_range : by_id[type->id];
}

static bool can_be_stuck_in(const struct intake *in)
{
	enum event_kind kind = in->event->type->kind;

	return kind == KIND_CALL || event_is(in->event, CLASS_COLLECTIVE) ||
	       (kind <= KIND_SCHED && (in->thread->drives || in->thread->is_main));
}

static void take_unended(const struct intake *in)
{
	if (event_is(in->event, CLASS_COLLECTIVE | CLASS_P2P | CLASS_COMM))
		collectives_take(in->model, in->process, in->event);
	if ((in->event->flags & EVENT_OPEN) && can_be_stuck_in(in))
		keep(in, &in->process->incoming);
}

static void take_ended(const struct intake *in)
{
	taker *take = taker_of(in->event->type);

	in->process->shown_sources |= in->event->type->source_bit;
	if (take)
		take(in);
}

/* After the hang that an earlier capture ended in, only a sign of life says anything new. */
static bool is_still_stuck(const struct intake *in)
{
	if (in->event->type->kind == KIND_PROCESS)
		return false;
	if ((in->event->flags & (EVENT_OPEN | EVENT_END_UNKNOWN)) ||
	    !event_is(in->event, CLASS_ENQUEUE | CLASS_COLLECTIVE | CLASS_P2P | CLASS_STEP))
		return true;
	process_start_afresh(in->process, in->event->ts);
	return false;
}

static void take_event(const struct intake *in)
{
	const struct event *event = in->event;
	struct job_process *process = in->process;

	if (event->type->kind == KIND_CALL && !(event->flags & EVENT_OPEN)) {
		process->last_calls[process->call_count++ % LAST_CALLS] =
			(struct last_call){ event->type, event->ts };
		failures_take_call(process, event);
	}
	if (event->flags & (EVENT_OPEN | EVENT_END_UNKNOWN))
		take_unended(in);
	else
		take_ended(in);
	if (event->dur >= in->model->hang_after_attach && in->model->hang_after_attach &&
	    !(event->flags & EVENT_OPEN) && event->type->kind != KIND_SCHED &&
	    can_be_stuck_in(in) && process->last_progress != event_end(event))
		keep(in, &process->unfinished);
}

void model_add(struct model *model, const struct event *event)
{
	const struct event_type *type = event->type;
	struct intake in = { model, event };

	if (event->thread) {
		in.thread = thread_of_event(model, event);
		in.process = in.thread->process;
		in.history = &in.process->history;
		if (type_is(type, CLASS_CUDA) &&
		    (type_is(type, CLASS_POLL) || (event->flags & EVENT_NESTED)))
			failures_take_minor_call(in.process, event);
	}
	if (type->kind >= KIND_GAP || type->id == TYPE_BUDGET)
		unseen_take(capture_of(model, event->capture), in.process, event);
	else if (type_is(type, CLASS_PORT) || type->id == TYPE_GPU || type->id == TYPE_XID ||
		 type->id == TYPE_SXID)
		devices_take(capture_of(model, event->capture)->host, event);
	else if (!in.process || type_is(type, CLASS_POLL) || type->id == TYPE_GIL_WAIT)
		return;
	else if (type_is(type, CLASS_VERBS))
		failures_take_verbs(in.process, event);
	/* What NCCL or the runtime does inside a call is that call's, unless it is a collective. */
	else if ((event->flags & EVENT_NESTED) && !type_is(type, CLASS_COLLECTIVE | CLASS_P2P))
		in.process->shown_sources |= type->source_bit;
	else if (!in.process->stuck_until || !is_still_stuck(&in))
		take_event(&in);
}

void model_checkpoint(struct model *model)
{
	struct job_process *process;

	map_for_each(process, &model->processes) {
		activity_list emptied = process->open;

		drop_activities(&emptied);
		process->open = process->incoming;
		process->incoming = emptied;
	}
}
