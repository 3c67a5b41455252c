/* crash: the first process of an attempt to die. The deaths after it are its consequences. */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"

#define BIT(number) (UINT64_C(1) << (number))
/* Linux's SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS. */
#define FAULTS (BIT(4) | BIT(5) | BIT(6) | BIT(7) | BIT(8) | BIT(11) | BIT(31))
/* SIGHUP, SIGINT and SIGTERM. */
#define REQUESTS (BIT(1) | BIT(2) | BIT(15))
#define ABORT 6
#define KILL 9
/*
 * A rank that raises an exception can take longer to exit than the ranks that lose it, and another
 * host's clock can be ahead. So a death that looks like a consequence counts as this much later.
 */
#define CONSEQUENCE_DELAY (5 * NS_PER_S)

struct death {
	const struct job_process *process;
	const struct event *event; /* the signal that led to it, or its exit */
	int64_t signal, time, order;
	bool is_first; /* nothing that went unseen can have come before it */
};

static bool is_among(uint64_t signals, int64_t number)
{
	return number > 0 && number < 64 && (signals & BIT(number));
}

static bool is_ancestor(const struct job_process *process, int64_t pid)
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
	       is_among(FAULTS, event_int(process->signal, FIELD_SIGNAL, 0));
}

/* `end` is its exit, or the signal that it is dying of. */
static struct death death_of(const struct job_process *process, const struct event *end)
{
	struct death death = { process, end, event_int(end, FIELD_SIGNAL, 0) };
	const struct event *signal = process->signal;
	int64_t number = signal ? event_int(signal, FIELD_SIGNAL, 0) : 0;

	/* A handler may turn a signal into an exit status. */
	if (signal && (death.signal ? number == death.signal
				    : is_among(FAULTS | REQUESTS, number) &&
					      process->end - signal->ts < CONSEQUENCE_DELAY)) {
		death.event = signal;
		death.signal = number;
	}
	death.time = death.order = death.event->ts;
	if (process->collective_failed ||
	    is_ancestor(process, event_int(death.event, FIELD_SENDER_PID, -1)))
		death.order += CONSEQUENCE_DELAY;
	return death;
}

/* Jobs run helpers that fail, and end their own workers, as a matter of course. */
static bool matters(const struct death *death)
{
	const struct job_process *process = death->process;
	int64_t sender = event_int(death->event, FIELD_SENDER_PID, -1);

	if (process->oom || is_among(FAULTS, death->signal))
		return true;
	return process->leader == process ||
	       (death->signal == KILL && !is_ancestor(process, sender));
}

static const char *say_sender(struct report *report, const struct death *death)
{
	int64_t pid = event_int(death->event, FIELD_SENDER_PID, -1);
	const char *comm = event_label(death->event, FIELD_SENDER_COMM);

	if (!*comm || pid == death->process->pid)
		return "";
	return pid < 0 ? say(report, "%s", comm) : say(report, "%s (pid %" PRId64 ")", comm, pid);
}

/* The innermost frame that is not the C library's raising of the signal. */
static const char *library_of(const struct stack *stack)
{
	for (uint32_t i = 0; stack && i < stack->frame_count && !stack->frames[i].python; i++) {
		const char *name = path_basename(stack->frames[i].file);

		if (!text_starts_with(name, "libc.") && !text_starts_with(name, "libpthread") &&
		    !text_starts_with(name, "libstdc++") && !text_starts_with(name, "libgcc"))
			return stack->frames[i].file;
	}
	return stack && stack->frame_count && !stack->frames[0].python ? stack->frames[0].file : "";
}

static void add_last_calls(struct report *report, struct finding *finding,
			   const struct death *death)
{
	const struct job_process *process = death->process;

	for (uint64_t i = process->call_count - MIN(process->call_count, LAST_CALLS);
	     i < process->call_count; i++) {
		const struct last_call *call = &process->last_calls[i % LAST_CALLS];

		fact_item(report, finding, "last_calls",
			  say(report, "%s, %s %s", call->type->name,
			      format_duration(llabs(death->time - call->ts)).text,
			      call->ts <= death->time ? "before" : "after"));
	}
}

static void add_consequences(const struct diagnosis_context *context, struct finding *finding,
			     const struct death *first)
{
	struct report *report = context->report;
	struct map ends = { 0 };
	span_set *ranks;

	vec_for_each(rank, &context->ranks) {
		struct death death;
		const char *how;

		if (rank->process == first->process || !process_died(rank->process))
			continue;
		death = death_of(rank->process, rank->process->exit);
		how = death.signal ? say(report, "got %s%s", say_signal(report, death.signal),
					 is_ancestor(rank->process,
						     event_int(death.event, FIELD_SENDER_PID, -1))
						 ? " from the launcher"
						 : "")
				   : say(report, "exited with status %" PRId64,
					 event_int(death.event, FIELD_EXIT_CODE, 0));
		ranks_add(map_obtain_text(&ends, how, sizeof(*ranks), NULL), rank->process);
	}
	map_for_each(ranks, &ends) {
		fact_item(report, finding, "consequences",
			  say(report, "%s %s", say_ranks(report, ranks),
			      (const char *)map_key(ranks)));
		vec_free(ranks);
	}
	map_clear(&ends);
}

