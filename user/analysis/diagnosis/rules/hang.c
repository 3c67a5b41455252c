/*
 * hang: the job stands still. The rank to blame is the one that is waited for and waits for none.
 */
#include <inttypes.h>

#include "analysis/diagnosis/context.h"

#define LINES_SHOWN 8

struct waits {
	const struct diagnosis_context *context;
	/* By position in context->ranks: a rank that has yet to enqueue what this one has. */
	const struct rank_state **on;
	const struct communicator **in;
	bool in_doubt; /* some rank may be behind without that being known */
};

/* A member may be first seen in the middle of its work, if what came before was lost. */
static bool is_true_count(const struct rank_state *rank, const struct member *member, bool any,
			  int64_t latest)
{
	return is_latest(rank, any ? latest : member->joined) &&
	       (any || !unseen_within(rank->process, sources_showing(CLASS_COLLECTIVE), UNSEEN_LOST,
				      INT64_MIN, member->joined));
}

/* NULL unless it is a rank's, and its count of collectives is the true one. */
static const struct rank_state *if_counted(const struct diagnosis_context *context,
					   const struct member *member)
{
	const struct rank_state *rank = state_of(context, member->process);

	if (!rank || !member->counted)
		return NULL;
	return is_true_count(rank, member, member->last.seq >= 0, member->last.enqueued) ? rank
											 : NULL;
}

/* The counted member that has enqueued the least, or NULL. `cache` is by communicator. */
static const struct member *last_in(const struct diagnosis_context *context, struct map *cache,
				    const struct communicator *comm)
{
	bool added;
	const struct member **last = map_obtain_id(cache, (uintptr_t)comm, sizeof(void *), &added);
	struct member **member;

	if (!added)
		return *last;
	map_for_each(member, &comm->members) {
		if (if_counted(context, *member) &&
		    (!*last || (*member)->last.seq < (*last)->last.seq))
			*last = *member;
	}
	return *last;
}

static bool owes(const struct rank_state *peer, const struct member *member,
		 struct exchange_count theirs, struct exchange_count own)
{
	return own.count > theirs.count && is_true_count(peer, member, theirs.count, theirs.time);
}

static const struct rank_state *awaited_in(const struct diagnosis_context *context,
					   const struct member *last, const struct member *member)
{
	const struct exchange *own;

	if (last && last->last.seq < member->last.seq && last->process != member->process)
		return state_of(context, last->process);
	map_for_each(own, &member->peers) {
		struct member **peer =
			map_find(&member->comm->members, map_key(own), sizeof(uint64_t));
		const struct rank_state *rank = peer ? state_of(context, (*peer)->process) : NULL;
		const struct exchange none = { 0 }, *theirs;

		if (!rank || !(*peer)->counted || rank->process == member->process)
			continue;
		theirs = map_find_id(&(*peer)->peers, (uint64_t)member->comm_rank);
		theirs = theirs ? theirs : &none;
		if (owes(rank, *peer, theirs->receives, own->sends) ||
		    owes(rank, *peer, theirs->sends, own->receives))
			return rank;
	}
	return NULL;
}

static void find_waits(struct waits *waits)
{
	const struct diagnosis_context *context = waits->context;
	const struct member *member;
	struct map cache = { 0 };

	waits->in_doubt = context->missing.count;
	for (size_t i = 0; i < context->ranks.count; i++) {
		const struct rank_state *rank = &context->ranks.items[i];

		waits->in_doubt |= rank->uncounted;
		map_for_each(member, &rank->process->members) {
			waits->in_doubt |= !member->left && !if_counted(context, member);
			if (waits->on[i] || !rank->waiting || !member->counted)
				continue;
			waits->on[i] =
				awaited_in(context, last_in(context, &cache, member->comm), member);
			waits->in[i] = member->comm;
		}
	}
	map_clear(&cache);
}

static const struct rank_state *awaited_by(const struct waits *waits, const struct rank_state *rank)
{
	return waits->on[rank - waits->context->ranks.items];
}

/* Follows who waits for whom to its end, or to a rank in a circle. NULL if nobody is behind. */
static const struct rank_state *follow_waits(const struct waits *waits)
{
	const struct rank_state *found = NULL;

	vec_for_each(rank, &waits->context->ranks) {
		const struct rank_state *at = rank;

		if (!rank->stalled || !awaited_by(waits, rank))
			continue;
		for (size_t hops = 0; awaited_by(waits, at) && hops < waits->context->ranks.count;
		     hops++)
			at = awaited_by(waits, at);
		if (awaited_by(waits, at))
			found = found ? found : at;
		/*
		 * One that is behind, but waits too, may be waiting for a rank that is not counted.
		 */
		else if (!waits->in_doubt || !(at->waiting || at->blind))
			return at;
	}
	return found;
}

