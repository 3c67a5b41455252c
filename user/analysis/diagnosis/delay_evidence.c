/* The evidence for each cause of a delay: who, which quota, which file. */
#include "analysis/diagnosis/context.h"

#define PREEMPTORS_SHOWN 3

static const char *name_top(struct report *report, struct finding *finding, const char *key,
			    const struct tally *top)
{
	if (!top)
		return "";
	fact_text(report, finding, key, top->name);
	finding->where = say(report, "%s", top->where);
	return top->name;
}

static const char *explain_contention(const struct diagnosis_context *context,
				      struct finding *finding, const struct job_process *process)
{
	const struct tally *top = history_top(&process->history, TALLY_PREEMPTOR), *tally;
	struct report *report = context->report;
	const char *cpus = process->affinity ? event_label(process->affinity, FIELD_CPUS) : "";
	span_set sharing = { 0 };
	size_t shown = 0;

	name_top(report, finding, "preempted_by", top);
	map_for_each(tally, &process->history.tallies) {
		if (tally->kind == TALLY_PREEMPTOR && tally != top &&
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

	vec_for_each(worker, &context->processes) {
		if ((*worker)->rank != process->rank || *worker == process)
			continue;
		for (enum tally_kind kind = TALLY_FILE; kind <= TALLY_FAULTS; kind++) {
			const struct tally *tally = history_top(&(*worker)->history, kind);

			top = tally && (!top || tally->time > top->time) ? tally : top;
		}
	}
	if (top && top->time >= finding->cost / 10)
		fact_text(context->report, finding, "file_of_workers", top->name);
}

const char *explain_delay(const struct diagnosis_context *context, struct finding *finding,
			  const struct job_process *process, enum time_part cause)
{
	const struct step_history *history = &process->history;
	struct report *report = context->report;
	const char *file = "";

	if (cause == TIME_CPU_CONTENTION)
		return explain_contention(context, finding, process);
	if (cause == TIME_CPU_THROTTLED && process->throttle)
		return explain_throttling(report, finding, process->throttle);
	if (cause == TIME_GC)
		name_top(report, finding, "collection", history_top(history, TALLY_GC));
	if (cause == TIME_DATALOADER) {
		name_top(report, finding, "loader", history_top(history, TALLY_DATALOADER));
		explain_workers(context, finding, process);
	}
	if (cause == TIME_IO || cause == TIME_PAGE_FAULTS)
		file = name_top(report, finding, "file",
				history_top(history, cause == TIME_IO ? TALLY_FILE : TALLY_FAULTS));
	return *file ? say(report, " (%s)", file) : "";
}
