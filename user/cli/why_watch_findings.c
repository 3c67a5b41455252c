/*
 * A second is too short to tell a hang from a pause. So only a rank that is stopped or gone is a
 * problem. One that differs from the rest is a remark.
 */
#include "cli/why_watch_findings.h"

#include <sys/wait.h>

#include "analysis/diagnosis/context.h"
#include "target/host.h"

#define MOSTLY 0.8  /* of a rank's looks */
#define WAITS 0.3   /* of its looks: a rank that waits this much may be held up */
#define SELDOM 0.25 /* as often as the rank that waits least of the others */
#define STARVED 0.3 /* of its time, waiting for a CPU */

struct judgement {
	const struct watched_job *job;
	struct report *report;
	const char *host;
	span_set waiting; /* the ranks that wait for others or for a GPU */
};

static double share_of_looks(const struct watched_rank *rank, unsigned looks)
{
	return rank->looks ? (double)looks / rank->looks : 0;
}

static bool is_live_rank(const struct watched_rank *rank)
{
	return rank->process.rank >= 0 && !rank->ended && rank->usual;
}

static const char *say_watched(struct report *report, const struct watched_rank *rank)
{
	return rank->process.rank < 0 ? say(report, "pid %d", rank->process.pid)
				      : say(report, "rank %d", rank->process.rank);
}

static const char *say_place(struct report *report, const struct watched_place *place)
{
	struct buffer text = { 0 };
	const char *kept;

	watched_place_describe(place, &text);
	kept = say(report, "%s", buffer_text(&text));
	buffer_free(&text);
	return kept;
}

static const char *say_status(struct report *report, int status)
{
	return WIFSIGNALED(status)
		       ? say(report, "was killed by %s", say_signal(report, WTERMSIG(status)))
		       : say(report, "exited with status %d", WEXITSTATUS(status));
}

/* `rank` may be NULL. */
static struct finding *add(struct judgement *judgement, const char *rule, enum severity severity,
			   const char *cause, const struct watched_rank *rank)
{
	struct report *report = judgement->report;
	struct finding *finding = add_finding(report, rule, severity, cause, NULL);

	finding->host = judgement->host;
	if (rank) {
		finding->rank = rank->process.rank;
		finding->pid = rank->process.pid;
	}
	if (rank && rank->usual) {
		finding->where = say(report, "%s", rank->usual->where);
		finding->stack = copy_stack(report, rank->usual->stack);
	}
	if (judgement->waiting.count)
		fact_text(report, finding, "waiting", say_ranks(report, &judgement->waiting));
	return finding;
}

static bool was_always(const struct watched_rank *rank, const char *state)
{
	const struct watched_place *place;

	map_for_each(place, &rank->places) {
		if (strcmp(place->state, state) != 0)
			return false;
	}
	return rank->usual && !rank->ended;
}

static void find_stopped(struct judgement *judgement)
{
	struct report *report = judgement->report;

	vec_for_each(rank, &judgement->job->ranks) {
		struct finding *finding;

		if (!was_always(rank, PLACE_STOPPED))
			continue;
		finding = add(judgement, "hang", SEVERITY_ERROR, "rank_stuck", rank);
		finding->summary = say(report, "%s is stopped by a signal or a debugger%s.",
				       say_watched(report, rank), say_at(report, finding->where));
		finding->advice =
			say(report, "Resume it with 'kill -CONT %d', or leave the debugger.",
			    rank->process.pid);
	}
}

/* A launcher says how many ranks it started here, and numbers them in one block. */
static void list_missing(const struct watched_job *job, span_set *missing)
{
	const struct found_process *first = job->ranks.count ? &job->ranks.items->process : NULL;
	int64_t next, end;

	if (!first || first->local_world_size < 0 || first->local_rank < 0 ||
	    first->local_rank > first->rank)
		return;
	next = first->rank - first->local_rank;
	end = next + first->local_world_size;
	vec_for_each(rank, &job->ranks) {
		if (rank->process.rank > next && next < end)
			spans_add(missing, next, MIN(rank->process.rank, end) - 1);
		next = MAX(next, (int64_t)rank->process.rank + 1);
	}
	if (next < end)
		spans_add(missing, next, end - 1);
}

