/* Keeps the first of each kind of failure that a process meets, and how it ends. */
#include "analysis/label.h"
#include "base/text.h"
#include "job/model.h"

/* The runtime and the driver share these numbers. */
#define CUDA_OUT_OF_MEMORY 2
#define CUDA_FIRST_FATAL 700

/* Results that working programs get. */
static const struct {
	const char *source;
	int64_t result;
} routine[] = {
	{ "cuda", 4 },	 /* the runtime is unloading */
	{ "cuda", 600 }, /* not ready */
	{ "cuda", 704 }, /* peer access is already enabled */
	{ "cuda", 705 }, /* or not enabled */
	{ "cuda", 708 }, /* the primary context is already active */
	{ "cuda", 712 }, /* the memory is already registered */
	{ "cuda", 713 }, /* or not registered */
	{ "nccl", 7 },	 /* in progress */
};

static bool is_routine(const struct event *event, int64_t result)
{
	for (size_t i = 0; i < ARRAY_SIZE(routine); i++) {
		if (routine[i].result == result &&
		    text_starts_with(event->type->source, routine[i].source))
			return true;
	}
	return false;
}

static void keep_first(struct event **place, const struct event *event)
{
	if (!*place)
		*place = event_clone(event);
}

void failures_take_call(struct job_process *process, const struct event *event,
			const struct meaning *meaning)
{
	struct failed_allocations *allocations = &process->allocations;
	int64_t result = integer_at(event, meaning->ret, 0);

	if (!result && meaning->role == ROLE_ALLOC && allocations->pending) {
		allocations->retried++;
		keep_event(&allocations->pending, NULL);
	}
	if (!result || is_routine(event, result))
		return;
	if (meaning->role == ROLE_ALLOC && result == CUDA_OUT_OF_MEMORY) {
		allocations->count++;
		allocations->last = event->ts;
		keep_first(&allocations->first, event);
		keep_first(&allocations->pending, event);
	} else if (meaning->role == ROLE_CALL && result / 100 != CUDA_FIRST_FATAL / 100) {
		/* Libraries find out what a machine has by asking for it. */
		keep_first(&process->probe_failure, event);
	} else {
		process->failure_count++;
		process->collective_failed |=
			!process->failure && text_starts_with(event->type->source, "nccl");
		keep_first(&process->failure, event);
	}
}

/* Work is flushed after an error, and also when a healthy queue pair is torn down. */
void failures_take_verbs(struct job_process *process, const struct event *event)
{
	const char *status = event_label(event, FIELD_STATUS);

	if (event_int(event, FIELD_FATAL, 0) ||
	    (*status && strcmp(status, "SUCCESS") != 0 && strcmp(status, "WR_FLUSH_ERR") != 0))
		keep_first(&process->verbs_failure, event);
}

void failures_take_life(struct job_process *process, const struct event *event)
{
	const char *name = event->type->name;

	if (strcmp(name, "attach") == 0) {
		process->attached = true;
	} else if (strcmp(name, "library") == 0) {
		process->has_library |=
			!text_starts_with(event_label(event, FIELD_SOURCE), "python");
	} else if (strcmp(name, "signal") == 0) {
		/* A handler that raises its signal again, or aborts, is not the start of it. */
		if (!process->signal || process->signal->ts < process->last_progress ||
		    event_int(event, FIELD_SENDER_PID, -1) != process->pid)
			keep_event(&process->signal, event);
	} else if (strcmp(name, "oom_kill") == 0) {
		keep_first(&process->oom, event);
	} else if (strcmp(name, "exit") == 0) {
		keep_first(&process->exit, event);
		process_ended(process, event->ts);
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