/*
 * In a wait for most of the time that the job has stood still, though not yet for a hang's length.
 */
static bool has_begun_to_wait(const struct diagnosis_context *context,
			      const struct rank_state *rank)
{
	vec_for_each(activity, &rank->process->open) {
		if (activity->driving && event_is(activity->event, CLASS_SYNC | CLASS_COLLECTIVE) &&
		    activity->event->dur >= (rank->until - context->hung_since) / 2)
			return true;
	}
	return false;
}

/* Without counts: a rank that is somewhere else than in a wait, the longest there first. */
static const struct rank_state *find_absent(const struct diagnosis_context *context)
{
	const struct rank_state *found = NULL;

	vec_for_each(rank, &context->ranks) {
		bool is_seen = rank->in && rank->in->event->type->kind == KIND_CALL;

		if (rank->waiting || has_begun_to_wait(context, rank))
			continue;
		/* It may be the one, and any other only waiting for it in some way that is not
		 * known. */
		if (rank->blind && !is_seen)
			return NULL;
		/* A rank that was attached inside a wait shows that only by its stack. */
		if (context->hung_before_capture && !rank->stack && !rank->process->ended &&
		    !is_seen)
			continue;
		if (!found || rank->since < found->since)
			found = rank;
	}
	return found;
}

static void list_others(const struct waits *waits, struct finding *finding,
			const struct rank_state *culprit)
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
		if (rank != culprit)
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

static void blame(struct report *report, struct finding *finding, const struct rank_state *culprit,
		  const char *others, const char *how_long)
{
	const struct job_process *process = culprit->process;
	const char *who = say_who(report, process);
	const struct member *member, *latest = NULL;

	finding_stack(report, finding, culprit->stack);
	fact_text(report, finding, "stuck", culprit->doing);
	map_for_each(member, &process->members) {
		if (member->last.seq >= 0 && (!latest || member_time(member) > member_time(latest)))
			latest = member;
	}
	if (latest && is_latest(culprit, member_time(latest)))
		fact_text(report, finding, "last_collective",
			  say_collective(report, &latest->last));
	if (process->ended && (!culprit->stalled || !culprit->in)) {
		finding->cause = "rank_gone";
		finding->summary = say(report, "%s has ended%s.", who, others);
		finding->advice =
			"Find out why it ended early: uneven data, a break, an exception.";
	} else if (!culprit->stalled) {
		finding->cause = "rank_busy";
		finding->severity = SEVERITY_WARNING;
		finding->summary = say(report, "%s is busy with work of its own%s.", who, others);
		finding->advice = "If that is an evaluation or a checkpoint, this will pass.";
	} else {
		finding->cause = "rank_stuck";
		finding->summary = say(report, "%s has been stuck %s, %s%s%s.", who, how_long,
				       culprit->doing, say_at(report, finding->where), others);
		finding->advice =
			"Look at what this rank is doing there. The ranks that wait for it "
			"are not at fault, although they are the ones that time out.";
	}
}

static void explain_no_culprit(const struct diagnosis_context *context, struct finding *finding,
			       const char *start)
{
	struct report *report = context->report;
	bool blind = false, attached = false;
	span_set missing = context->missing;
	const char *reason;

	vec_for_each(rank, &context->ranks) {
		blind |= rank->blind ||
			 rank->counted_since >= rank->process->history.current.turn_start;
		attached |= rank->process->attached;
	}
	finding->cause = "not_visible";
	finding->advice =
		"Look for an Xid in the kernel's log and for a link that is down. A kernel "
		"that never ends looks the same; cuda-gdb can show one.";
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
		reason = "The GPU does not finish, and the cause is not visible from the host";
	}
	if (!blind && !missing.count && starts_are_hidden(context))
		finding->advice = say(
			report,
			"%s With TORCH_NCCL_ENABLE_TIMING=1 in the job's environment, the report can tell a stuck GPU from a stuck network.",
			finding->advice);
	finding->summary = say(report, "%s. %s.", start, reason);
}

