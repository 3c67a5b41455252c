/* A chain of waits in words. */
#include <inttypes.h>

#include "analysis/diagnosis/deaths.h"
#include "analysis/diagnosis/wait_chain.h"
#include "job/call_site.h"
#include "job/waits.h"

#define SPUN_LATELY (3 * NS_PER_S)

/* For the kind of wait that a chain ends in. */
static const struct {
	const char *advice;
	enum action action;
} remedies[WAIT_OTHER + 1] = {
	[WAIT_RUNNING] = { "Look at what this loop waits for, and give it a limit.",
			   ACTION_FIX_CODE },
	[WAIT_STOPPED] = { "Send it SIGCONT, and find out who stopped it: Ctrl-Z, a debugger, or a read from the terminal in the background.",
			   ACTION_CHECK_HOST },
	[WAIT_SLEEP] = { "Look at who was to bring about what this waits for, and give the loop a limit.",
			 ACTION_FIX_CODE },
	[WAIT_LOCK] = { "Look at who was to release, set or fill it, and give the wait a time-out.",
			ACTION_FIX_CODE },
	[WAIT_CHILD] = { "Look at why that process does not end.", ACTION_FIX_CODE },
	[WAIT_FILE_LOCK] = { "End the process that holds the lock, or give each job and rank a file of its own.",
			     ACTION_FIX_CONFIG },
	[WAIT_FILE] = { "Check that file system and its server. If the file is a named pipe, nobody has its other end open.",
			ACTION_CHECK_HOST },
	[WAIT_TERMINAL] = { "Remove the breakpoint() or input() there, or answer it.",
			    ACTION_FIX_CODE },
	[WAIT_PIPE] = { "Look at who was to serve the other end, and give the call a time-out.",
			ACTION_FIX_CODE },
	[WAIT_PEER] = { "Check the service at that address, and give the call a time-out.",
			ACTION_CHECK_NETWORK },
	[WAIT_LISTENER] = { "Look at who was to connect, and give the call a time-out.",
			    ACTION_FIX_CODE },
};

static const struct wait_link *last_link(const struct wait_chain *chain)
{
	return &chain->links[chain->count - 1];
}

static const struct stack *stack_of(const struct wait_chain *chain, const struct wait_link *link,
				    struct stack *own)
{
	const struct rank_state *rank = state_of(chain->context, link->process);
	const struct stack *stack = link->thread ? link->thread->event->stack : NULL;

	if (rank && (!stack || (link->thread->is_main && rank->waiting)))
		stack = rank->stack;
	*own = stack ? own_frames(stack) : (struct stack){ 0 };
	return own;
}

static const char *say_place(struct report *report, const struct wait_chain *chain,
			     const struct wait_link *link)
{
	struct stack own;

	return say_at(report, stack_has_python(stack_of(chain, link, &own)) || link == chain->links
				      ? say_short(report, say_site(report, &own))
				      : "");
}

static const char *say_subject(struct report *report, const struct wait_chain *chain,
			       const struct wait_link *link)
{
	const struct job_process *process = link->process;

	if (link->thread && !link->thread->is_main)
		return say(report, "thread %d of %s", link->thread->tid,
			   process->leader == process ? say_who(report, process)
						      : say(report, "pid %d", process->pid));
	if (link > chain->links && process->ppid == link[-1].process->pid &&
	    process->leader != process)
		return say(report, "its %s %s (pid %d)",
			   process->samples.period || (link->thread &&
						       stack_has_python(link->thread->event->stack))
				   ? "worker"
				   : "child",
			   process->comm, process->pid);
	return process->leader == process || process->is_worker
		       ? say_who(report, process)
		       : say(report, "%s (pid %d)", process->comm, process->pid);
}

static const char *say_holder(struct report *report, const struct event *event,
			      const struct job_process *waiter, const char *format_start)
{
	int64_t pid = event_int(event, FIELD_HOLDER_PID, -1);
	const struct job_process *holder = host_process(waiter->host, pid);

	if (pid < 0)
		return "";
	return say(report, "%s%s", format_start,
		   holder == waiter ? "this same process"
		   : holder && holder->leader == holder
			   ? say_who(report, holder)
			   : say(report, "%s (pid %" PRId64 ")",
				 event_label(event, FIELD_HOLDER_COMM), pid));
}

static const struct event *tried_by(const struct wait_link *link)
{
	return link->thread->is_main ? standstill_polled(&link->process->standstill) : NULL;
}

