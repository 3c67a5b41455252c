/*
 * hang: the job stands still. The ranks to blame are those that are waited for and wait for none,
 * and the cause is at the end of the chain of what each of those waits for.
 */
#include <inttypes.h>

#include "analysis/diagnosis/deaths.h"
#include "analysis/diagnosis/rank_waits.h"
#include "analysis/diagnosis/wait_chain.h"
#include "job/waits.h"

#define LINES_SHOWN 8
#define CHAINS_SHOWN 4

/* The finding, while it is being put together. */
struct hang {
	const struct diagnosis_context *context;
	struct rank_waits waits;
	struct finding *finding;
	const struct rank_state *waiter; /* the first that waits for the others, or NULL */
	span_set waiting, guilty;
	int64_t length;
	const char *how_long, *waiters, *others;
};

static bool is_guilty(const struct rank_waits *waits, const struct rank_state *rank)
{
	return waits->is_guilty[rank - waits->context->ranks.items];
}

static bool uses_gpu(const struct rank_state *rank)
{
	return rank->process->has_used_gpu || map_count(&rank->process->works.groups) ||
	       (rank->in && rank->in->event->type->kind == KIND_CALL) ||
	       stack_waits_for_gpu(rank->stack);
}

static void list_others(const struct rank_waits *waits, struct finding *finding)
{
	struct report *report = waits->context->report;
	struct map lines = { 0 };
	size_t shown = 0;
	span_set *ranks;

	vec_for_each(rank, &waits->context->ranks) {
		const struct rank_state *awaited = awaited_by(waits, rank);
		const char *line = say(report, "%s%s%s", rank->waiting ? "waiting " : "",
				       rank->doing, say_at(report, say_site(report, rank->stack)));

		if (rank->running)
			line = say(report, "%s, with %s running", line,
				   say_work(report, rank->running));
		else if (awaited)
			line = say(report, "%s, for %s in communicator %s", line,
				   say_who(report, awaited->process),
				   waits->in[rank - waits->context->ranks.items]->name);
		if (!is_guilty(waits, rank))
			ranks_add(map_obtain_text(&lines, line, sizeof(*ranks), NULL),
				  rank->process);
	}
	map_for_each(ranks, &lines) {
		if (shown++ < LINES_SHOWN)
			fact_item(report, finding, "others",
				  say(report, "%s: %s", say_ranks(report, ranks),
				      (const char *)map_key(ranks)));
		vec_free(ranks);
	}
	if (shown > LINES_SHOWN)
		fact_item(report, finding, "others",
			  say(report, "and ranks in %zu more places", shown - LINES_SHOWN));
	map_clear(&lines);
}

static void add_last_collective(struct report *report, struct finding *finding,
				const struct rank_state *culprit)
{
	const struct member *member, *latest = NULL;

	map_for_each(member, &culprit->process->members) {
		if (member->last.seq >= 0 && (!latest || member_time(member) > member_time(latest)))
			latest = member;
	}
	if (latest && is_latest(culprit, member_time(latest)))
		fact_text(report, finding, "last_collective",
			  say_collective(report, &latest->last));
}

/* Samples show that it is no hang, unless someone ran out of patience. */
static void blame_busy(const struct hang *hang, const struct rank_state *culprit, const char *who)
{
	const struct diagnosis_context *context = hang->context;
	struct finding *finding = hang->finding;
	struct report *report = context->report;

	finding->cause = "rank_busy";
	finding->severity = context->timed_out					 ? SEVERITY_ERROR
			    : culprit->works && culprit->process->samples.period ? SEVERITY_INFO
										 : SEVERITY_WARNING;
	finding->summary =
		say(report, "%s %s busy with work of its own%s%s.", who,
		    context->timed_out ? "was still" : "is",
		    *finding->where ? say(report, " in %s", say_short(report, finding->where)) : "",
		    hang->others);
	finding->advice =
		context->timed_out
			? "Do this work before the job, share it among the ranks, or raise the time-out of init_process_group."
			: "If that is an evaluation or a checkpoint, this will pass.";
	finding->action = context->timed_out ? ACTION_FIX_CODE : ACTION_UNKNOWN;
}

/* A chain tells of a system call in better words. */
static const char *say_doing(const struct hang *hang, const struct rank_state *culprit,
			     bool has_chain)
{
	struct report *report = hang->context->report;
	const char *doing =
		has_chain && !(culprit->in && culprit->in->event->type->kind == KIND_CALL)
			? ""
			: culprit->doing;

	if (hang->waits.guilty.count > 1 && hang->waiter)
		return say(report, ", %s%s%s", say_who(report, culprit->process), *doing ? " " : "",
			   doing);
	return say(report, "%s%s", *doing ? ", " : "", doing);
}

