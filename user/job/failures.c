#include "job/failures.h"

#include "job/model.h"

#define SURVIVED_STEPS 2
#define ASKS_AGAIN NS_PER_S

static void keep_first(struct event **place, const struct event *event)
{
	if (!*place)
		*place = event_clone(event);
}

static enum result_class result_of(const struct event *call)
{
	int64_t number = event_int(call, FIELD_RET, 0);

	return number ? result_class_of(call->type, number) : RESULT_SUCCESS;
}

static bool replaces_failure(const struct job_process *process, const struct event *event)
{
	const struct event *kept = process->failure;
	enum result_class result = result_of(event), before = result_of(kept);

	if (result >= RESULT_FAULT && result > before)
		return true;
	/* The call that the program made says more than the one inside it. */
	if (kept->flags & EVENT_NESTED)
		return result == before && !(event->flags & EVENT_NESTED) && event->ts <= kept->ts;
	/* It has trained on, and this is something else. */
	return before < RESULT_STICKY &&
	       (int64_t)process->history.closed >= process->triage.steps_before + SURVIVED_STEPS &&
	       event_int(event, FIELD_RET, 0) != event_int(kept, FIELD_RET, 0);
}

static void take_failure(struct job_process *process, const struct event *event)
{
	if (process->failure && !replaces_failure(process, event)) {
		process->failure_count += !(event->flags & EVENT_NESTED);
		return;
	}
	process->collective_failed =
		event_is(event, CLASS_NCCL) || (process->collective_failed && !process->failure);
	process->failure_count = 1;
	process->triage.steps_before = (int64_t)process->history.closed;
	keep_event(&process->failure, event);
}

static void take_consequence(struct job_process *process, const struct event *event)
{
	process->collective_failed |= !process->failure;
	keep_first(&process->triage.consequence, event);
}

/* An abort ends the calls that other threads are in, so their errors can arrive before it does. */
static void take_abort(struct job_process *process, const struct event *event)
{
	process->triage.has_aborted = true;
	if (process->failure && event_is(process->failure, CLASS_NCCL) &&
	    event_end(process->failure) >= event->ts) {
		keep_first(&process->triage.consequence, process->failure);
		keep_event(&process->failure, NULL);
		process->failure_count = 0;
	}
}

/* The allocator's report that it gives up belongs to the failed calls just before it, if any. */
static void take_failed_allocation(struct failed_allocations *allocations,
				   const struct event *event)
{
	bool gives_up = event_is(event, CLASS_OUT_OF_MEMORY);

	if (allocations->pending && allocations->given_up &&
	    allocations->given_up->ts >= allocations->pending->ts)
		keep_event(&allocations->pending, NULL);
	allocations->count += !gives_up || !allocations->pending;
	allocations->last = event->ts;
	keep_first(&allocations->first, event);
	keep_first(&allocations->pending, event);
	if (gives_up)
		keep_event(&allocations->given_up, event);
}

static void take_success(struct job_process *process, const struct event *event)
{
	struct failure_triage *triage = &process->triage;

	if (process->allocations.pending && event_is(event, CLASS_ALLOC)) {
		process->allocations.retried++;
		keep_event(&process->allocations.pending, NULL);
	}
	if (triage->refusal &&
	    (event_is(event, CLASS_ENQUEUE | CLASS_COLLECTIVE) ||
	     strcmp(event->type->category, triage->refusal->type->category) == 0))
		keep_event(&triage->refusal, NULL);
	if (event_is(event, CLASS_COMM_ABORT))
		take_abort(process, event);
	else if (event_is(event, CLASS_COMM) && !event_is(event, CLASS_COMM_END))
		triage->has_aborted = false;
}

