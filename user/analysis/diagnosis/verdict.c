/*
 * Which checks could not run, and so what the report may say of the whole. To find nothing is not
 * enough: a job is healthy only if a hang, a death and a straggler would each have been found.
 */
#include "analysis/diagnosis/context.h"

#define COMPARED_SHARE 0.9 /* of a rank's steps */
/* A rank is suspiciously quiet after this many of the job's steps, and this long. */
#define QUIET_STEPS 10
#define QUIET_AT_LEAST (2 * NS_PER_S)

static void add_unjudged(struct report *report, struct unjudged unjudged)
{
	vec_for_each(known, &report->unjudged) {
		if (!unjudged.decisive && known->check == unjudged.check &&
		    known->reason == unjudged.reason)
			return;
	}
	*vec_add(&report->unjudged) = unjudged;
}

void cannot(const struct diagnosis_context *context, const char *check, bool decisive,
	    const char *reason, const char *advice)
{
	add_unjudged(context->report,
		     (struct unjudged){ check, say(context->report, "%s", context->job->name),
					context->job->attempt, reason, advice, decisive });
}

/* Why a rank that makes no progress is not called hung. */
static const char *say_doubt(const struct diagnosis_context *context, const struct rank_state *rank)
{
	const struct thread_dump *main = standstill_main(&rank->process->standstill);
	const char *where = say_short(context->report, say_site(context->report, rank->stack));

	if (rank->works)
		return say(context->report,
			   "but %s computing%s, which may be long work or a loop that never ends",
			   context->ranks.count > 1 ? say(context->report, "%s is",
							  say_who(context->report, rank->process))
						    : "is",
			   say_at(context->report, where));
	if (main && !rank->waiting && is_idle(rank->process))
		return "and waits for a request or for input, as an idle server does";
	return "which may be a hang or a long pause";
}

static void check_hang(const struct diagnosis_context *context)
{
	int64_t longest = 0, limit = MAX(QUIET_AT_LEAST, QUIET_STEPS * context->turn);
	struct report *report = context->report;
	const struct rank_state *shown = NULL;
	span_set quiet = { 0 };

	vec_for_each(rank, &context->ranks) {
		int64_t length = rank->until - rank->process->last_progress;

		if ((rank->process->ended && !(context->hung && process_died(rank->process))) ||
		    length < limit)
			continue;
		ranks_add(&quiet, rank->process);
		shown = !shown || (shown->waiting && !rank->waiting) ? rank : shown;
		longest = MAX(longest, length);
	}
	if (shown && (!context->hung || (shown->works && !context->timed_out)))
		cannot(context, "hang", true,
		       say(report, "%s made no progress in the last %s%s, %s",
			   quiet.count ? say_ranks(report, &quiet)
				       : say_who(report, shown->process),
			   format_duration(longest).text,
			   context->turn ? say(report, " (a step took %s)",
					       format_duration(context->turn).text)
					 : "",
			   say_doubt(context, shown)),
		       longest < context->model->hang_after
			       ? "Record for longer, or report again with a shorter --hang-after."
			       : "'sidelight stacks --pid PID' shows where each rank is now.");
	vec_free(&quiet);
}

static void check_deaths(const struct diagnosis_context *context)
{
	vec_for_each(rank, &context->ranks) {
		const struct job_capture *capture = process_capture(rank->process);
		bool holed = unseen_within(rank->process, sources_showing(CLASS_LIFE), UNSEEN_LOST,
					   INT64_MIN, capture->end);

		if (!holed && (rank->process->ended || !capture->is_cut_off))
			continue;
		cannot(context, "crash", true,
		       holed ? "part of the trace is lost or damaged, and a failure may have been in it"
			     : say(context->report,
				   "the trace is cut off after %s, and what became of the job is not in it",
				   format_duration(capture->end).text),
		       "Record again, or use another copy of the trace.");
		return;
	}
}

static bool was_compared(const struct diagnosis_context *context, const struct rank_state *rank)
{
	size_t compared = 0, all = 0;
	int64_t late;

	for (size_t slot = 0; rank->slots && slot < context->step_count; slot++) {
		compared += lateness_at(rank, slot, &late);
		all += rank->slots[slot].sight == SIGHT_ABSENT ? 0 : context->weights[slot];
	}
	return compared >= FEWEST_STEPS && (double)compared >= COMPARED_SHARE * (double)all;
}

