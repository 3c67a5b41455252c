/* crash: the first process of an attempt to die. The deaths after it are its consequences. */
#include <inttypes.h>

#include "analysis/diagnosis/deaths.h"
#include "job/call_site.h"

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

/* A library's own thread fails on behalf of the line that gave it its work. */
static void place_by_collective(struct report *report, struct finding *finding,
				const struct death *death)
{
	const struct member *member, *latest = NULL;

	map_for_each(member, &death->process->members) {
		if (*member->where && (!latest || member_time(member) > member_time(latest)))
			latest = member;
	}
	if (!latest || stack_has_python(&finding->stack) ||
	    death->time - member_time(latest) > NS_PER_S)
		return;
	finding->where = say(report, "%s", latest->where);
	fact_text(report, finding, "last_collective", say_collective(report, &latest->last));
}

static void describe_exception(const struct diagnosis_context *context, struct finding *finding,
			       const struct death *death)
{
	struct report *report = context->report;
	const exception_chain *chain = &death->process->endings.exception;
	const struct event *exit = death->process->exit;
	const char *how =
		death->is_first && context->ranks.count > 1 ? "was the first to fail" : "failed";

	if (death->signal)
		place_by_collective(report, finding, death);
	if (event_says(death->exception, FIELD_ROLE, "caught"))
		how = say(report, "exited with status %" PRId64 " soon after it had caught this",
			  exit ? event_int(exit, FIELD_EXIT_CODE, 0) : 0);
	else if (death->signal)
		how = say(report, "%s, by a C++ terminate%s", how,
			  say_at(report, say_short(report, finding->where)));
	if (!death->signal) {
		free((void *)finding->stack.frames);
		finding_stack(report, finding, exception_origin(chain)->stack);
	}
	finding->cause = "exception";
	finding->action = ACTION_FIX_CODE;
	finding->summary = say(report, "%s %s: %s.%s", say_who(report, death->process), how,
			       say_exceptions(report, chain),
			       death->process->ended || death->signal ? "" : " It has not exited.");
	finding->advice = context->ranks.count > 1
				  ? "Start from that line. The other ranks' errors follow from it."
				  : "Start from that line.";
	add_exception_facts(report, finding, chain);
}

/* What a launcher passes on is no rank's fault. */
static void describe_sender(struct report *report, struct finding *finding,
			    const struct death *death, const struct signal_path *path)
{
	if (path->first == death->process && !path->is_hang_up)
		return;
	finding->summary = say(report, "%s%s.",
			       path->is_hang_up ? "the job's terminal was closed, which ended it: "
						: "the job was ended from outside: ",
			       path->text);
	finding->rank = finding->pid = -1;
	finding->where = "";
	free((void *)finding->stack.frames);
	finding->stack = (struct stack){ 0 };
	fact_text(report, finding, "first_signal", path->text);
	if (!path->is_hang_up)
		return;
	finding->action = ACTION_FIX_CONFIG;
	finding->advice =
		"Start the job under tmux, setsid or a scheduler. nohup is not enough, because torchrun handles SIGHUP itself.";
}

static void describe(struct report *report, struct finding *finding, const struct death *death)
{
	const struct event *exit = death->process->exit ? death->process->exit : death->event;
	const char *who = say_who(report, death->process), *sender = say_sender(report, death);
	const struct stack *stack = death->event->stack ? death->event->stack : exit->stack;
	const char *library = is_among(FAULT_SIGNALS, death->signal) ? library_of(stack) : "";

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

	if (is_among(FAULT_SIGNALS & ~SIGNAL_BIT(SIGNAL_ABORT), death->signal))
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
	const struct event *work = context->timed_out->works.given_up;
	struct report *report = context->report;
	struct finding *hang = find_finding(context, "hang"), *finding;
	bool explained = hang || (hang = find_finding(context, "collective_mismatch"));
	const char *what;

	if (explained)
		add_consequences(context, hang, NULL);
	if (explained && !work)
		hang->summary = say(report, "%s Then %s timed out.", hang->summary,
				    say_who(report, context->timed_out));
	finding = add_job_finding(context, "crash", explained ? SEVERITY_INFO : SEVERITY_ERROR,
				  "timeout", NULL);
	finding_began(finding, first->time, PRECEDENCE_STOPPED);
	if (work)
		what = say(report, "PyTorch's watchdog gave up on %s after %s",
			   say_work(report, work),
			   format_duration(event_int(work, FIELD_TIMEOUT_NS, work->dur)).text);
	else
		what = say(
			report, "%s timed out%s", say_who(report, context->timed_out),
			say_at(report,
			       say_short(report,
					 say_site(report,
						  ending_exception(context->timed_out)->stack))));
	finding->summary = say(report, "%s, and the job then ended.%s", what,
			       explained ? " That is a consequence of the hang." : "");
	finding->advice =
		"The ranks that time out are those that waited. A longer time-out helps only if the rank that they waited for was still working.";
	fact_text(report, finding, "first_to_time_out", say_who(report, context->timed_out));
	if (!work)
		add_exception_facts(report, finding, &context->timed_out->endings.exception);
	add_consequences(context, finding, NULL);
}

