/* Which process of a job was the first to die, and how the others followed. */
#include "analysis/diagnosis/deaths.h"

#include <inttypes.h>

#include "job/call_site.h"
#include "job/thread_waits.h"

#define SHORTEST_TIME_OUT (2 * NS_PER_S)
#define ENDS_SHOWN 8

bool is_ancestor(const struct job_process *process, int64_t pid)
{
	for (int depth = 0; process && depth < 16; depth++) {
		if (process->ppid == pid)
			return true;
		process = host_process(process->host, process->ppid);
	}
	return false;
}

/* Dumping core can take minutes, and the capture may end first. */
static bool is_dying(const struct job_process *process)
{
	return !process->ended && process->progress_count && process->signal &&
	       process->signal->ts > process->last_progress &&
	       is_among(FAULT_SIGNALS, event_int(process->signal, FIELD_SIGNAL, 0));
}

static bool mentions(const struct event *exception, const char *const *phrases)
{
	for (; exception && *phrases; phrases++) {
		if (strstr(event_label(exception, FIELD_TYPE), *phrases) ||
		    strstr(event_label(exception, FIELD_MESSAGE), *phrases))
			return true;
	}
	return false;
}

bool has_lost_peer(const struct event *exception)
{
	return mentions(exception,
			(const char *const[]){ "closed by peer", "reset by peer",
					       "remote process exited", "DistNetworkError",
					       "BrokenPipeError", NULL });
}

/* `end` is its exit, or the signal or the exception that it is dying of. */
static struct death death_of(const struct job_process *process, const struct event *end)
{
	struct death death = { process, end, ending_exception(process),
			       event_int(end, FIELD_SIGNAL, 0) };
	const struct event *signal = process->signal, *first = process->endings.first_signal;
	int64_t number = signal ? event_int(signal, FIELD_SIGNAL, 0) : 0;

	/* A handler may turn a signal into an exception or an exit status. */
	if (signal && (death.signal ? number == death.signal
				    : is_among(FAULT_SIGNALS | REQUEST_SIGNALS, number) &&
					      process->end - signal->ts < CONSEQUENCE_DELAY)) {
		death.event = signal;
		death.signal = number;
	}
	/* A launcher ends a rank that is already on its way out. */
	if (death.exception && death.signal &&
	    !event_says(death.exception, FIELD_ROLE, "terminate")) {
		if (death.exception->ts < MIN(death.event->ts, first ? first->ts : INT64_MAX) &&
		    !event_says(death.exception, FIELD_ROLE, "caught"))
			death.signal = 0, death.event = death.exception;
		else
			death.exception = NULL;
	}
	death.time = death.order = death.exception ? death.exception->ts : death.event->ts;
	if (process->collective_failed || has_lost_peer(death.exception) ||
	    is_ancestor(process, event_int(death.event, FIELD_SENDER_PID, -1)))
		death.order += CONSEQUENCE_DELAY;
	return death;
}

/* Jobs run helpers that fail, and end their own workers, as a matter of course. */
static bool matters(const struct death *death)
{
	const struct job_process *process = death->process;
	int64_t sender = event_int(death->event, FIELD_SENDER_PID, -1);

	if (process->oom || is_among(FAULT_SIGNALS, death->signal))
		return true;
	return process->leader == process ||
	       (death->signal == SIGNAL_KILL && !is_ancestor(process, sender));
}

/* As an interactive interpreter does, or one in which a callback has failed. */
static bool runs_on(const struct job_process *process, const struct event *exception)
{
	const struct event *sample = process->standstill.sample;
	const struct thread_dump *main = standstill_main(&process->standstill);

	return event_says(exception, FIELD_TYPE, "KeyboardInterrupt") ||
	       (main && main->event->ts > exception->ts &&
		wait_kind_of(main->event) == WAIT_TERMINAL) ||
	       (sample && sample->ts > exception->ts + NS_PER_S && runs_users_code(sample));
}

