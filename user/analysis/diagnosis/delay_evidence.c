/* The evidence for each cause of a delay: who, which quota, which file. */
#include "analysis/diagnosis/context.h"

#define PREEMPTORS_SHOWN 3

static int64_t time_of_namesakes(const struct step_history *history, const struct tally *preemptor)
{
	size_t length = strcspn(preemptor->name, "(");
	const struct tally *tally;
	int64_t time = 0;

	map_for_each(tally, &history->tallies) {
		if (tally->part == preemptor->part && strcspn(tally->name, "(") == length &&
		    strncmp(tally->name, preemptor->name, length) == 0)
			time += tally->time;
	}
	return time;
}

/* A wait goes to whoever began it, so a pool of busy workers counts as one against a passer-by. */
static const struct tally *top_preemptor(const struct step_history *history)
{
	const struct tally *tally, *top = NULL;
	int64_t most = 0;

	map_for_each(tally, &history->tallies) {
		int64_t time =
			tally->part == TIME_CPU_CONTENTION ? time_of_namesakes(history, tally) : 0;

		if (time > most || (top && time == most && tally->time > top->time)) {
			top = tally;
			most = time;
		}
	}
	return top;
}

static const char *explain_contention(const struct diagnosis_context *context,
				      struct finding *finding, const struct job_process *process,
				      const struct tally *top)
{
	const struct tally *tally;
	struct report *report = context->report;
	const char *cpus = process->affinity ? event_label(process->affinity, FIELD_CPUS) : "";
	span_set sharing = { 0 };
	size_t shown = 0;

	map_for_each(tally, &process->history.tallies) {
		if (tally->part == TIME_CPU_CONTENTION && tally != top &&
		    tally->time >= top->time / 4 && shown++ < PREEMPTORS_SHOWN)
			fact_item(report, finding, "also_preempted_by", tally->name);
	}
	fact_text(report, finding, "affinity", cpus);
	if (process->affinity)
		fact_text(report, finding, "affinity_before",
			  event_label(process->affinity, FIELD_PREVIOUS));
	vec_for_each(rank, &context->ranks) {
		const struct job_process *other = rank->process;

		if (other != process && other->host == process->host && other->affinity &&
		    strcmp(event_label(other->affinity, FIELD_CPUS), cpus) == 0)
			ranks_add(&sharing, other);
	}
	fact_text(report, finding, "ranks_with_same_affinity", say_list(report, &sharing));
	vec_free(&sharing);
	return top ? say(report, ", behind %s", top->name) : "";
}

static const char *explain_throttling(struct report *report, struct finding *finding,
				      const struct event *throttle)
{
	int64_t quota = event_int(throttle, FIELD_QUOTA_NS, -1);
	int64_t period = event_int(throttle, FIELD_PERIOD_NS, -1);

	fact_text(report, finding, "cgroup", event_label(throttle, FIELD_CGROUP));
	fact_duration(finding, "quota_ns", quota);
	fact_duration(finding, "period_ns", period);
	return say(report, " (%.2f CPUs for %s)", percent(quota, period) / 100,
		   event_label(throttle, FIELD_CGROUP));
}

/* A DataLoader is slow because its workers are, and their files may say why. */
static void explain_workers(const struct diagnosis_context *context, struct finding *finding,
			    const struct job_process *process)
{
	const struct tally *top = NULL;

	vec_for_each(worker, &context->job->processes) {
		if ((*worker)->leader != process || *worker == process)
			continue;
		for (enum time_part part = TIME_PAGE_FAULTS; part <= TIME_IO; part++) {
			const struct tally *tally = history_top(&(*worker)->history, part);

			top = tally && (!top || tally->time > top->time) ? tally : top;
		}
	}
	if (top && top->time >= finding->cost / 10)
		fact_text(context->report, finding, "file_of_workers", top->name);
}

const char *explain_delay(const struct diagnosis_context *context, struct finding *finding,
			  const struct job_process *process, enum time_part cause)
{
	const struct tally *top = cause == TIME_CPU_CONTENTION
					  ? top_preemptor(&process->history)
					  : history_top(&process->history, cause);
	const struct time_part_info *part = &time_parts[cause];
	struct report *report = context->report;

	if (top && part->evidence) {
		fact_text(report, finding, part->evidence, top->name);
		finding->where = say(report, "%s", top->where);
	}
	if (cause == TIME_CPU_CONTENTION)
		return explain_contention(context, finding, process, top);
	if (cause == TIME_CPU_THROTTLED && process->throttle)
		return explain_throttling(report, finding, process->throttle);
	if (cause == TIME_DATALOADER)
		explain_workers(context, finding, process);
	return top && part->in_summary && *top->name ? say(report, " (%s)", top->name) : "";
}