static const char *say_polling(struct report *report, const struct wait_link *link,
			       const char *otherwise)
{
	const struct event *tried = tried_by(link);

	if (!tried)
		return otherwise;
	if (event_is(tried, CLASS_CONNECT))
		return say(report, "keeps trying to connect to %s", event_label(tried, FIELD_PEER));
	if (event_is(tried, CLASS_LOCK))
		return say(report, "keeps trying to lock %s%s", event_label(tried, FIELD_PATH),
			   say_holder(report, tried, link->process, ", which is held by "));
	if (event_int(tried, FIELD_RET, 0) >= 0)
		return say(report, "keeps looking at %s, which exists",
			   event_label(tried, FIELD_PATH));
	return say(report, "keeps trying %s (%s)", event_label(tried, FIELD_PATH),
		   event_label(tried, FIELD_RET));
}

static const char *say_running(struct report *report, const struct wait_chain *chain,
			       const struct wait_link *link)
{
	const struct standstill *standstill = &link->process->standstill;
	enum worker worker = link->thread->is_main ? WORKER_MAIN : WORKER_PYTHON;
	int64_t lately = chain->rank->until - SPUN_LATELY;

	if (link > chain->links && wait_kind_of(link[-1].thread->event) == WAIT_GIL)
		return "holds the GIL";
	if (standstill->yielded_until && standstill->yielded_until >= lately)
		return "polls with sched_yield";
	if (standstill->spun_until[worker] && standstill->spun_until[worker] >= lately)
		return say_polling(report, link, "spins");
	/* Samples would have shown more than a moment's running. */
	if (link->process->samples.period && stack_has_python(link->thread->event->stack) &&
	    standstill->worked_until[worker] < lately)
		return say_polling(report, link, "polls, and mostly sleeps");
	return say_polling(report, link, "runs");
}

static const char *say_pipe(struct report *report, const struct wait_link *link)
{
	const struct event *dump = link->thread->event;
	const char *what =
		text_starts_with(event_label(dump, FIELD_PATH), "pipe") ? "pipe" : "socket";

	return say(report,
		   syscall_classes(event_label(dump, FIELD_SYSCALL)) & CLASS_WRITE
			   ? "waits to write to a full %s%s"
			   : "waits to read from a %s%s",
		   what, say_holder(report, dump, link->process, ", whose other end is in "));
}

static const char *say_wait(struct report *report, const struct wait_chain *chain,
			    const struct wait_link *link)
{
	const struct rank_state *rank = state_of(chain->context, link->process);
	const struct event *dump = link->thread ? link->thread->event : NULL;
	const struct python_wait *wait = dump ? python_wait_of(dump) : NULL;
	enum wait_kind kind = dump ? wait_kind_of(dump) : WAIT_OTHER;

	if (rank &&
	    (!dump || (link->thread->is_main &&
		       (rank->waiting || (rank->in && rank->in->event->type->kind == KIND_CALL)))))
		return say(report, "%s %s", rank->waiting ? "waits" : "is", rank->doing);
	if (!dump)
		return "was not seen";
	if (wait && kind != WAIT_GIL && kind != WAIT_STOPPED && kind != WAIT_FILE)
		return say(report, "waits for %s", wait->what);
	switch (kind) {
	case WAIT_RUNNING:
		return say_running(report, chain, link);
	case WAIT_STOPPED:
		return "is stopped by a signal";
	case WAIT_GIL:
		return "waits for the GIL";
	case WAIT_SLEEP:
		return say_polling(report, link, "sleeps");
	case WAIT_LOCK:
		return event_int(dump, FIELD_SHARED, 0) && !event_has(dump, FIELD_HOLDER_TID)
			       ? "waits for a lock that processes share"
			       : "waits for a lock";
	case WAIT_CHILD:
		return "waits for a child to end";
	case WAIT_FILE_LOCK:
		return say(report, "waits for a lock on %s%s", event_label(dump, FIELD_PATH),
			   say_holder(report, dump, link->process, ", which is held by "));
	case WAIT_FILE:
		return say(report, "waits in %s of %s%s%s", event_label(dump, FIELD_SYSCALL),
			   event_label(dump, FIELD_PATH), say_mount(report, dump),
			   say_holder(report, dump, link->process, ", whose other end is in "));
	case WAIT_TERMINAL:
		return "waits for its terminal";
	case WAIT_PIPE:
		return say_pipe(report, link);
	case WAIT_PEER:
		return say(report, "waits on a socket for %s%s", event_label(dump, FIELD_PEER),
			   say_holder(report, dump, link->process, ", which is "));
	case WAIT_LISTENER:
		return say(report, "waits for a connection to %s", event_label(dump, FIELD_LOCAL));
	default:
		return event_has(dump, FIELD_SYSCALL)
			       ? say(report, "waits in %s", event_label(dump, FIELD_SYSCALL))
			       : "waits for a page of memory";
	}
}

