/* Ranks that have all come to their rendezvous, and still do not meet. */
#include "analysis/diagnosis/context.h"

#define LINES_SHOWN 8

bool is_at_rendezvous(const struct diagnosis_context *context)
{
	vec_for_each(rank, &context->ranks) {
		if (rank->waiting && process_is_in_rendezvous(rank->process))
			return true;
	}
	return false;
}

static bool is_connected(const struct job_process *process)
{
	return process->stack_dump && event_has(process->stack_dump, FIELD_PEER);
}

static const char *listeners_of(const struct job_process *process)
{
	return process->stack_dump ? event_label(process->stack_dump, FIELD_LISTENING) : "";
}

/* Between its tries, which come further and further apart, only its variables say where. */
static const char *address_of(const struct job_process *process)
{
	const struct event *tried = process->standstill.tried.event;

	if (is_connected(process))
		return event_label(process->stack_dump, FIELD_PEER);
	if (tried && event_is(tried, CLASS_CONNECT))
		return event_label(tried, FIELD_PEER);
	return strchr(process->job_name, ':') ? process->job_name : "";
}

const char *say_meeting_state(struct report *report, const struct job_process *process)
{
	const char *address = address_of(process);

	if (*listeners_of(process))
		return say(report, "listens on %s", listeners_of(process));
	if (is_connected(process))
		return say(report, "is connected to %s", address);
	return *address ? say(report, "keeps trying to connect to %s, in vain", address)
			: "is not connected";
}

void blame_rendezvous(const struct diagnosis_context *context, struct finding *finding,
		      const char *how_long)
{
	const struct job_process *listener = NULL, *stray = NULL;
	struct report *report = context->report;
	span_set missing = context->missing;
	const char *reason;

	vec_for_each(rank, &context->ranks) {
		const struct job_process *process = rank->process;

		listener = !listener && *listeners_of(process) ? process : listener;
		if (!stray && !*listeners_of(process) && !is_connected(process))
			stray = process;
		if (rank - context->ranks.items < LINES_SHOWN)
			fact_item(report, finding, "chain",
				  say(report, "%s: %s", say_who(report, process),
				      say_meeting_state(report, process)));
	}
	finding->cause = "rendezvous";
	finding->action = ACTION_FIX_CONFIG;
	if (stray) {
		reason = say(report, "%s %s%s", say_who(report, stray),
			     say_meeting_state(report, stray),
			     listener ? say(report, ", while %s %s", say_who(report, listener),
					    say_meeting_state(report, listener))
				      : "");
		finding->advice =
			"Give every rank the same MASTER_ADDR and MASTER_PORT, chosen before they start. Check that rank 0 runs there, and that no firewall is between.";
		fact_text(report, finding, "peer", address_of(stray));
	} else {
		reason = missing.count
				 ? say(report,
				       "there is no trace of %s, which may never have started",
				       say_ranks(report, &missing))
				 : "all that are in the trace have reached it, and wait for more";
		finding->advice =
			"Check that the world size is the number of ranks that were started, that no two have the same rank, and that every node came up.";
	}
	fact_text(report, finding, "listening", listener ? listeners_of(listener) : "");
	finding->summary = say(report, "the job has been stuck in its rendezvous %s%s: %s.",
			       how_long, say_at(report, say_short(report, finding->where)), reason);
}