/* One incident is one finding: the earliest that explains it gets the rest as its consequences. */
static bool follows_from(const struct diagnosis_context *context, const struct death *death,
			 const char *rule)
{
	struct finding *earlier = find_finding(context, rule);

	if (!earlier || earlier->severity != SEVERITY_ERROR || !death->exception ||
	    earlier->since > death->time ||
	    (strcmp(rule, "cuda_error") == 0 && earlier->pid != death->process->pid))
		return false;
	add_consequences(context, earlier, NULL);
	return true;
}

/* The ranks that nobody ends go on waiting for the one that has died. */
static void take_over_hang(const struct diagnosis_context *context, const struct death *death,
			   const char *rule)
{
	struct finding *hang = find_finding(context, "hang"), *cause = find_finding(context, rule);

	if (!hang || !cause || cause->severity != SEVERITY_ERROR ||
	    death->time > context->hung_since + context->longest_wait ||
	    (hang->rank >= 0 && hang->rank != death->process->rank))
		return;
	fact_item(
		context->report, cause, "consequences",
		say(context->report, "the job then hung for %s", format_duration(hang->cost).text));
	cause->summary = say(context->report, "%s The job then hung%s.", cause->summary,
			     say_at(context->report, say_short(context->report, hang->where)));
	hang->severity = SEVERITY_INFO;
	hang->summary =
		say(context->report, "%s That is a consequence of the death.", hang->summary);
}

/* Of a job that was already hung. Only the guilty rank's own exception says more than the hang. */
static void follow_hang(const struct diagnosis_context *context, const struct death *death)
{
	struct finding *hang = find_finding(context, "hang"),
		       *crash = find_finding(context, "crash");
	struct report *report = context->report;

	if (!hang || !crash || death->time <= context->hung_since + context->longest_wait)
		return;
	if (death->exception && !has_lost_peer(death->exception) &&
	    hang->pid == death->process->pid && crash->severity == SEVERITY_ERROR) {
		crash->summary = say(report, "%s Before that, %s", crash->summary, hang->summary);
		hang->severity = SEVERITY_INFO;
		return;
	}
	hang->severity = SEVERITY_ERROR;
	add_consequences(context, hang, NULL);
	crash->severity = SEVERITY_INFO;
	crash->summary = say(report, "%s The job was hung by then.", crash->summary);
}

static const char *cause_of(const struct death *death)
{
	if (is_among(REQUEST_SIGNALS, death->signal))
		return "terminated";
	return is_among(FAULT_SIGNALS, death->signal) ? "fault" : death->signal ? "killed" : "exit";
}

static void report_death(const struct diagnosis_context *context, struct death *first)
{
	bool was_sent = first->signal && !is_among(FAULT_SIGNALS, first->signal);
	struct signal_path path =
		was_sent ? follow_signal(context->report, first) : (struct signal_path){ 0 };
	enum severity severity = SEVERITY_ERROR;
	struct finding *finding;

	if (path.is_orderly || left_in_shutdown(first))
		return;
	if (is_among(REQUEST_SIGNALS, first->signal))
		severity = find_finding(context, "hang") ||
					   find_finding(context, "collective_mismatch")
				   ? SEVERITY_INFO
			   : path.is_hang_up ? SEVERITY_ERROR
					     : SEVERITY_WARNING;
	else if (follows_from(context, first, "collective_mismatch") ||
		 follows_from(context, first, "cuda_error"))
		severity = SEVERITY_INFO;
	first->is_first = is_first(context, first);
	finding = add_job_finding(context, "crash", severity, cause_of(first),
				  first->is_first ? first->process : NULL);
	/* Ctrl-C is how a job that is slow gets stopped, and must not hide why it was. */
	finding_began(finding, first->time, PRECEDENCE_UNEXPLAINED + 1);
	describe(context->report, finding, first);
	if (first->exception)
		describe_exception(context, finding, first);
	blame_resource(context, finding, first);
	if (was_sent)
		describe_sender(context->report, finding, first, &path);
	if (!first->is_first && (!was_sent || path.first == first->process)) {
		finding->summary = say(
			context->report,
			"%s The traces do not show all ranks at that time, so which was the first cannot be told.",
			finding->summary);
		finding->advice =
			"Compare the ranks' own error output: the earliest error is the cause.";
		return;
	}
	add_last_calls(context->report, finding, first);
	add_consequences(context, finding, finding->pid < 0 ? NULL : first->process);
}

void rule_crash(const struct diagnosis_context *context)
{
	struct death first = first_death(context);

	if (!first.process)
		return;
	if (first.process->oom) {
		add_consequences(context, find_finding(context, "oom"), first.process);
		take_over_hang(context, &first, "oom");
	} else if (context->timed_out && context->timed_out_at <= first.time) {
		report_timeout(context, &first);
	} else {
		report_death(context, &first);
		take_over_hang(context, &first, "crash");
		follow_hang(context, &first);
	}
}
