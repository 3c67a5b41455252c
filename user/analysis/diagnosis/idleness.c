/* A process that makes no progress may be at other work, or may have nothing to do. Neither is a
 * hang. */
#include "analysis/diagnosis/context.h"
#include "job/call_site.h"
#include "job/thread_waits.h"

#define GENERATIONS 8

static bool descends_from(const struct job_process *process, const struct job_process *ancestor)
{
	for (int i = 0; process && i < GENERATIONS; i++) {
		if (process->host == ancestor->host && process->ppid == ancestor->pid)
			return true;
		process = host_process(process->host, process->ppid);
	}
	return false;
}

/* Rather than for a lock of Python's: the threads of NCCL spin whether or not anything moves. */
static bool waits_in_library(const struct event *dump)
{
	for (uint32_t i = 0;
	     dump->stack && i < dump->stack->frame_count && !dump->stack->frames[i].python; i++) {
		const char *file = path_basename(dump->stack->frames[i].file);

		if (!text_starts_with(file, "libc.") && !text_starts_with(file, "libpthread") &&
		    !text_starts_with(file, "libpython") && !text_starts_with(file, "python"))
			return true;
	}
	return false;
}

static int64_t helped_until(const struct job_process *helper, int64_t until)
{
	const int64_t *worked = helper->standstill.worked_until;
	int64_t latest = MAX(worked[WORKER_MAIN], worked[WORKER_PYTHON]);

	if (helper->progress_count)
		latest = MAX(latest, helper->last_progress);
	if (helper->samples.period)
		return latest;
	vec_for_each(activity, &helper->open) {
		if (activity->event->type->id == TYPE_RUNNING)
			return until;
	}
	return MAX(latest, worked[WORKER_NATIVE]);
}

int64_t worked_until(const struct job_process *process, int64_t until)
{
	const struct standstill *standstill = &process->standstill;
	const struct thread_dump *main = standstill_main(standstill);
	enum wait_kind kind = main ? wait_kind_of(main->event) : WAIT_OTHER;
	int64_t latest = standstill->worked_until[WORKER_MAIN];
	struct job_process **other;

	if (!main || kind == WAIT_STOPPED || kind == WAIT_FILE || kind == WAIT_FILE_LOCK ||
	    kind == WAIT_TERMINAL)
		return MIN(latest, until);
	/* Without samples, what runs may be working. */
	if (!process->samples.period && kind == WAIT_RUNNING &&
	    stack_has_python(main->event->stack))
		return until;
	if (kind != WAIT_RUNNING && (kind != WAIT_PEER || event_has(main->event, FIELD_HOLDER_PID)))
		latest = MAX(latest, standstill->worked_until[WORKER_PYTHON]);
	if (kind == WAIT_LOCK && stack_has_python(main->event->stack) &&
	    waits_in_library(main->event))
		latest = MAX(latest, standstill->worked_until[WORKER_NATIVE]);
	map_for_each(other, &process->host->by_pid) {
		if ((*other)->pid == event_int(main->event, FIELD_HOLDER_PID, -1) ||
		    (kind != WAIT_PEER && descends_from(*other, process)))
			latest = MAX(latest, *other == process || ((*other)->leader == *other &&
								   (*other)->job == process->job)
						     ? 0
						     : helped_until(*other, until));
	}
	return MIN(latest, until);
}

static bool has_listening_thread(const struct job_process *process)
{
	vec_for_each(thread, &process->standstill.threads) {
		if ((!process->ended || process->signal || process_died(process)) &&
		    wait_kind_of(thread->event) == WAIT_LISTENER &&
		    (thread->is_main || stack_has_python(thread->event->stack)))
			return true;
	}
	return false;
}

/* Any of these ends when a request comes. A client's socket is one that was accepted. */
static bool waits_for_input(const struct job_process *process, const struct event *dump)
{
	enum wait_kind kind = wait_kind_of(dump);
	const struct python_wait *wait = python_wait_of(dump);

	if (wait && wait->is_loaders)
		return false;
	if (kind == WAIT_PEER)
		return event_has(dump, FIELD_LISTENING) && !process->history.meets_others &&
		       process->given_rank < 0;
	return kind != WAIT_STOPPED && kind != WAIT_FILE && kind != WAIT_FILE_LOCK &&
	       !event_int(dump, FIELD_UNINTERRUPTIBLE, 0);
}

/* The requests may come through another thread, or through the process that started this one. */
bool serves(const struct job_process *process)
{
	const struct thread_dump *main = standstill_main(&process->standstill);
	const struct job_process *above = process;

	if (!main || process->history.learns || !waits_for_input(process, main->event))
		return false;
	for (int i = 0; above && i < GENERATIONS && !above->is_launcher; i++) {
		if (has_listening_thread(above))
			return true;
		above = host_process(above->host, above->ppid);
	}
	return map_count(&process->requests) || (wait_kind_of(main->event) == WAIT_PEER);
}

/* A notebook or an actor that has trained, and is back in its framework's loop; or a server after
 * its training. */
bool has_returned(const struct event *dump)
{
	enum wait_kind kind = wait_kind_of(dump);
	const struct python_wait *wait = python_wait_of(dump);

	if (wait)
		return wait->is_servers;
	return !runs_users_code(dump) &&
	       (kind == WAIT_LISTENER || kind == WAIT_EVENTS || kind == WAIT_TERMINAL);
}

/* As a script that has started a server, or an interpreter for someone to type into. */
static bool waits_for_idle_children(const struct job_process *process, const struct event *dump,
				    int depth)
{
	const struct python_wait *wait = python_wait_of(dump);
	struct job_process **each;
	bool any = false;

	if (depth == GENERATIONS || process->history.learns ||
	    (wait ? wait->ended_by != BY_CHILDREN : wait_kind_of(dump) != WAIT_CHILD))
		return false;
	map_for_each(each, &process->host->by_pid) {
		const struct job_process *child = *each;
		const struct thread_dump *main = standstill_main(&child->standstill);

		if (child->ppid != process->pid || child == process || !main ||
		    main->event->ts < dump->ts)
			continue;
		if (!serves(child) && !waits_for_idle_children(child, main->event, depth + 1) &&
		    !(has_returned(main->event) &&
		      (child->has_library || stack_has_python(main->event->stack))))
			return false;
		any = true;
	}
	return any;
}

bool is_idle(const struct job_process *process)
{
	const struct event *dump = standstill_main(&process->standstill)->event;
	enum wait_kind kind = wait_kind_of(dump);

	if (serves(process) || has_returned(dump) || waits_for_idle_children(process, dump, 0))
		return true;
	if (process->history.learns || !waits_for_input(process, dump))
		return false;
	/* It has not been seen to train. So it is stuck only if it is Python that has yet to begin,
	 * or that has peers. */
	if (!stack_has_python(dump->stack) ||
	    (process->progress_count && !process->history.meets_others))
		return true;
	if (kind == WAIT_PIPE && !event_has(dump, FIELD_HOLDER_PID) &&
	    syscall_classes(event_label(dump, FIELD_SYSCALL)) & CLASS_READ)
		return process->given_rank < 0;
	return !process->has_library && !process->standstill.tried.event &&
	       (kind == WAIT_SLEEP || kind == WAIT_EVENTS || kind == WAIT_TERMINAL);
}