const char *chain_group_line(struct report *report, struct chain_group *group, size_t index)
{
	const struct wait_chain *chain = &group->chain;
	const struct wait_link *link = &chain->links[index];
	const char *subject = say_subject(report, chain, link);

	if (!index && group->count > 1)
		subject = group->ranks.count
				  ? say_ranks(report, &group->ranks)
				  : say(report, "%s and %zu more", subject, group->count - 1);
	return say(report, "%s%s: %s", subject, say_place(report, chain, link),
		   say_wait(report, chain, link));
}

const char *wait_chain_place(struct report *report, const struct wait_chain *chain)
{
	const char *place = "";

	for (const struct wait_link *link = chain->links; link <= last_link(chain); link++)
		place = say(report, "%s %s %s", place, say_place(report, chain, link),
			    say_wait(report, chain, link));
	if (process_is_in_rendezvous(chain->rank->process))
		return say(report, "%s %s", place, say_meeting_state(report, chain->rank->process));
	return place;
}

static bool ends_in_bare_lock(const struct wait_chain *chain)
{
	const struct thread_dump *thread = last_link(chain)->thread;
	const struct python_wait *wait = thread ? python_wait_of(thread->event) : NULL;

	return thread && !chain->dead && !chain->is_circle &&
	       wait_kind_of(thread->event) == WAIT_LOCK &&
	       (!wait || wait->ended_by == BY_THREADS) &&
	       !event_int(thread->event, FIELD_TIMED, 0) &&
	       !event_int(thread->event, FIELD_SHARED, 0);
}

static bool was_held_at_fork(const struct wait_chain *chain)
{
	return ends_in_bare_lock(chain) && last_link(chain)->thread->is_main &&
	       was_forked(last_link(chain)->thread->event);
}

/* No other thread runs Python, and it has no child. */
static bool is_left_alone(const struct wait_chain *chain)
{
	const struct wait_link *last = last_link(chain);
	struct job_process **other;

	if (!last->thread || wait_kind_of(last->thread->event) != WAIT_LOCK ||
	    event_int(last->thread->event, FIELD_SHARED, 0) || !python_wait_of(last->thread->event))
		return false;
	vec_for_each(thread, &last->process->standstill.threads) {
		if (thread != last->thread && stack_has_python(thread->event->stack))
			return false;
	}
	map_for_each(other, &last->process->host->by_pid) {
		if ((*other)->ppid == last->process->pid &&
		    process_seen_until(*other) >= chain->rank->until - SPUN_LATELY)
			return false;
	}
	return true;
}

static bool holds_own_lock(const struct wait_chain *chain)
{
	const struct thread_dump *thread = last_link(chain)->thread;

	return thread && event_int(thread->event, FIELD_HOLDER_TID, -1) == thread->tid;
}

static const char *say_dead(struct report *report, const struct wait_chain *chain)
{
	bool is_thread = chain->exception == &chain->dead->endings.thread_exception;

	if (chain->exception)
		return say(report, " %s died of %s.",
			   is_thread ? "One of its threads"
				     : say(report, "Its worker (pid %d)", chain->dead->pid),
			   say_exceptions(report, chain->exception));
	return say(report, " Its worker (pid %d) %s.", chain->dead->pid,
		   say_exit(report, chain->dead));
}

const char *wait_chain_ending(struct report *report, const struct wait_chain *chain)
{
	if (chain->dead)
		return say_dead(report, chain);
	if (chain->is_circle)
		return holds_own_lock(chain) ? " It holds that lock itself."
					     : " These waits form a circle.";
	if (was_held_at_fork(chain) && stack_is_in_openmp(last_link(chain)->thread->event->stack))
		return " It was forked from a process that had started OpenMP's threads, and a fork does not copy those.";
	if (was_held_at_fork(chain))
		return " No other thread there can release it, so it was most likely held when the process was forked.";
	return is_left_alone(chain) ? " No other Python thread is left there to end that wait."
				    : "";
}