static void describe(struct report *report, struct finding *finding, const struct death *death)
{
	const struct event *exit = death->process->exit ? death->process->exit : death->event;
	const char *who = say_who(report, death->process), *sender = say_sender(report, death);
	const struct stack *stack = death->event->stack ? death->event->stack : exit->stack;
	const char *library = is_among(FAULTS, death->signal) ? library_of(stack) : "";

	finding_stack(report, finding, stack);
	if (!death->signal) {
		finding->summary = say(report, "%s %sexited with status %" PRId64 ".", who,
				       death->is_first ? "was the first to fail: it " : "",
				       event_int(exit, FIELD_EXIT_CODE, 0));
		finding->advice =
			"Its own error output has the reason; the other ranks' errors follow from it.";
	} else {
		finding->summary = say(report, "%s %s: %s%s%s%s%s%s.", who,
				       death->is_first ? "was the first to die" : "died",
				       say_signal(report, death->signal), *sender ? " from " : "",
				       sender, *library ? " in " : "", path_basename(library),
				       *sender ? "" : say_at(report, finding->where));
		finding->advice =
			*sender ? "It was ended from outside. Look in the sender's log for why: a time limit, a preemption, a health check."
				: "Start from the innermost frames of its stack, and from its own error output.";
		fact_number(finding, "signal", death->signal);
		fact_text(report, finding, "signal_name", say_signal(report, death->signal));
		fact_text(report, finding, "sender", sender);
	}
	fact_number(finding, "exit_code", event_int(exit, FIELD_EXIT_CODE, -1));
	if (event_has(death->event, FIELD_FAULT_ADDRESS))
		fact_add(finding, "fault_address", FACT_ADDRESS,
			 event_int(death->event, FIELD_FAULT_ADDRESS, 0));
	fact_text(report, finding, "library", library);
	if (event_int(exit, FIELD_CORE_DUMPED, 0))
		fact_add(finding, "core_dumped", FACT_BOOL, true);
}

/* A bad pointer is a process's own doing. Any other death can follow from another's. */
static bool is_first(const struct diagnosis_context *context, const struct death *death)
{
	const struct job_process *process = death->process;
	int64_t until = death->order;

	if (is_among(FAULTS & ~BIT(ABORT), death->signal))
		return true;
	/* Its signal, or the failed collective that would show it for a consequence, may be
	 * missing. */
	if (unseen_within(process, sources_showing(CLASS_LIFE | CLASS_COLLECTIVE), UNSEEN_WAITS,
			  process->progress_count ? process->last_progress : INT64_MIN,
			  death->time))
		until += CONSEQUENCE_DELAY;
	vec_for_each(rank, &context->ranks) {
		if (until > death->order && rank->process != process &&
		    process_died(rank->process) && rank->process->end <= until)
			return false;
	}
	return (until == death->time || !context->missing.count) &&
	       others_were_seen(context, process, 0, until);
}

/* Who dies first after a time-out is chance, and says nothing of who hung. */
static void report_timeout(const struct diagnosis_context *context, const struct death *first)
{
	const struct event *work = context->gave_up->works.given_up;
	struct report *report = context->report;
	bool explained =
		find_finding(context, "hang") || find_finding(context, "collective_mismatch");
	struct finding *finding = add_job_finding(
		context, "crash", explained ? SEVERITY_INFO : SEVERITY_ERROR, "timeout", NULL);

	finding_began(finding, first->time, PRECEDENCE_STOPPED);
	finding->summary =
		say(report, "PyTorch's watchdog gave up on %s after %s, and the job then ended.%s",
		    say_work(report, work),
		    format_duration(event_int(work, FIELD_TIMEOUT_NS, work->dur)).text,
		    explained ? " That is a consequence of the hang." : "");
	finding->advice =
		"The ranks that time out are those that waited. A longer time-out helps only if the rank that they waited for was still working.";
	fact_text(report, finding, "first_to_time_out", say_who(report, context->gave_up));
	add_consequences(context, finding, &(struct death){ 0 });
}

void rule_crash(const struct diagnosis_context *context)
{
	struct death first = { 0 };
	struct finding *finding;
	enum severity severity = SEVERITY_ERROR;
	const char *cause;

	vec_for_each(process, &context->job->processes) {
		const struct event *end = (*process)->exit ? (*process)->exit : (*process)->signal;
		struct death death;

		if (!end || (!process_died(*process) && !is_dying(*process)))
			continue;
		death = death_of(*process, end);
		if ((!first.process || death.order < first.order) && matters(&death))
			first = death;
	}
	if (!first.process || first.process->oom)
		return;
	if (context->gave_up && context->gave_up->stuck_until <= first.time) {
		report_timeout(context, &first);
		return;
	}
	cause = is_among(FAULTS, first.signal) ? "fault" : first.signal ? "killed" : "exit";
	if (is_among(REQUESTS, first.signal)) {
		cause = "terminated";
		severity = context->hung ? SEVERITY_INFO : SEVERITY_WARNING;
	}
	first.is_first = is_first(context, &first);
	finding = add_job_finding(context, "crash", severity, cause,
				  first.is_first ? first.process : NULL);
	/* Ctrl-C is how a job that is slow gets stopped, and must not hide why it was. */
	finding_began(finding, first.time, PRECEDENCE_UNEXPLAINED + 1);
	describe(context->report, finding, &first);
	if (!first.is_first) {
		finding->summary = say(
			context->report,
			"%s The traces do not show all ranks at that time, so which was the first cannot be told.",
			finding->summary);
		finding->advice =
			"Compare the ranks' own error output: the earliest error is the cause.";
		return;
	}
	add_last_calls(context->report, finding, &first);
	add_consequences(context, finding, &first);
}
