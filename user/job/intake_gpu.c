/* What a thread gives its GPU and its peers, and how it waits for them. */
#include "job/intake.h"

/* A call that ends this soon after its thread got a CPU again was only waiting for that CPU. */
#define RESUME_TIME (200 * NS_PER_US)
#define REAL_WAIT (200 * NS_PER_US)
/* A call of NCCL, or the launch of a graph, that takes this long has waited for something. */
#define BLOCKED_ENQUEUE NS_PER_MS
#define SLOWEST_COPY 2 /* bytes in a ns */

/* The GPU had work from the last enqueue until a wait that found it still busy. */
static int64_t hidden_since(const struct step_history *history, int64_t enqueue, int64_t wait)
{
	return enqueue && enqueue < wait ? wait - MAX(enqueue, history->current.turn_start) : 0;
}

/* These are the calls that a budget pauses first. */
static bool is_launch(const struct event *event)
{
	return event_is(event, CLASS_ENQUEUE | CLASS_ASYNC);
}

/* A wait can be over long before its thread gets a CPU to notice. */
static int64_t end_of_wait(const struct intake *in)
{
	const struct job_thread *thread = in->thread;
	int64_t end = event_end(in->event);

	if (thread->runnable_start >= in->event->ts && end - thread->runnable_end < RESUME_TIME)
		return MIN(end, thread->runnable_start);
	return end;
}

/* A copy of pageable memory keeps its caller for as long as it takes, even if the GPU was idle. */
static int64_t transfer_time(const struct event *event)
{
	if (!event_is(event, CLASS_COPY))
		return 0;
	return MIN(MAX(event_int(event, FIELD_BYTES, INT64_MAX), 0), event->dur * SLOWEST_COPY) /
	       SLOWEST_COPY;
}

