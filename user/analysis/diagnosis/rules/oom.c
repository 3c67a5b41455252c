/* oom: the kernel killed a process for want of host memory. */
#include "analysis/diagnosis/context.h"

#define PAGE_SIZE 4096

/* What the processes of one role have taken since the job began its steps, or else since they
 * began. */
struct growth {
	int64_t allocated, faulted;
	size_t processes;
	const struct job_process *most;
	int64_t most_allocated;
};

/* The first after that time, or else the last. */
static const struct footprint *reading_at(const struct job_process *process, int64_t time)
{
	const struct footprint *found = NULL;

	vec_for_each(reading, &process->footprints.list)
		found = !found || found->time < time ? reading : found;
	return found;
}

static void add_growth(struct growth *growth, const struct job_process *process, int64_t from,
		       int64_t until)
{
	const struct footprint *first = reading_at(process, from),
			       *last = reading_at(process, until);
	int64_t allocated;

	if (!first || (process->ended && process->end < until - NS_PER_S))
		return;
	allocated = MAX(last->held[HOLDING_MEMORY] - first->held[HOLDING_MEMORY], 0);
	/* A fork starts its count of faults from zero. */
	growth->faulted +=
		MIN(MIN(MAX(last->faults - (process->first_seen >= from ? 0 : first->faults), 0),
			INT32_MAX) *
			    PAGE_SIZE,
		    MAX(last->held[HOLDING_MEMORY], 0));
	growth->allocated += allocated;
	growth->processes++;
	if (!growth->most || allocated > growth->most_allocated)
		growth->most = process, growth->most_allocated = allocated;
}

/* When the victim's rank ended its first step, or started its first worker that is still there. */
static int64_t start_of_work(const struct diagnosis_context *context,
			     const struct job_process *victim)
{
	const struct job_process *leader = victim->leader ? victim->leader : victim;
	int64_t start = leader->history.first.end ? leader->history.first.end : leader->first_seen;

	vec_for_each(process, &context->job->processes) {
		if ((*process)->ppid == leader->pid && (*process)->host == leader->host &&
		    leader->history.first.end &&
		    process_seen_until(*process) >= victim->oom->ts - NS_PER_S)
			start = MIN(start, (*process)->first_seen);
	}
	return start;
}

/*
 * A page that a forked worker writes to becomes its own copy. That shows in the limit's usage and
 * in the worker's faults, but not in its size.
 */
static const char *explain_growth(const struct diagnosis_context *context, struct finding *finding,
				  const struct job_process *victim)
{
	int64_t from = start_of_work(context, victim), until = victim->oom->ts, copied = 0;
	const struct footprint *before = reading_at(victim->leader ? victim->leader : victim, from);
	struct growth ranks = { 0 }, workers = { 0 };
	struct report *report = context->report;

	vec_for_each(process, &context->job->processes) {
		if ((*process)->host == victim->host)
			add_growth((*process)->leader == *process ? &ranks : &workers, *process,
				   from, until);
	}
	if (!before)
		return "";
	if (before->available > 0)
		copied = MIN(before->available - ranks.allocated - workers.allocated,
			     workers.faulted - workers.allocated);
	fact_number(finding, "ranks_grew_bytes", ranks.allocated);
	fact_number(finding, "workers_grew_bytes",
		    workers.processes ? workers.allocated + MAX(copied, 0) : -1);
	if (copied > MAX(ranks.allocated, workers.allocated)) {
		finding->action = ACTION_FIX_CODE;
		finding->advice =
			"Reading a Python object writes to its page. Keep the dataset in a NumPy array, a tensor or an Arrow table, not in a list or a dict.";
		return say(
			report,
			" The memory went to %zu DataLoader workers or other children, which made %s of private copies of pages that they shared with their ranks.",
			workers.processes, format_bytes((uint64_t)copied).text);
	}
	if (workers.allocated > ranks.allocated)
		return say(report, " The workers had grown by %s, most of all %s.",
			   format_bytes((uint64_t)workers.allocated).text,
			   say_who(report, workers.most));
	return ranks.allocated > 0 ? say(report, " Most of all %s had grown, by %s.",
					 say_who(report, ranks.most),
					 format_bytes((uint64_t)ranks.most_allocated).text)
				   : "";
}

static const char *explain_limit(struct report *report, struct finding *finding,
				 const struct job_process *victim)
{
	const struct event *latest = victim->footprints.latest ? victim->footprints.latest
				     : victim->leader	       ? victim->leader->footprints.latest
							       : NULL;
	int64_t limit = latest ? event_int(latest, FIELD_LIMIT_BYTES, -1) : -1;

	if (limit < 0)
		return "";
	fact_number(finding, "limit_bytes", limit);
	fact_text(report, finding, "limit_of",
		  event_has(latest, FIELD_CGROUP) ? event_label(latest, FIELD_CGROUP) : "the host");
	return say(report,
		   event_has(latest, FIELD_CGROUP) ? ", at the cgroup's limit of %s"
						   : ", with the host's %s used up",
		   format_bytes((uint64_t)limit).text);
}

void rule_oom(const struct diagnosis_context *context)
{
	struct report *report = context->report;
	const struct job_process *victim = NULL;
	struct finding *finding;
	const char *cgroup, *limit;
	int64_t count = 0;
	bool is_worker;

	vec_for_each(process, &context->job->processes) {
		count += (*process)->oom != NULL;
		if ((*process)->oom && (!victim || (*process)->oom->ts < victim->oom->ts))
			victim = *process;
	}
	if (!victim)
		return;
	cgroup = event_text(victim->oom, FIELD_CGROUP, victim->cgroup);
	is_worker = victim->is_worker && !victim->progress_count;
	finding = add_job_finding(context, "oom", SEVERITY_ERROR, "host_memory", victim);
	finding_began(finding, victim->oom->ts, PRECEDENCE_STOPPED);
	finding_stack(report, finding, victim->exit ? victim->exit->stack : NULL);
	finding->advice =
		is_worker
			? "Lower the DataLoader's num_workers or prefetch_factor, or raise the memory limit."
			: "Raise the memory limit, or look for what grows from step to step.";
	limit = explain_limit(report, finding, victim);
	if (!*limit)
		finding->advice =
			say(report, "%s The kernel's log (dmesg) says which limit was reached.",
			    finding->advice);
	finding->summary =
		say(report, "%s was killed by the kernel for want of host memory%s%s%s.%s",
		    say_who(report, victim), *cgroup ? ", in cgroup " : "", cgroup, limit,
		    explain_growth(context, finding, victim));
	fact_text(report, finding, "victim", victim->comm);
	fact_text(report, finding, "role", is_worker ? "worker" : victim->rank >= 0 ? "rank" : "");
	fact_text(report, finding, "cgroup", cgroup);
	if (count > 1)
		fact_number(finding, "later_victims", count - 1);
}