static void check_peers(const struct diagnosis_context *context)
{
	struct report *report = context->report;
	span_set unseen = { 0 }, alone = { 0 };
	bool uncompared = false, any_unseen = false;

	vec_for_each(rank, &context->ranks) {
		if (was_compared(context, rank))
			continue;
		uncompared = true;
		any_unseen |= has_unseen_steps(context, rank);
		ranks_add(has_unseen_steps(context, rank) ? &unseen : &alone, rank->process);
	}
	if (any_unseen)
		cannot(context, "straggler", true,
		       say(report, "steps or waits of %s went unseen too often for a comparison",
			   say_ranks(report, &unseen)),
		       "Record again with no --budget and the default sources, and with a larger "
		       "--buffer-size if events were lost.");
	else if (uncompared)
		cannot(context, "straggler", true,
		       say(report,
			   "no other rank has steps of the same work as %s, so being late was not judged there",
			   say_ranks(report, &alone)),
		       "Compare the ranks' waits in the table: the stage that waits least holds up the rest.");
	vec_free(&unseen);
	vec_free(&alone);
}

static void check_lateness(const struct diagnosis_context *context)
{
	if (context->missing.count)
		cannot(context, "all", true, context->what_is_missing,
		       context->ranks.items[0].process->is_profiled
			       ? "Profile every rank of the job, and import all the files together."
			       : "Record on every host of the job, and report on all the traces.");
	if (context->turns.kind == TURNS_REQUESTS && context->step_count < FEWEST_STEPS) {
		cannot(context, "straggler", context->ranks.count > 1,
		       "there are requests but no steps, so one process was judged by itself",
		       "Name the step with --step-range.");
	} else if (context->step_count < FEWEST_STEPS) {
		if (!context->hung)
			cannot(context, "straggler", true,
			       context->step_count
				       ? "too few steps were seen after warm-up, so slowness was not judged"
				       : "no steps were seen after warm-up, so slowness was not judged",
			       context->ranks.items[0].process->is_profiled
				       ? "Profile five steps or more, and mark each with the profiler's step()."
				       : "Record for longer, or name the step with --step-range.");
	} else if (context->ranks.count == 1) {
		cannot(context, "straggler", false, "one process has no other to be compared with",
		       "");
	} else if (context->waits_untraced) {
		cannot(context, "straggler", true,
		       "the ranks wait for each other in a way that is not traced, so their waits cannot "
		       "be told from their work",
		       "Compare the ranks' flame graphs, which 'sidelight report --html' shows.");
	} else {
		check_peers(context);
	}
}

static void note_limits(const struct diagnosis_context *context)
{
	bool dropped = false, sched = false, counted = false, cuda = false;
	struct buffer *out = &context->report->not_covered;
	const struct member *member;
	const char *notes[2];

	vec_for_each(rank, &context->ranks) {
		dropped |= rank->process->history.dropped > 0;
		sched |= rank->process->history.has_sched;
		cuda |= (rank->process->shown_sources & sources_showing(CLASS_SYNC)) != 0;
		map_for_each(member, &rank->process->members)
			counted |= member->counted;
	}
	if (!counted && context->ranks.count > 1)
		cannot(context, "collective_mismatch", false,
		       "no collectives were counted from their communicator's start", "");
	if (!cuda)
		cannot(context, "cuda_error", false, "no CUDA call was traced", "");
	notes[0] = context->step_count && !sched
			   ? "without the source sched, waiting for a CPU counts as other\n"
			   : "";
	notes[1] =
		dropped ? "there were more steps than are kept, so only the later ones were compared: "
			  "choose others with --steps or --filter-time\n"
			: "";
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++)
		buffer_add_text(out, strstr(buffer_text(out), notes[i]) ? "" : notes[i]);
}

void list_unjudged(const struct diagnosis_context *context)
{
	if (!context->ranks.count)
		return;
	check_hang(context);
	check_deaths(context);
	check_lateness(context);
	note_limits(context);
}

void give_verdict(const struct model *model, struct report *report)
{
	const struct job_host *host;
	size_t gpus = 0, ports = 0;

	if (!report->rank_count)
		add_unjudged(report,
			     (struct unjudged){
				     "all", "", 0, "no process has a rank or used a GPU",
				     "'sidelight info' shows what the trace holds. Record the "
				     "job's launcher, or a process of one of its ranks.",
				     true });
	map_for_each(host, &model->hosts) {
		gpus += map_count(&host->gpus) + host->xids.count;
		ports += map_count(&host->ports);
	}
	if (!gpus)
		add_unjudged(report,
			     (struct unjudged){ "gpu_fault", "", 0, "no GPU was read", "" });
	if (!ports)
		add_unjudged(report, (struct unjudged){ "network", "", 0, "no port was read", "" });

	report->verdict = VERDICT_HEALTHY;
	vec_for_each(unjudged, &report->unjudged)
		report->verdict = unjudged->decisive ? VERDICT_CANNOT_JUDGE : report->verdict;
	if (report->findings.count && report->findings.items[0].severity != SEVERITY_INFO)
		report->verdict = VERDICT_PROBLEM;
}