static void take_wait(const struct intake *in)
{
	struct step_history *history = in->history;
	int64_t start = in->event->ts, end = end_of_wait(in), hidden = 0;

	history_mark(history, TIME_WAIT, start, end);
	note_for_gpu(in, TIME_WAIT, start, end, in->event->type->name);
	if (in->thread->runs_python)
		samples_mark(in, TIME_WAIT, start, end, "");
	history->sources |= in->event->type->source_bit;
	if (end - start >= REAL_WAIT + transfer_time(in->event))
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

void take_sync(const struct intake *in)
{
	leave_wait(in);
	/* NCCL's watchdog and the allocator's helpers wait too, and hold up no step. */
	if (!in->thread->drives && !in->thread->is_main)
		return;
	in->thread->drives = true;
	take_wait(in);
	tally(in, TIME_WAIT, in->event->type->name);
	streams_drain(&in->process->streams, in->event);
	if (in->history->awaits_sync) {
		works_anchor(&in->process->works, end_of_wait(in));
		in->history->awaits_launch = true;
		history_close(in->model, in->thread, NULL, event_end(in->event));
	}
	in->history->awaits_sync = false;
	in->process->graphs.first_replayed = 0;
}

void take_group(const struct intake *in)
{
	if (in->event->dur >= BLOCKED_ENQUEUE)
		take_wait(in);
}

/* Anything that is queued waits if its stream is full. */
static bool queue(const struct intake *in)
{
	struct step *step = &in->history->current;

	if (!streams_enqueue(&in->process->streams, in->event, end_of_wait(in) - in->event->ts,
			     step->launches))
		return false;
	take_wait(in);
	step->stalls += step->stalls < UINT16_MAX;
	return true;
}

void take_ordering(const struct intake *in)
{
	if (in->thread->drives)
		queue(in);
}

void take_enqueue(const struct intake *in)
{
	const struct event *event = in->event;

	if (event_is(event, CLASS_NCCL | CLASS_GRAPH_LAUNCH))
		take_group(in);
	else
		queue(in);
	in->history->last_enqueue = event_end(event);
	if (!is_launch(event))
		in->history->last_collective = event_end(event);
	in->history->current.launches += event_is(event, CLASS_ENQUEUE);
	if (in->history->awaits_launch && event_is(event, CLASS_LAUNCH)) {
		works_note_launch(&in->process->works, event->ts);
		in->history->awaits_launch = false;
	}
	if (in->thread->device >= 0 && in->thread->device < 64)
		in->process->gpus |= UINT64_C(1) << in->thread->device;
	note_progress(in);
}

static void end_replayed_step(const struct intake *in)
{
	struct event step = event_of(schema_type(TYPE_TORCH_STEP));

	step.ts = in->history->current.turn_start;
	history_close(in->model, in->thread, &step, event_end(in->event));
}

/* A graph that was captured unseen may hold collectives, if the process has peers. */
void take_replay(const struct intake *in)
{
	struct graphs *graphs = &in->process->graphs;
	const struct graph unseen = { .communicates = in->process->world_size > 1 };
	const struct graph *graph = graph_of(graphs, in->event);
	uint64_t handle = (uint64_t)event_int(in->event, FIELD_GRAPH, 0);
	struct step_history *history = in->history;

	graph = graph ? graph : &unseen;
	/* With no wait between them, one turn of the loop ends where its first graph comes again.
	 */
	if (graph->communicates && history->awaits_sync && handle == graphs->first_replayed)
		history_close(in->model, in->thread, NULL, in->event->ts);
	take_enqueue(in);
	history->current.launches += graph->launches;
	history->current.exchanges += graph->exchanges;
	if (graph->communicates) {
		note_exchange(history, in->event);
		history->awaits_sync = true;
		graphs->first_replayed = graphs->first_replayed ? graphs->first_replayed : handle;
	}
	if (graph->ends_step)
		end_replayed_step(in);
}

/* A copy to pageable memory waits for the stream, whatever its name says. */
void take_copy(const struct intake *in)
{
	const struct event *event = in->event;

	if (event->dur >= REAL_WAIT && (!event_is(event, CLASS_ASYNC) ||
					event_says(event, FIELD_DIRECTION, DIRECTION_TO_HOST))) {
		note_progress(in);
		take_sync(in);
	} else if (event->dur >= REAL_WAIT && in->thread->drives &&
		   !event_has(event, FIELD_DIRECTION)) {
		/* It has waited, but perhaps only for room, so its stream need not be empty. */
		if (!queue(in))
			take_wait(in);
		note_progress(in);
	} else if (in->thread->drives || in->thread->is_main) {
		take_enqueue(in);
	}
}

void take_collective(const struct intake *in)
{
	struct step_history *history = in->history;

	collectives_take(in->model, in->process, in->event);
	if (event_int(in->event, FIELD_FAILED, 0)) {
		in->process->collective_failed = true;
		endings_take(in);
		return;
	}
	note_exchange(history, in->event);
	if (in->event->type->kind == KIND_CALL) {
		take_enqueue(in);
		history->calls = history->calls * 31 +
				 (uint32_t)event_int(in->event, FIELD_BYTES, 0) * 3 +
				 event_is(in->event, CLASS_SEND) + event_is(in->event, CLASS_P2P);
		history->awaits_sync = true;
		history->current.exchanges += event_is(in->event, CLASS_P2P);
		if (in->model->has_gpu_work && event_is(in->event, CLASS_P2P))
			gpu_note_exchange(in);
		return;
	}
	note_progress(in);
	/* gloo's caller is woken only after the range has ended, and so its sleep arrives later. */
	mark(in, MARK_COLLECTIVE);
	in->thread->collective_end = event_end(in->event);
	if (history->has_sched) {
		history->awaits_wake = true;
		history->sources |= sources_showing(CLASS_SCHED);
	} else {
		history_close(in->model, in->thread, NULL, event_end(in->event));
	}
}

/* A function that only jumps to another seems to return at once, and shows nothing. */
void take_peer_wait(const struct intake *in)
{
	in->history->has_sent |= event_int(in->event, FIELD_P2P, 0) != 0;
	if (!in->thread->drives && !in->thread->is_main)
		return;
	note_progress(in);
	in->history->current.exchanges += event_int(in->event, FIELD_P2P, 0) != 0;
	in->history->sources |= in->event->type->source_bit;
	if (in->event->dur < 2 * SHORTEST_MARK)
		return;
	note_exchange(in->history, in->event);
	mark_between(in, TIME_WAIT, in->event->ts, end_of_wait(in), "");
	if (!event_int(in->event, FIELD_P2P, 0))
		history_close(in->model, in->thread, NULL, event_end(in->event));
}
