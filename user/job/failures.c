#include "job/failures.h"

#include "job/model.h"

static void keep_first(struct event **place, const struct event *event)
{
	if (!*place)
		*place = event_clone(event);
}

void failures_take_call(struct job_process *process, const struct event *event)
{
	const uint64_t work =
		CLASS_ENQUEUE | CLASS_COPY | CLASS_SYNC | CLASS_ALLOC | CLASS_FREE | CLASS_NCCL;
	struct failed_allocations *allocations = &process->allocations;
	int64_t number = event_int(event, FIELD_RET, 0);
	enum result_class result = number ? result_class_of(event->type, number) : RESULT_SUCCESS;

	if (result == RESULT_SUCCESS && event_is(event, CLASS_ALLOC) && allocations->pending) {
		allocations->retried++;
		keep_event(&allocations->pending, NULL);
	}
	if (result <= RESULT_HARMLESS)
		return;
	if (result == RESULT_NO_MEMORY && event_is(event, CLASS_ALLOC)) {
		allocations->count++;
		allocations->last = event->ts;
		keep_first(&allocations->first, event);
		keep_first(&allocations->pending, event);
	} else if (result < RESULT_FAULT && !event_is(event, work)) {
		/* Libraries find out what a machine has by asking for it. */
		keep_first(&process->probe_failure, event);
	} else {
		process->failure_count++;
		process->collective_failed |= !process->failure && event_is(event, CLASS_NCCL);
		keep_first(&process->failure, event);
	}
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
	struct event **places[] = { &process->signal, &process->failure, &process->probe_failure,
				    &process->verbs_failure, &process->allocations.pending };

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