static void blame_stuck(const struct hang *hang, const struct rank_state *culprit,
			const struct wait_chain *chain)
{
	struct report *report = hang->context->report;
	struct finding *finding = hang->finding;
	bool is_all = hang->waits.guilty.count > 1 && !hang->waiter;
	const char *summary = wait_chain_summary(report, chain);
	const char *who = hang->waits.guilty.count > 1
				  ? say_ranks(report, (span_set *)&hang->guilty)
				  : say_who(report, culprit->process);

	if (hang->waits.guilty.count > 1 && !hang->guilty.count)
		who = say(report, "%zu processes", hang->waits.guilty.count);
	finding->cause = chain->is_circle	 ? "deadlock"
			 : chain->ends_in_worker ? "worker_stuck"
			 : is_all		 ? "all_stuck"
						 : "rank_stuck";
	finding->summary = say(report, "%s %s been stuck %s%s%s%s.%s", who,
			       hang->waits.guilty.count > 1 ? "have" : "has", hang->how_long,
			       say_doing(hang, culprit, *summary), say_at(report, finding->where),
			       hang->others, summary);
	finding->advice = "Look at what this rank is doing there. The ranks that wait for it "
			  "are not at fault, although they are the ones that time out.";
	wait_chain_explain(report, finding, chain);
	blame_resource_for_hang(hang->context, finding, culprit);
	if (is_all)
		finding->rank = finding->pid = -1;
}

static void blame(const struct hang *hang, const struct rank_state *culprit,
		  const struct wait_chain *chain)
{
	const struct job_process *process = culprit->process;
	struct report *report = hang->context->report;
	struct finding *finding = hang->finding;

	finding_stack(report, finding, culprit->stack);
	fact_text(report, finding, "stuck", culprit->doing);
	add_last_collective(report, finding, culprit);
	if (process->ended && process->end <= culprit->until &&
	    (!culprit->stalled || !(culprit->in || culprit->is_stuck))) {
		finding->cause = "rank_gone";
		finding->summary =
			say(report, "%s has ended%s.", say_who(report, process), hang->others);
		finding->advice =
			"Find out why it ended early: uneven data, a break, an exception.";
	} else if (!culprit->stalled) {
		blame_busy(hang, culprit, say_who(report, process));
	} else {
		blame_stuck(hang, culprit, chain);
	}
	if (is_at_rendezvous(hang->context) && finding->severity != SEVERITY_INFO)
		finding->cause = "rendezvous";
}

static void explain_no_culprit(const struct diagnosis_context *context, struct finding *finding,
			       const char *start)
{
	struct report *report = context->report;
	bool blind = false, attached = false, has_gpu = false;
	span_set missing = context->missing;
	const char *reason;

	vec_for_each(rank, &context->ranks) {
		blind |= rank->blind ||
			 rank->counted_since >= rank->process->history.current.turn_start;
		attached |= rank->process->attached;
		has_gpu |= uses_gpu(rank);
	}
	finding->cause = "not_visible";
	finding->advice =
		has_gpu ? "Look for an Xid in the kernel's log and for a link that is down. A kernel "
			  "that never ends looks the same; cuda-gdb can show one."
			: "Check that the ranks use the same groups in the same order, and the network between them.";
	if (blind) {
		reason = "Events were lost or not recorded, so who is behind cannot be told";
		finding->advice = "'sidelight stacks --pid PID' shows where each rank is now.";
	} else if (missing.count) {
		reason = say(report, "The cause may be in %s, of which there is no trace",
			     say_ranks(report, &missing));
		finding->advice = "Record on every host of the job, and report on all the traces.";
	} else if (attached && context->ranks.count > 1) {
		reason = "The late attach hides whether all enqueued alike, and the cause is not "
			 "visible from the host";
	} else if (context->ranks.count > 1) {
		reason = "No rank has enqueued less than another and nothing completes: the cause "
			 "is not visible from the host";
	} else {
		reason =
			has_gpu ? "The GPU does not finish, and the cause is not visible from the host"
				: "What it waits for is not in the trace";
	}
	if (!blind && !missing.count && starts_are_hidden(context))
		finding->advice = say(
			report,
			"%s With TORCH_NCCL_ENABLE_TIMING=1 in the job's environment, the report can tell a stuck GPU from a stuck network.",
			finding->advice);
	finding->summary = say(report, "%s. %s.", start, reason);
}

static bool all_wait_for_each_other(const struct diagnosis_context *context)
{
	vec_for_each(rank, &context->ranks) {
		const char *operation = operation_of_stack(rank->stack);

		if (!rank->waiting || uses_gpu(rank) ||
		    !((rank->in && event_int(rank->in->event, FIELD_P2P, 0)) ||
		      (operation && is_exchange(operation))))
			return false;
	}
	return context->ranks.count > 1 && !context->missing.count;
}

static void blame_none(const struct hang *hang)
{
	const struct diagnosis_context *context = hang->context;
	struct report *report = context->report;
	struct finding *finding = hang->finding;

	if (!hang->waits.is_circle)
		finding_stack(report, finding, hang->waiter ? hang->waiter->stack : NULL);
	if (hang->waits.is_circle || all_wait_for_each_other(context)) {
		finding->summary = say(report, "%s have waited for each other %s.", hang->waiters,
				       hang->how_long);
		finding->advice =
			"Make every rank issue its collectives, sends and receives in the same order.";
	} else if (is_at_rendezvous(context)) {
		blame_rendezvous(context, finding, hang->how_long);
	} else if (!blame_network(context, finding, hang->how_long)) {
		explain_no_culprit(context, finding,
				   say(report, "nothing has completed %s, with %s waiting",
				       hang->how_long, hang->waiters));
	}
}

