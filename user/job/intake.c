/* Takes each event to the parts of the model that it bears on. */
#include <inttypes.h>
#include <stdio.h>

#include "job/intake.h"

#define KEPT_LIMIT 64
#define LONG_ACTIVITY (2 * NS_PER_S)
/* After giving up on a collective, a process that ends this many steps has recovered. */
#define STEPS_OF_RECOVERY 3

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

static void end_pause(struct job_process *process, int64_t time)
{
	struct standstill *standstill = &process->standstill;

	if (process->history.closed)
		standstill->longest_pause =
			MAX(standstill->longest_pause, time - process->last_progress);
	standstill_clear(standstill);
}

void note_progress(const struct intake *in)
{
	struct job_process *process = in->process;

	in->thread->drives = true;
	if (event_end(in->event) - process->last_progress >= QUIET_AFTER ||
	    process->standstill.over_at || process->stack_dump)
		end_pause(process, event_end(in->event));
	process->progress_count++;
	process->last_progress = event_end(in->event);
	drop_activities(&process->unfinished);
	if (process->stack_dump || process->waiting_dump)
		drop_dumps(process);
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

static void take_step(const struct intake *in)
{
	note_progress(in);
	in->history->sources |= in->event->type->source_bit;
	in->history->learns |= in->event->type->id == TYPE_JAX_STEP;
	history_close(in->model, in->thread, in->event, event_end(in->event));
}

/* An optimizer that is given a closure holds the forward and the backward pass. */
static void add_phase(struct step_history *history, enum phase phase, const struct event *event)
{
	int64_t length = event->dur;

	for (enum phase inner = 0; inner < PHASES; inner++) {
		if (history->last_phases[inner].start >= event->ts)
			length -= history->last_phases[inner].length;
	}
	history->last_phases[phase].start = event->ts;
	history->last_phases[phase].length = MAX(length, 0);
	step_edit(&history->current)->phases[phase] += (float)MAX(length, 0);
}

static void take_phase(const struct intake *in)
{
	static const uint64_t classes[PHASES] = { CLASS_DATALOADER, CLASS_FORWARD, CLASS_BACKWARD,
						  CLASS_OPTIMIZER };

	for (enum phase phase = 0; phase < PHASES; phase++) {
		if (event_is(in->event, classes[phase]) &&
		    (in->thread->drives || in->thread->is_main))
			add_phase(in->history, phase, in->event);
	}
	in->history->learns |= event_is(in->event, CLASS_BACKWARD | CLASS_OPTIMIZER);
}

static void note_range(const struct intake *in)
{
	if (in->model->has_gpu_work && (in->thread->drives || in->thread->is_main) &&
	    event_is(in->event, CLASS_LABEL | CLASS_DATALOADER | CLASS_FORWARD | CLASS_BACKWARD |
					CLASS_OPTIMIZER))
		gpu_note_host(in, HOST_IN_RANGE, in->event->ts, event_end(in->event),
			      event_name(in->event));
}

static void take_label(const struct intake *in)
{
	note_range(in);
	requests_take(in);
}

/* A range may be a phase, and time_parts.def may make it a part. */
static void take_range(const struct intake *in)
{
	const struct event *event = in->event;
	char generation[48];

	note_range(in);
	take_phase(in);
	standstill_take_range(in);
	for (enum time_part part = 0; part < TIME_PARTS; part++) {
		if (!event_is(event, time_parts[part].classes))
			continue;
		samples_mark(in, part, event->ts, event_end(event), "");
		if (!(time_parts[part].any_thread ? in->process->progress_count
						  : in->thread->drives))
			continue;
		history_mark(in->history, part, event->ts, event_end(event));
		note_for_gpu(in, part, event->ts, event_end(event), "");
		snprintf(generation, sizeof(generation), "generation %" PRId64,
			 event_int(event, FIELD_GENERATION, -1));
		tally(in, part,
		      event_has(event, FIELD_GENERATION) ? generation : event_name(event));
	}
}

static void take_graph(const struct intake *in)
{
	graphs_take(&in->process->graphs, in->event);
}

static void take_life(const struct intake *in)
{
	failures_take_life(in->process, in->event);
	endings_take(in);
}

typedef void taker(const struct intake *in);

static taker *taker_of(const struct event_type *type)
{
	static taker *const by_id[TYPE_IDS] = {
		[TYPE_RUNNING] = take_running,	       [TYPE_RUNNABLE] = take_runnable,
		[TYPE_BLOCKED] = take_blocked,	       [TYPE_MAJOR_FAULT] = take_major_fault,
		[TYPE_CPU_THROTTLED] = take_throttled, [TYPE_AFFINITY] = take_affinity,
		[TYPE_STACK_DUMP] = take_dump,	       [TYPE_WALL_SAMPLE] = samples_take,
		[TYPE_FOOTPRINT] = take_footprint,     [TYPE_THREAD_TIME] = take_thread_time,
	};
	static const struct {
		uint64_t classes;
		taker *take;
	} by_class[] = {
		{ CLASS_GRAPH_LAUNCH, take_replay },
		{ CLASS_ENQUEUE, take_enqueue },
		{ CLASS_COPY, take_copy },
		{ CLASS_SYNC, take_sync },
		{ CLASS_IO | CLASS_FILE, take_file_io },
		{ CLASS_COLLECTIVE | CLASS_P2P, take_collective },
		{ CLASS_EVENT_RECORD | CLASS_EVENT_WAIT, take_ordering },
		{ CLASS_CAPTURE_BEGIN | CLASS_CAPTURE_END | CLASS_INSTANTIATE, take_graph },
		{ CLASS_ALLOC | CLASS_FREE, take_allocation },
		{ CLASS_NCCL_GROUP, take_group },
		{ CLASS_SET_DEVICE, take_device },
		{ CLASS_COMM, take_communicator },
		{ CLASS_STEP, take_step },
		{ CLASS_LABEL, take_label },
		{ CLASS_PEER_WAIT, take_peer_wait },
		{ CLASS_SLEEP, take_sleep },
		{ CLASS_SELECT, take_select },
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

/* Of a system call that a timer interrupted, in a light trace. */
static bool is_glimpse(const struct event *event)
{
	return event->type->kind == KIND_SYSCALL && (event->flags & EVENT_START_UNKNOWN) &&
	       !(event->flags & EVENT_OPEN) && !event->dur;
}

/* It stands for as much time as the sample that came with it. */
static void take_glimpse(const struct intake *in)
{
	struct event call = *in->event;
	struct intake widened = *in;

	call.dur = in->process->samples.period;
	call.ts -= call.dur;
	widened.event = &call;
	widened.is_glimpse = true;
	if (event_is(&call, CLASS_IO | CLASS_FILE))
		take_file_io(&widened);
}

/* All that a brief trace has of a launch or a copy. */
static bool is_entry_of_launch(const struct event *event)
{
	return (event->flags & EVENT_END_UNKNOWN) && !event->dur &&
	       event_is(event, CLASS_LAUNCH | CLASS_COPY);
}

static void take_unended(const struct intake *in)
{
	if (event_is(in->event, CLASS_COLLECTIVE | CLASS_P2P | CLASS_COMM))
		collectives_take(in->model, in->process, in->event);
	if (is_glimpse(in->event))
		take_glimpse(in);
	if ((in->event->flags & EVENT_OPEN) && can_be_stuck_in(in))
		keep(in, &in->process->incoming);
}

/* Ranks must capture the same collectives too. */
static void take_captured(const struct intake *in)
{
	if (event_is(in->event, CLASS_COLLECTIVE | CLASS_P2P))
		collectives_take(in->model, in->process, in->event);
	note_progress(in);
}

static void take_ended(const struct intake *in)
{
	taker *take = taker_of(in->event->type);

	in->process->shown_sources |= in->event->type->source_bit;
	in->process->has_used_gpu |=
		in->event->type->kind == KIND_CALL &&
		event_is(in->event, CLASS_ENQUEUE | CLASS_COPY | CLASS_SYNC | CLASS_NCCL);
	if (in->process->graphs.capturing && graphs_capture(&in->process->graphs, in->event) &&
	    !event_is(in->event, CLASS_CAPTURE_END))
		take_captured(in);
	else if (take)
		take(in);
	if (in->event->type->kind == KIND_SYSCALL || in->event->type->id == TYPE_SHORT_SYSCALLS)
		standstill_take_syscall(in);
}

/* Until it has recovered, only the calls that it was in when it gave up say anything of it. */
static bool is_still_given_up(const struct intake *in)
{
	const struct event *event = in->event;
	struct job_process *process = in->process;

	if (event_is(event, CLASS_STEP) && step_is_whole(event) &&
	    ++process->works.steps_since >= STEPS_OF_RECOVERY) {
		process_start_afresh(process, event->ts);
		return false;
	}
	if (event->ts < process->stuck_until && event_end(event) >= process->stuck_until &&
	    can_be_stuck_in(in))
		keep(in, event->flags & EVENT_OPEN ? &process->incoming : &process->unfinished);
	return true;
}

/* After the hang that an earlier capture ended in, only a sign of life says anything new. */
static bool is_still_stuck(const struct intake *in)
{
	if (in->event->type->kind == KIND_PROCESS)
		return false;
	if (in->process->works.given_up)
		return is_still_given_up(in);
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
	if ((event->flags & (EVENT_OPEN | EVENT_END_UNKNOWN)) && !is_entry_of_launch(event))
		take_unended(in);
	else
		take_ended(in);
	if (event->dur >= MIN(in->model->hang_after_attach, LONG_ACTIVITY) &&
	    in->model->hang_after_attach && !(event->flags & EVENT_OPEN) &&
	    event->type->kind != KIND_SCHED && can_be_stuck_in(in) &&
	    process->last_progress != event_end(event))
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
	if (type->id == TYPE_COVERAGE && in.process &&
	    event_says(event, FIELD_SOURCE, SOURCE_OF_GPU_WORK))
		gpu_take_end_of_file(&in);
	else if (type->kind >= KIND_GAP || type->id == TYPE_BUDGET)
		unseen_take(capture_of(model, event->capture), in.process, event);
	else if (type_is(type, CLASS_PORT) || type->id == TYPE_GPU || type->id == TYPE_XID ||
		 type->id == TYPE_SXID)
		devices_take(capture_of(model, event->capture)->host, event);
	else if (!in.process || type_is(type, CLASS_POLL | CLASS_OPERATOR) ||
		 type->id == TYPE_GIL_WAIT)
		return;
	else if (type_is(type, CLASS_ON_GPU))
		gpu_take_work(&in);
	else if (type_is(type, CLASS_WORK))
		works_take(&in);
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
	for (struct job_process *process = model_first_unread(model); process;
	     process = map_next(process)) {
		activity_list emptied = process->open;

		samples_settle(model, process, model->reader || process->ended);
		gpu_activity_finish(process->gpu);
		drop_activities(&emptied);
		process->open = process->incoming;
		process->incoming = emptied;
	}
}