void failures_take_call(struct job_process *process, const struct event *event)
{
	const uint64_t work =
		CLASS_ENQUEUE | CLASS_COPY | CLASS_SYNC | CLASS_ALLOC | CLASS_FREE | CLASS_NCCL;
	enum result_class result = result_of(event);

	if (event_is(event, CLASS_OUT_OF_MEMORY)) {
		if (event_says(event, FIELD_DEVICE_TYPE, DEVICE_TYPE_CUDA))
			take_failed_allocation(&process->allocations, event);
	} else if (result == RESULT_SUCCESS) {
		take_success(process, event);
	} else if (result == RESULT_HARMLESS) {
		return;
	} else if (result == RESULT_REFUSED) {
		keep_event(&process->triage.refusal, event);
	} else if (result == RESULT_NO_MEMORY && event_is(event, CLASS_ALLOC)) {
		take_failed_allocation(&process->allocations, event);
	} else if (result == RESULT_REMOTE ||
		   (event_is(event, CLASS_NCCL) && process->triage.has_aborted)) {
		take_consequence(process, event);
	} else if (result >= RESULT_FAULT || event_is(event, work)) {
		take_failure(process, event);
	} else if (!process->probe_failure || event->ts - process->probe_failure->ts > ASKS_AGAIN) {
		/* Libraries find out what a machine has by asking for it. */
		keep_event(&process->probe_failure, event);
	}
}

/* Libraries handle the milder errors of such calls, or pass them on as their own. */
void failures_take_minor_call(struct job_process *process, const struct event *event)
{
	if (!(event->flags & EVENT_OPEN) && result_of(event) >= RESULT_STICKY)
		take_failure(process, event);
}

/* Work is flushed after an error, and also when a healthy queue pair is torn down. */
void failures_take_verbs(struct job_process *process, const struct event *event)
{
	if (!event_is(event, CLASS_VERBS_STATUS) || (event->flags & EVENT_OPEN))
		return;
	if (event_int(event, FIELD_FATAL, 0) || (*event_label(event, FIELD_STATUS) &&
						 !event_says(event, FIELD_STATUS, STATUS_SUCCESS) &&
						 !event_says(event, FIELD_STATUS, STATUS_FLUSHED)))
		keep_first(&process->verbs_failure, event);
}

void failures_take_life(struct job_process *process, const struct event *event)
{
	switch (event->type->id) {
	case TYPE_ATTACH:
		process->attached = true;
		process->history.warm_from = process->history.closed + 1;
		break;
	case TYPE_LIBRARY:
		process->has_library |=
			(sources_called(event_label(event, FIELD_SOURCE)) &
			 sources_showing(CLASS_SYNC | CLASS_COLLECTIVE | CLASS_STEP)) != 0;
		break;
	case TYPE_SIGNAL:
		/* A handler that raises its signal again, or aborts, is not the start of it. */
		if (!process->signal || process->signal->ts < process->last_progress ||
		    event_int(event, FIELD_SENDER_PID, -1) != process->pid)
			keep_event(&process->signal, event);
		break;
	case TYPE_OOM_KILL:
		keep_first(&process->oom, event);
		break;
	case TYPE_EXIT:
		keep_first(&process->exit, event);
		process_ended(process, event->ts);
		break;
	default:
		break;
	}
}

bool process_died(const struct job_process *process)
{
	return process->exit && (event_int(process->exit, FIELD_SIGNAL, 0) ||
				 event_int(process->exit, FIELD_EXIT_CODE, 0));
}

void failures_forget(struct job_process *process, int64_t before)
{
	struct event **places[] = { &process->signal,
				    &process->failure,
				    &process->probe_failure,
				    &process->verbs_failure,
				    &process->allocations.pending,
				    &process->allocations.given_up,
				    &process->triage.refusal,
				    &process->triage.consequence };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (*places[i] && ((*places[i])->ts < before || before == INT64_MAX))
			keep_event(places[i], NULL);
	}
	if (!process->failure)
		process->failure_count = 0;
	if (!process->allocations.pending &&
	    (process->allocations.last < before || before == INT64_MAX)) {
		free(process->allocations.first);
		process->allocations = (struct failed_allocations){ 0 };
	}
}