static struct finding *add_death(struct judgement *judgement, const struct watched_rank *rank,
				 const char *who, int status, enum severity severity)
{
	struct report *report = judgement->report;
	struct finding *finding =
		add(judgement, "crash", severity, WIFSIGNALED(status) ? "killed" : "exit", rank);

	finding->summary = say(report, "%s %s, and its parent has not collected it.", who,
			       say_status(report, status));
	finding->advice = "Read the end of its log.";
	return finding;
}

static bool is_one_number(const span_set *set)
{
	return set->count == 1 && set->items->first == set->items->last;
}

/* A zombie has no variables left, so only its parent shows that it was a rank. */
static void find_zombies(struct judgement *judgement, span_set *missing)
{
	const struct watched_job *job = judgement->job;
	struct report *report = judgement->report;
	const struct zombie *only = NULL;
	size_t siblings = 0;

	vec_for_each(zombie, &job->zombies) {
		siblings += zombie->is_sibling;
		only = zombie->is_sibling ? zombie : only;
	}
	vec_for_each(zombie, &job->zombies) {
		bool was_rank = zombie->is_sibling && missing->count;
		bool is_known = zombie == only && siblings == 1 && is_one_number(missing);
		int32_t number = is_known ? (int32_t)missing->items->first : -1;
		struct finding *finding;

		if (!zombie->stat.exit_status)
			continue;
		finding = add_death(
			judgement, NULL,
			is_known ? say(report, "rank %d", number)
				 : say(report, "%s (pid %d)", zombie->stat.comm, zombie->pid),
			zombie->stat.exit_status, was_rank ? SEVERITY_ERROR : SEVERITY_INFO);
		finding->rank = number;
		finding->pid = zombie->pid;
		missing->count -= is_known;
	}
}

static void find_ended(struct judgement *judgement)
{
	struct report *report = judgement->report;
	span_set missing = { 0 };
	struct finding *finding;

	list_missing(judgement->job, &missing);
	find_zombies(judgement, &missing);
	vec_for_each(rank, &judgement->job->ranks) {
		if (rank->exit_status > 0)
			add_death(judgement, rank, say_watched(report, rank), rank->exit_status,
				  SEVERITY_ERROR);
		else if (rank->ended && rank->process.rank >= 0)
			spans_add(&missing, rank->process.rank, rank->process.rank);
	}
	spans_tidy(&missing);
	if (missing.count) {
		finding = add(judgement, "hang",
			      judgement->waiting.count ? SEVERITY_ERROR : SEVERITY_INFO,
			      "rank_gone", NULL);
		finding->rank = is_one_number(&missing) ? (int32_t)missing.items->first : -1;
		finding->summary = say(report, "%s %s not running%s.", say_ranks(report, &missing),
				       is_one_number(&missing) ? "is" : "are",
				       judgement->waiting.count ? ", and others wait" : "");
		finding->advice = "Read the end of the job's log.";
	}
	vec_free(&missing);
}

/* The one rank that seldom waits while each of the others does, or NULL. */
static const struct watched_rank *find_awaited(const struct watched_job *job)
{
	const struct watched_rank *least = NULL;
	double own = 2, others = 2;

	vec_for_each(rank, &job->ranks) {
		double share = share_of_looks(rank, rank->looks_waiting);

		if (!is_live_rank(rank))
			continue;
		if (rank->stacks_refused)
			return NULL;
		others = MIN(others, MAX(own, share));
		least = share < own ? rank : least;
		own = MIN(own, share);
	}
	return others <= 1 && others >= WAITS && own <= SELDOM * others ? least : NULL;
}

