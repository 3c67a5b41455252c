#include "analysis/diagnosis/helpers.h"

#include <inttypes.h>

#define POOL_MEMBER 500	   /* it has run for this fraction of the time of the busiest thread */
#define GENERATIONS 3	   /* for a fork server, or a pool in a worker */
#define STARVED_SHARE 0.33 /* of their time, spent waiting for a CPU */
/* A thread tends to lose its CPU at a system call, which says little about where it works. */
#define OWN_TIME (ANY_PART & ~PART_BIT(TIME_CPU_CONTENTION))

/* All of them as one step, so its times are sums. */
struct helpers {
	struct account account;
	const struct job_process *first;
	size_t count;
};

int64_t cpus_of(const struct job_process *process)
{
	const char *list = process->affinity ? event_label(process->affinity, FIELD_CPUS) : "";
	int64_t count = 0;

	for (char *end; *list >= '0' && *list <= '9'; list = end + (*end == ',')) {
		int64_t first = (uint16_t)strtol(list, &end, 10);

		count += 1 + (*end == '-' ? (uint16_t)strtol(end + 1, &end, 10) - first : 0);
	}
	return count;
}

int64_t pool_size(const struct model *model, const struct job_process *process)
{
	const struct job_thread *thread;
	int64_t most = 0, count = 1;

	map_for_each(thread, &model->threads) {
		if (thread->process == process)
			most = MAX(most, thread->ran);
	}
	map_for_each(thread, &model->threads)
		count += thread->process == process && thread->has_main_name && !thread->is_main &&
			 !thread->runs_python && thread->ran > most / POOL_MEMBER &&
			 thread->queued > thread->ran / 2;
	return count;
}

/* Returns whether any was in the time of the delay. */
static bool add_periods(struct helpers *helpers, const struct job_process *process,
			const struct periods *periods, const struct delay *delay)
{
	const struct account *waiting = delay->difference.more;
	bool any = false;

	vec_for_each(period, &periods->list) {
		int64_t overlap =
			MIN(period->end, waiting->until) - MAX(period->start, waiting->from);

		if (overlap <= 0)
			continue;
		account_add_some(&helpers->account, process, period,
				 (double)overlap / (double)step_turn(period));
		helpers->account.steps = 1;
		any = true;
	}
	return any;
}

static bool descends_from(const struct job_process *process, const struct job_process *ancestor)
{
	for (int i = 0; process && i < GENERATIONS; i++) {
		if (process->ppid == ancestor->pid)
			return true;
		process = host_process(process->host, process->ppid);
	}
	return false;
}

static void add_workers(const struct diagnosis_context *context, struct helpers *helpers,
			const struct delay *delay)
{
	const struct job_process *process;

	map_for_each(process, &context->model->processes) {
		if (process->host != delay->process->host || process->history.closed ||
		    !descends_from(process, delay->process) ||
		    !add_periods(helpers, process, &process->samples.main, delay))
			continue;
		helpers->first = helpers->first ? helpers->first : process;
		helpers->count++;
	}
}