static int64_t length_of(const struct diagnosis_context *context)
{
	int64_t length = 0;

	vec_for_each(rank, &context->ranks)
		length = rank->stalled ? MAX(length, rank->until - context->hung_since) : length;
	return length;
}

static void gather(struct hang *hang)
{
	const struct diagnosis_context *context = hang->context;
	struct report *report = context->report;

	vec_for_each(rank, &context->ranks) {
		if (is_guilty(&hang->waits, rank)) {
			ranks_add(&hang->guilty, rank->process);
		} else if (rank->stalled && (rank->waiting || rank->is_stuck)) {
			ranks_add(&hang->waiting, rank->process);
			hang->waiter = hang->waiter ? hang->waiter : rank;
		}
	}
	hang->length = length_of(context);
	hang->how_long =
		say(report,
		    context->hung_before_capture ? "since before the capture began (%s)" : "for %s",
		    format_duration(hang->length).text);
	hang->waiters = hang->waiter && !hang->waiting.count
				? say_who(report, hang->waiter->process)
				: say_ranks(report, &hang->waiting);
	hang->others = hang->waiter ? say(report, ", with %s waiting for %s", hang->waiters,
					  hang->waits.guilty.count > 1 ? "them" : "it")
				    : "";
}

/* Ranks that are stuck alike share one chain. */
static void add_chains(const struct hang *hang)
{
	struct report *report = hang->context->report;
	struct chain_groups groups = { 0 };

	if (hang->waiter && hang->waits.guilty.count && hang->waiter->waiting)
		fact_item(report, hang->finding, "chain",
			  say(report, "%s: waiting %s%s", hang->waiters, hang->waiter->doing,
			      say_at(report,
				     say_short(report, say_site(report, hang->waiter->stack)))));
	vec_for_each(rank, &hang->waits.guilty)
		chain_groups_add(&groups, hang->context, *rank);
	for (size_t g = 0; g < MIN(groups.list.count, CHAINS_SHOWN); g++) {
		for (size_t i = 0; i < groups.list.items[g]->chain.count; i++)
			fact_item(report, hang->finding, "chain",
				  chain_group_line(report, groups.list.items[g], i));
	}
	chain_groups_free(&groups);
}

static void describe(struct hang *hang)
{
	const struct diagnosis_context *context = hang->context;
	const struct rank_state *culprit =
		hang->waits.guilty.count ? *hang->waits.guilty.items : NULL;
	const struct rank_state *only =
		context->ranks.count == 1 && !context->missing.count ? context->ranks.items : NULL;
	struct report *report = context->report;
	struct finding *finding = hang->finding = add_job_finding(
		context, "hang",
		hang->length < context->model->hang_after && !context->timed_out ? SEVERITY_WARNING
										 : SEVERITY_ERROR,
		"deadlock",
		culprit ? culprit->process
		: only	? only->process
			: NULL);
	struct wait_chain chain;

	add_chains(hang);
	if (culprit && has_stuck_gpu(context, culprit)) {
		blame_stuck_gpu(context, finding, culprit, hang->others, hang->how_long);
	} else if (culprit) {
		wait_chain_follow(&chain, context, culprit);
		blame(hang, culprit, &chain);
	} else {
		blame_none(hang);
	}
	/* It became a hang only after the threshold, so a death before that is its cause. */
	finding_began(finding, context->hung_since + MIN(hang->length, context->longest_wait) - 1,
		      PRECEDENCE_STOPPED);
	finding->since = context->hung_since;
	if (context->timed_out)
		fact_duration(finding, "timed_out_at_ns", context->timed_out_at);
	finding->cost = hang->length;
	if (hang->waits.guilty.count > 1)
		fact_text(report, finding, "ranks", say_list(report, &hang->guilty));
	fact_text(report, finding, "waiting_ranks", say_list(report, &hang->waiting));
	if (context->hung_before_capture)
		fact_add(finding, "began_before_capture", FACT_BOOL, true);
	list_others(&hang->waits, finding);
}

/* Ranks that disagree on a collective all hang, and which of them got further is chance. */
static bool add_to_mismatch(const struct diagnosis_context *context)
{
	struct finding *mismatch = find_finding(context, "collective_mismatch");

	if (!mismatch)
		return false;
	mismatch->cost = length_of(context);
	mismatch->summary = say(context->report, "%s The job then hung for %s.", mismatch->summary,
				format_duration(mismatch->cost).text);
	fact_duration(mismatch, "hung_for_ns", mismatch->cost);
	return true;
}

void rule_hang(const struct diagnosis_context *context)
{
	struct hang hang = { context };

	if (!context->hung || add_to_mismatch(context))
		return;
	rank_waits_find(&hang.waits, context);
	gather(&hang);
	describe(&hang);
	rank_waits_free(&hang.waits);
	vec_free(&hang.waiting);
	vec_free(&hang.guilty);
}