/* By the line if there is one: a thread that is blocked there also runs there now and then. */
static unsigned looks_like(const struct watched_rank *rank, const struct watched_place *wanted)
{
	const struct watched_place *place;
	unsigned looks = 0;

	map_for_each(place, &rank->places) {
		if (place->where == wanted->where &&
		    (*place->where ||
		     (place->call == wanted->call && strcmp(place->state, wanted->state) == 0)))
			looks += place->looks;
	}
	return looks;
}

/* Where more than half of the ranks mostly are, or NULL. */
static const struct watched_place *find_common_place(const struct watched_job *job)
{
	vec_for_each(candidate, &job->ranks) {
		size_t live = 0, there = 0;

		if (!is_live_rank(candidate))
			continue;
		vec_for_each(rank, &job->ranks) {
			live += is_live_rank(rank);
			there += is_live_rank(rank) &&
				 share_of_looks(rank, looks_like(rank, candidate->usual)) >= MOSTLY;
		}
		if (2 * there > live)
			return candidate->usual;
	}
	return NULL;
}

static void remark(struct judgement *judgement, const struct watched_rank *rank, const char *cause,
		   const char *how)
{
	struct report *report = judgement->report;

	add(judgement, "differs", SEVERITY_INFO, cause, rank)->summary =
		say(report, "%s %s. It was %s in %u of %u looks.", say_watched(report, rank), how,
		    say_place(report, rank->usual), rank->usual->looks, rank->looks);
}

static void find_odd_ranks(struct judgement *judgement)
{
	const struct watched_rank *awaited = find_awaited(judgement->job);
	const struct watched_place *common = find_common_place(judgement->job);
	struct report *report = judgement->report;

	vec_for_each(rank, &judgement->job->ranks) {
		if (!rank->usual || rank->ended || was_always(rank, PLACE_STOPPED))
			continue;
		if (rank == awaited)
			remark(judgement, rank, "awaited", "does not wait, and the other ranks do");
		else if (was_always(rank, PLACE_UNINTERRUPTIBLE))
			remark(judgement, rank, "uninterruptible", "stays inside the kernel");
		else if (share_of_looks(rank, rank->looks_waiting) >= WAITS)
			continue;
		else if (common && is_live_rank(rank) && !looks_like(rank, common))
			remark(judgement, rank, "elsewhere",
			       say(report, "is elsewhere than most ranks, which are %s",
				   say_place(report, common)));
		else if (rank->cpu_wait >= STARVED)
			remark(judgement, rank, "cpu_contention",
			       say(report, "waits for a CPU for %.0f%% of the time",
				   100 * rank->cpu_wait));
	}
}

static void judge_job(struct judgement judgement)
{
	vec_for_each(rank, &judgement.job->ranks) {
		if (is_live_rank(rank) && share_of_looks(rank, rank->looks_waiting) >= WAITS &&
		    !was_always(rank, PLACE_STOPPED))
			spans_add(&judgement.waiting, rank->process.rank, rank->process.rank);
	}
	find_stopped(&judgement);
	find_ended(&judgement);
	find_odd_ranks(&judgement);
	vec_free(&judgement.waiting);
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return a->severity != b->severity ? COMPARE(a->severity, b->severity)
					  : COMPARE(a->order, b->order);
}

void judge_watch(const struct watch *watch, struct report *report)
{
	struct host host;

	*report = (struct report){ VERDICT_CANNOT_JUDGE, watch->duration, .host_count = 1 };
	host_describe(&host);
	vec_for_each(job, &watch->jobs) {
		judge_job(
			(struct judgement){ job, report, say(report, "%s", host.names.nodename) });
		report->rank_count += job->found->ranks;
	}
	vec_for_each(finding, &report->findings) {
		finding->order = finding - report->findings.items;
		if (finding->severity == SEVERITY_ERROR)
			report->verdict = VERDICT_PROBLEM;
	}
	vec_sort(&report->findings, compare_findings);
}