/* A time-out of anything else is that rank's own failure. */
static bool waits_for_others(const struct stack *stack)
{
	for (uint32_t i = 0; stack && i < stack->frame_count; i++) {
		if (strstr(stack->frames[i].file, "/torch/distributed/") ||
		    strstr(stack->frames[i].file, "/torch/utils/data/"))
			return i == 0 || !site_is_users(stack->frames);
	}
	return false;
}

/* One whose main thread has ended by an exception may be kept alive by another. */
static const struct event *end_of(const struct job_process *process)
{
	const struct event *exception = ending_exception(process);

	if (process_died(process))
		return process->exit;
	if (is_dying(process))
		return process->signal;
	return !process->ended && exception && !runs_on(process, exception) ? exception : NULL;
}

struct death first_death(const struct diagnosis_context *context)
{
	struct death first = { 0 };

	vec_for_each(process, &context->job->processes) {
		const struct event *end = end_of(*process);
		struct death death = end ? death_of(*process, end) : (struct death){ 0 };

		if (end && (!first.process || death.order < first.order) && matters(&death))
			first = death;
	}
	return first;
}

const struct job_process *find_time_out(const struct diagnosis_context *context, int64_t *waited)
{
	struct death first = { 0 };
	const struct event *collective;

	/* By the clock alone, since the rank that times out looks like one that has lost a peer. */
	vec_for_each(process, &context->job->processes) {
		const struct event *end = end_of(*process);
		struct death death = end ? death_of(*process, end) : (struct death){ 0 };

		collective = (*process)->endings.failed_collective;
		if (end && collective &&
		    collective->ts >= (*process)->last_progress - CONSEQUENCE_DELAY)
			death.time = MIN(death.time, event_end(collective));
		if (end && (!first.process || death.time < first.time) && matters(&death))
			first = death;
	}
	if (!first.process || !first.exception || first.process->leader != first.process ||
	    !first.process->standstill.over_at)
		return NULL;
	collective = first.process->endings.failed_collective;
	*waited = collective
			  ? collective->dur
			  : first.time - MAX(first.process->last_progress,
					     first.process->standstill.worked_until[WORKER_MAIN]);
	if (*waited < SHORTEST_TIME_OUT ||
	    !(collective || waits_for_others(first.exception->stack)))
		return NULL;
	return mentions(first.exception,
			(const char *const[]){ "timed out", "Timed out", "timeout", "Timeout",
					       "DistStoreError", NULL }) ||
			       (collective && !event_has(first.exception, FIELD_MESSAGE))
		       ? first.process
		       : NULL;
}

const char *say_exit(struct report *report, const struct job_process *process)
{
	struct death death = death_of(process, process->exit);

	if (death.signal)
		return say(report, "got %s%s", say_signal(report, death.signal),
			   is_ancestor(process, event_int(death.event, FIELD_SENDER_PID, -1))
				   ? " from the launcher"
				   : "");
	if (death.exception && has_lost_peer(death.exception))
		return say(report, "lost its peer, and raised %s",
			   event_label(death.exception, FIELD_TYPE));
	if (death.exception)
		return say(report, "raised %s",
			   say_exceptions(report, &process->endings.exception));
	return say(report, "exited with status %" PRId64,
		   event_int(death.event, FIELD_EXIT_CODE, 0));
}

void add_consequences(const struct diagnosis_context *context, struct finding *finding,
		      const struct job_process *first)
{
	struct report *report = context->report;
	struct map ends = { 0 };
	size_t shown = 0;
	span_set *ranks;

	vec_for_each(rank, &context->ranks) {
		if (rank->process != first && process_died(rank->process))
			ranks_add(map_obtain_text(&ends, say_exit(report, rank->process),
						  sizeof(*ranks), NULL),
				  rank->process);
	}
	map_for_each(ranks, &ends) {
		if (shown++ < ENDS_SHOWN)
			fact_item(report, finding, "consequences",
				  say(report, "%s %s", say_ranks(report, ranks),
				      (const char *)map_key(ranks)));
		vec_free(ranks);
	}
	map_clear(&ends);
}