static void describe(const struct waits *waits, const struct rank_state *culprit)
{
	const struct diagnosis_context *context = waits->context;
	struct report *report = context->report;
	const struct rank_state *waiter = NULL;
	bool circle = culprit && !culprit->not_started && awaited_by(waits, culprit);
	const char *how_long, *who, *others;
	struct finding *finding;
	span_set waiting = { 0 };
	int64_t length = 0;

	vec_for_each(rank, &context->ranks) {
		length = rank->stalled ? MAX(length, rank->until - context->hung_since) : length;
		if (rank->waiting && rank->stalled && (rank != culprit || circle)) {
			ranks_add(&waiting, rank->process);
			waiter = waiter ? waiter : rank;
		}
	}
	culprit = circle ? NULL : culprit;
	finding = add_job_finding(context, "hang",
				  length < context->model->hang_after && !context->gave_up
					  ? SEVERITY_WARNING
					  : SEVERITY_ERROR,
				  "deadlock",
				  culprit ? culprit->process
				  : context->ranks.count == 1 && !context->missing.count
					  ? context->ranks.items[0].process
					  : NULL);
	how_long =
		say(report,
		    context->hung_before_capture ? "since before the capture began (%s)" : "for %s",
		    format_duration(length).text);
	who = waiter && !waiting.count ? say_who(report, waiter->process)
				       : say_ranks(report, &waiting);
	others = waiter ? say(report, ", with %s waiting for it", who) : "";
	if (culprit && culprit == find_stuck_gpu(context)) {
		blame_stuck_gpu(context, finding, culprit, others, how_long);
	} else if (culprit) {
		blame(report, finding, culprit, others, how_long);
	} else if (circle) {
		finding->summary = say(report, "%s have waited for each other %s.", who, how_long);
		finding->advice =
			"Make every rank issue its collectives, sends and receives in the same order.";
	} else {
		finding_stack(report, finding, waiter ? waiter->stack : NULL);
		if (!blame_network(context, finding, how_long))
			explain_no_culprit(context, finding,
					   say(report, "nothing has completed %s, with %s waiting",
					       how_long, who));
	}
	/* It became a hang only after the threshold, so a death before that is its cause. */
	finding_began(finding, context->hung_since + MIN(length, context->model->hang_after) - 1,
		      PRECEDENCE_STOPPED);
	finding->since = context->hung_since;
	if (context->gave_up)
		fact_duration(finding, "timed_out_at_ns", context->gave_up->stuck_until);
	finding->cost = length;
	fact_text(report, finding, "waiting_ranks", say_list(report, &waiting));
	if (context->hung_before_capture)
		fact_add(finding, "began_before_capture", FACT_BOOL, true);
	list_others(waits, finding, culprit);
	vec_free(&waiting);
}

/* Its host would enqueue the rest, if only its GPU went on. */
static bool is_behind_a_full_queue(const struct rank_state *rank)
{
	return rank->running && !(rank->in && event_is(rank->in->event, CLASS_SYNC));
}

/* Ranks that disagree on a collective all hang, and which of them got further is chance. */
static bool add_to_mismatch(const struct diagnosis_context *context)
{
	struct finding *mismatch = find_finding(context, "collective_mismatch");
	int64_t length = 0;

	if (!mismatch)
		return false;
	vec_for_each(rank, &context->ranks)
		length = rank->stalled ? MAX(length, rank->until - context->hung_since) : length;
	mismatch->cost = length;
	mismatch->summary = say(context->report, "%s The job then hung for %s.", mismatch->summary,
				format_duration(length).text);
	fact_duration(mismatch, "hung_for_ns", length);
	return true;
}

void rule_hang(const struct diagnosis_context *context)
{
	struct waits waits = { context };
	const struct rank_state *culprit;

	if (!context->hung || add_to_mismatch(context))
		return;
	waits.on = xcalloc(context->ranks.count, sizeof(void *));
	waits.in = xcalloc(context->ranks.count, sizeof(void *));
	find_waits(&waits);
	culprit = find_stuck_gpu(context);
	/* Where every GPU waits in one collective, the hosts' counts differ only by chance. */
	if (!culprit && !find_common_collective(context, false)) {
		culprit = follow_waits(&waits);
		if (culprit && is_behind_a_full_queue(culprit) &&
		    find_common_collective(context, true))
			culprit = NULL;
		culprit = culprit ? culprit : find_absent(context);
	}
	describe(&waits, culprit);
	free(waits.on);
	free(waits.in);
}