/* Workers that run no Python have no samples, but their files are still known. */
static void name_file_of_workers(const struct diagnosis_context *context, struct finding *finding,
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

static const char *explain_starving(const struct diagnosis_context *context,
				    struct finding *finding, const struct helpers *helpers)
{
	const struct account *account = &helpers->account;
	const struct job_process *worker = helpers->first;
	int64_t busy = account->time - account->parts[TIME_OTHER], cpus = cpus_of(worker);
	int64_t queued = account->parts[TIME_CPU_CONTENTION];
	struct report *report = context->report;

	if ((double)queued < STARVED_SHARE * (double)busy)
		return "";
	fact_number(finding, "percent_of_workers_time_without_cpu", (int64_t)percent(queued, busy));
	if (worker->throttle && worker->throttled * (int64_t)helpers->count >= queued / 3) {
		finding->advice =
			"Raise the CPU limit that the workers share, or make their work cheaper.";
		return say(report, ", and their CPU quota runs out%s",
			   explain_throttling(report, finding, worker->throttle));
	}
	if (!cpus)
		return ", and they wait for a CPU";
	fact_text(report, finding, "affinity_of_workers",
		  event_label(worker->affinity, FIELD_CPUS));
	finding->advice =
		"More workers would not help, since they wait for CPUs. Let them run on more CPUs, or make their work cheaper.";
	return say(report, ", and they compete for %" PRId64 " CPU%s (%s)", cpus,
		   cpus == 1 ? "" : "s", event_label(worker->affinity, FIELD_CPUS));
}

static const char *say_doing(struct report *report, const struct culprit *culprit)
{
	if (*culprit->resource)
		return say(report, "waiting for %s in %s", culprit->resource,
			   say_line(report, culprit->line));
	return say(report, "%s in %s", culprit->part == TIME_SLEEP ? "asleep" : "busy",
		   say_line(report, culprit->line));
}

/* Its line becomes the finding's, if it takes a fair part of the time that was waited. */
static bool blame(const struct diagnosis_context *context, struct finding *finding,
		  const struct delay *delay, const struct helpers *helpers, uint32_t parts,
		  struct culprit *culprit)
{
	struct difference all = difference_of(&helpers->account, NULL);
	int64_t waited =
		delay->difference.parts[delay->cause] * (int64_t)delay->difference.more->steps;
	struct report *report = context->report;

	*culprit = find_culprit(&all, parts, &report->texts);
	if (!culprit->line || culprit->time < waited / 4)
		return false;
	fact_text(report, finding, "waits_at", finding->where);
	finding->where = say(report, "%s", culprit->line->where);
	return true;
}

static const char *follow_into_workers(const struct diagnosis_context *context,
				       struct finding *finding, const struct delay *delay)
{
	struct report *report = context->report;
	struct helpers helpers = { 0 };
	struct culprit culprit;
	const char *more = "";

	add_workers(context, &helpers, delay);
	if (helpers.first && blame(context, finding, delay, &helpers, OWN_TIME, &culprit)) {
		fact_number(finding, "workers", (int64_t)helpers.count);
		fact_text(report, finding,
			  *culprit.resource == '/' ? "file_of_workers" : "peer_of_workers",
			  culprit.resource);
		more = say(report, "; its workers are %s%s", say_doing(report, &culprit),
			   explain_starving(context, finding, &helpers));
	}
	if (!*more && delay->cause == TIME_DATALOADER)
		name_file_of_workers(context, finding, delay->process);
	if (!helpers.count && delay->cause == TIME_DATALOADER && delay->culprit.line &&
	    delay->culprit.line->kind == WORK_OWN)
		finding->advice =
			"This runs in the rank itself. Give the DataLoader workers, with num_workers, or make the work cheaper.";
	account_clear(&helpers.account);
	return more;
}

static const char *follow_into_threads(const struct diagnosis_context *context,
				       struct finding *finding, const struct delay *delay)
{
	const struct samples *samples = &delay->process->samples;
	bool for_gil = delay->cause == TIME_GIL;
	struct report *report = context->report;
	struct helpers helpers = { 0 };
	struct culprit culprit;
	const char *more = "";

	add_periods(&helpers, delay->process, &samples->other, delay);
	if (delay->process->history.closed)
		add_periods(&helpers, delay->process, &samples->main, delay);
	if (blame(context, finding, delay, &helpers,
		  for_gil ? ANY_PART | HOLDING_GIL : OWN_TIME & ~PART_BIT(TIME_GIL), &culprit))
		more = for_gil ? say(report, "; another thread holds it in %s",
				     say_line(report, culprit.line))
			       : say(report, "; another thread is %s", say_doing(report, &culprit));
	account_clear(&helpers.account);
	return more;
}

int64_t cpu_of_workers(const struct diagnosis_context *context, const struct delay *delay)
{
	struct helpers helpers = { 0 };
	int64_t time;

	add_workers(context, &helpers, delay);
	time = helpers.account.parts[TIME_PYTHON];
	account_clear(&helpers.account);
	return per_step(delay->difference.more, time);
}

const char *follow_into_helpers(const struct diagnosis_context *context, struct finding *finding,
				const struct delay *delay)
{
	const char *more = "";

	if (delay->cause == TIME_DATALOADER || delay->cause == TIME_BLOCKED)
		more = follow_into_workers(context, finding, delay);
	if (!*more && (delay->cause == TIME_GIL || delay->cause == TIME_BLOCKED))
		more = follow_into_threads(context, finding, delay);
	return more;
}
