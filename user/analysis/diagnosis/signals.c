/* Follows the signal that ended a process back to whoever first sent one. */
#include <inttypes.h>

#include "analysis/diagnosis/deaths.h"

#define MOST_HOPS 8
#define PASSED_ON_WITHIN (60 * NS_PER_S)
#define SHUTDOWN (30 * NS_PER_S) /* from the signal until the sender's program has ended */

static const char *say_sender(struct report *report, const struct event *signal)
{
	int64_t pid = event_int(signal, FIELD_SENDER_PID, -1);
	const char *comm = event_label(signal, FIELD_SENDER_COMM);

	if (!*comm)
		return "the kernel";
	return pid < 0 ? say(report, "%s", comm) : say(report, "%s (pid %" PRId64 ")", comm, pid);
}

static bool is_shell(const char *comm)
{
	static const char *const shells[] = { "bash", "sh",  "dash", "zsh",
					      "fish", "ksh", "tcsh", "sshd" };

	for (size_t i = 0; i < ARRAY_SIZE(shells); i++) {
		if (strcmp(comm, shells[i]) == 0)
			return true;
	}
	return false;
}

/*
 * A program ends the processes that it has started once it has their results, and then itself
 * exits with 0. One that gives up on them does not wait until they are back in their task loop.
 */
static bool is_orderly(const struct job_process *victim, const struct job_process *sender,
		       int64_t time)
{
	const struct job_process *top = sender;

	for (int i = 0; top && i < MOST_HOPS; i++) {
		if (top->exit && !process_died(top) && top->samples.period &&
		    is_ancestor(victim, top->pid) && !top->is_launcher &&
		    top->end - time < SHUTDOWN)
			return !victim->standstill.threads.count || is_idle(victim);
		top = host_process(top->host, top->ppid);
	}
	return false;
}

/* A worker may notice the shutdown, and exit with a status, before its supervisor gets the signal.
 */
bool left_in_shutdown(const struct death *death)
{
	const struct job_process *victim = death->process,
				 *parent = host_process(victim->host, victim->ppid);
	const struct event *signal = parent ? parent->endings.first_signal : NULL;

	if (death->signal || death->exception || !signal || !parent->exit || process_died(parent) ||
	    llabs(signal->ts - death->time) > NS_PER_S)
		return false;
	return is_orderly(victim,
			  host_process(victim->host, event_int(signal, FIELD_SENDER_PID, -1)),
			  signal->ts);
}

struct signal_path follow_signal(struct report *report, const struct death *death)
{
	const struct job_process *victim = death->process, *sender;
	struct signal_path path = { victim, victim->endings.first_signal
						    ? victim->endings.first_signal
						    : death->event };
	const char *through = "";

	for (int hops = 0; hops < MOST_HOPS; hops++) {
		const struct event *earlier;

		sender = host_process(victim->host, event_int(path.signal, FIELD_SENDER_PID, -1));
		earlier = sender && sender != path.first ? sender->endings.first_signal : NULL;
		if (!earlier || earlier->ts > path.signal->ts ||
		    path.signal->ts - earlier->ts > PASSED_ON_WITHIN)
			break;
		through = say(report, "%s%s%s", say_sender(report, path.signal),
			      *through ? " and " : "", through);
		path.first = sender;
		path.signal = earlier;
	}
	path.is_hang_up = event_int(path.signal, FIELD_SIGNAL, 0) == SIGNAL_HANG_UP &&
			  (!event_has(path.signal, FIELD_SENDER_COMM) ||
			   is_shell(event_label(path.signal, FIELD_SENDER_COMM)));
	path.is_orderly = sender && is_orderly(victim, sender, path.signal->ts);
	path.text =
		say(report, "%s from %s%s%s",
		    say_signal(report, event_int(path.signal, FIELD_SIGNAL, 0)),
		    say_sender(report, path.signal), *through ? ", passed on by " : "", through);
	return path;
}