/* Than the rank's own call and stack do. */
static bool says_more(const struct wait_chain *chain)
{
	const struct thread_dump *thread = last_link(chain)->thread;

	return thread && (chain->count > 1 || wait_kind_of(thread->event) == WAIT_FILE_LOCK ||
			  stack_has_python(thread->event->stack));
}

const char *wait_chain_summary(struct report *report, const struct wait_chain *chain)
{
	const struct wait_link *last = last_link(chain);
	const char *subject = chain->count > 1 ? say_subject(report, chain, last) : "it",
		   *more = wait_chain_ending(report, chain);

	if (!says_more(chain))
		return "";
	if (chain->count == 1)
		return say(report, " It %s.%s", say_wait(report, chain, last), more);
	return say(report, " It %s, and in the end %s%s %s.%s",
		   say_wait(report, chain, chain->links), subject, say_place(report, chain, last),
		   say_wait(report, chain, last), more);
}

static void add_resource(struct report *report, struct finding *finding, const struct event *event)
{
	const char *path = event_label(event, FIELD_PATH);

	fact_text(report, finding, "file", strstr(path, ":[") ? "" : path);
	fact_text(report, finding, "mount", event_label(event, FIELD_MOUNT));
	fact_text(report, finding, "file_system", event_label(event, FIELD_FILE_SYSTEM));
	fact_text(report, finding, "peer", event_label(event, FIELD_PEER));
	fact_number(finding, "holder_pid", event_int(event, FIELD_HOLDER_PID, -1));
}

/* The last that names something outside the job's own threads. */
static const struct event *find_resource(const struct wait_chain *chain)
{
	for (const struct wait_link *link = last_link(chain); link >= chain->links; link--) {
		enum wait_kind kind = link->thread ? wait_kind_of(link->thread->event) : WAIT_OTHER;

		if (kind == WAIT_FILE || kind == WAIT_FILE_LOCK || kind == WAIT_PEER)
			return link->thread->event;
		if ((kind == WAIT_SLEEP || kind == WAIT_RUNNING) && tried_by(link))
			return tried_by(link);
	}
	return NULL;
}

void wait_chain_explain(struct report *report, struct finding *finding,
			const struct wait_chain *chain)
{
	const struct wait_link *last = last_link(chain), *shown = last;
	const bool is_telling = says_more(chain);
	const struct event *resource = find_resource(chain);
	enum wait_kind kind = last->thread ? wait_kind_of(last->thread->event) : WAIT_OTHER;
	struct stack own;

	/* In a circle with a rank that only waits, the line is that of the other side. */
	while (shown > chain->links &&
	       (!shown->thread || !runs_users_code(shown->thread->event) ||
		(chain->is_circle && chain->other_rank) ||
		!(is_within(shown->process, chain->rank) || chain->other_rank)))
		shown--;
	if (shown > chain->links ||
	    (chain->exception && exception_origin(chain->exception)->stack)) {
		fact_text(report, finding, "waits_at", finding->where);
		free((void *)finding->stack.frames);
		finding_stack(report, finding,
			      chain->exception ? exception_origin(chain->exception)->stack
					       : stack_of(chain, shown, &own));
	}
	if (chain->ends_in_worker)
		fact_number(finding, "worker_pid",
			    chain->dead ? chain->dead->pid : last->process->pid);
	if (resource)
		add_resource(report, finding, resource);
	if (chain->exception)
		add_exception_facts(report, finding, chain->exception);
	if (!is_telling)
		return;
	if (resource && !chain->ends_in_worker && !chain->other_rank &&
	    resource->type->id == TYPE_STACK_DUMP)
		kind = wait_kind_of(resource);
	else if (resource && event_is(resource, CLASS_LOCK | CLASS_CONNECT))
		kind = event_is(resource, CLASS_LOCK) ? WAIT_FILE_LOCK : WAIT_PEER;
	finding->action = chain->dead || chain->is_circle ? ACTION_FIX_CODE : remedies[kind].action;
	if (chain->dead)
		finding->advice =
			"Mend what it died of, and pass such a failure on to whoever waits.";
	else if (chain->is_circle)
		finding->advice =
			"Take locks in one order everywhere, read a pipe or a queue before waiting for its writer to end, and hold no lock across a collective.";
	else if (was_held_at_fork(chain))
		finding->advice =
			"Start workers with multiprocessing_context=\"spawn\" or \"forkserver\", or before any thread that takes this lock.";
	else if (remedies[kind].advice)
		finding->advice = remedies[kind].advice;
}
