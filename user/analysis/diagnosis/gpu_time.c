/* Where the time of a job's GPUs went, in a trace that has their kernels. */
#include "analysis/diagnosis/context.h"
#include "base/text.h"
#include "trace/step_finder.h"

#define IDLE_ROWS_KEPT 12
#define LIMITING_SHARE 0.2

/* One part in one range, on all the job's GPUs. */
struct idle_sum {
	struct idle_row row;
	struct map resources, lines; /* -> int64_t */
};

struct gpu_shares gpu_shares_of(const struct gpu_use *device)
{
	const struct cover *covers = device->covers;
	int64_t span = device->last - device->first - device->unseen;
	int64_t exposed = covers[COVER_KERNELS].time - covers[COVER_COMPUTING].time;

	return (struct gpu_shares){
		.span = span,
		.computing = covers[COVER_COMPUTING].time,
		.communication = exposed,
		.hidden_communication = covers[COVER_COMMUNICATION].time - exposed,
		.copying = covers[COVER_ANYTHING].time - covers[COVER_KERNELS].time,
		.idle = span - covers[COVER_ANYTHING].time,
	};
}

const struct gpu_use *busiest_gpu(const struct job_process *process)
{
	const struct gpu_use *device, *busiest = NULL;

	if (!process->gpu)
		return NULL;
	map_for_each(device, &process->gpu->devices) {
		if (!busiest ||
		    device->covers[COVER_ANYTHING].time > busiest->covers[COVER_ANYTHING].time)
			busiest = device;
	}
	return busiest;
}

static void add_time(int64_t *sum, int64_t time)
{
	*sum = MIN(*sum + MIN(time, INT64_MAX / 2), INT64_MAX / 2);
}

static void add_idle(struct report *report, struct map *sums, const struct gpu_activity *activity,
		     const struct idle_time *idle)
{
	const char *range = say(report, "%s", gpu_range_name(activity, idle->range));
	const uintptr_t key[] = { idle->part, (uintptr_t)range };
	struct idle_sum *sum = map_obtain(sums, key, sizeof(key), sizeof(*sum), NULL);

	sum->row.part = idle->part;
	sum->row.range = range;
	add_time(&sum->row.time, idle->time);
	if (*idle->resource && strcmp(idle->resource, range) != 0)
		add_time(map_obtain_text(&sum->resources, idle->resource, sizeof(int64_t), NULL),
			 idle->time);
	if (*idle->where)
		add_time(map_obtain_text(&sum->lines, idle->where, sizeof(int64_t), NULL),
			 idle->time);
}

/* The text with the most time, if that is enough of `whole` to speak for it. Empties the map. */
static const char *take_largest(struct report *report, struct map *times, int64_t whole)
{
	const int64_t *time, *largest = NULL;
	const char *text;

	map_for_each(time, times)
		largest = !largest || *time > *largest ? time : largest;
	text = largest && *largest >= whole / 4 ? say(report, "%s", (const char *)map_key(largest))
						: "";
	map_clear(times);
	return text;
}

static int compare_idle(const void *left, const void *right)
{
	return COMPARE(((const struct idle_row *)right)->time,
		       ((const struct idle_row *)left)->time);
}

static void add_idle_rows(const struct diagnosis_context *context, struct step_table *table)
{
	struct report *report = context->report;
	const struct idle_time *idle;
	struct map sums = { 0 };
	struct idle_sum *sum;

	vec_for_each(process, &context->job->processes) {
		if (!has_gpu_activity((*process)->gpu))
			continue;
		map_for_each(idle, &(*process)->gpu->idle)
			add_idle(report, &sums, (*process)->gpu, idle);
	}
	map_for_each(sum, &sums) {
		sum->row.resource = take_largest(report, &sum->resources, sum->row.time);
		sum->row.where = take_largest(report, &sum->lines, sum->row.time);
		sum->row.time /= (int64_t)table->gpus.count;
		*vec_add(&table->idle) = sum->row;
	}
	map_clear(&sums);
	vec_sort(&table->idle, compare_idle);
	table->idle.count = MIN(table->idle.count, IDLE_ROWS_KEPT);
}

void add_gpu_times(const struct diagnosis_context *context, struct step_table *table)
{
	const struct gpu_use *device;

	vec_for_each(each, &context->job->processes) {
		const struct job_process *process = *each;
		const struct rank_state *rank = state_of(context, process);

		if (!has_gpu_activity(process->gpu))
			continue;
		map_for_each(device, &process->gpu->devices)
			*vec_add(&table->gpus) =
				(struct gpu_row){ process->rank,
						  process->pid,
						  say(context->report, "%s", process->host->name),
						  device->device,
						  say(context->report, "%s", device->model),
						  device->kernels,
						  gpu_shares_of(device),
						  rank ? rank->kernel_pace : 0 };
	}
	if (table->gpus.count)
		add_idle_rows(context, table);
	context->report->has_kernels |= table->gpus.count > 0;
}

bool has_gpu_times(const struct diagnosis_context *context)
{
	vec_for_each(process, &context->job->processes) {
		if (has_gpu_activity((*process)->gpu))
			return true;
	}
	return false;
}

/* A GPU that idles with work in its queue runs what the file lacks, or waits for another's. */
static int64_t starved_time(const struct gpu_use *device)
{
	return gpu_shares_of(device).idle - device->queued;
}

/*
 * The GPU's span lacks the time before its first work, which matters in a profile of few steps. Its
 * mean step has the work of pauses too. So the larger of two estimates holds.
 */
int64_t most_gain_from_host(const struct job_process *process, int64_t turn)
{
	const struct gpu_use *device = busiest_gpu(process);
	int64_t span = device ? gpu_shares_of(device).span : 0, starved, by_share;

	if (!span || !process->gpu->step_count)
		return turn;
	starved = starved_time(device);
	by_share = (int64_t)((double)starved / (double)span * (double)turn);
	return MAX(by_share, turn - (span - starved) / (int64_t)process->gpu->step_count);
}

const char *range_that_starves(const struct diagnosis_context *context,
			       const struct job_process *process, int64_t each_step)
{
	struct map excess = { 0 }; /* by range -> double, over the mean peer's */
	const double *time, *most = NULL;
	const struct idle_time *idle;
	const char *name = NULL;

	if (!has_gpu_activity(process->gpu))
		return NULL;
	vec_for_each(rank, &context->ranks) {
		const struct gpu_activity *activity = rank->process->gpu;
		double weight =
			rank->process == process ? 1 : -1 / (double)(context->ranks.count - 1);

		if (!has_gpu_activity(activity))
			continue;
		map_for_each(idle, &activity->idle)
			*(double *)map_obtain_text(&excess, idle->range, sizeof(double), NULL) +=
				weight * (double)idle->time;
	}
	map_for_each(time, &excess)
		most = !most || *time > *most ? time : most;
	if (most && 2 * *most >= (double)each_step * (double)process->gpu->step_count)
		name = say(context->report, "%s", gpu_range_name(process->gpu, map_key(most)));
	map_clear(&excess);
	return name && *name && !text_starts_with(name, "ProfilerStep#") ? name : NULL;
}

static bool idles_for_input(const struct gpu_activity *activity)
{
	const struct idle_time *idle;
	double all = 0, input = 0;

	map_for_each(idle, &activity->idle) {
		all += idle->part == TIME_PARTS ? 0 : (double)idle->time;
		input += idle->part == TIME_DATALOADER ||
					 step_part_of_label(idle->range) == PART_DATALOADER
				 ? (double)idle->time
				 : 0;
	}
	return input >= all / 2;
}

/* By the GPU that waits least for its peers, since the others also wait for that one. */
enum bound bound_of_gpus(const struct diagnosis_context *context)
{
	const struct job_process *pacer = NULL;
	struct gpu_shares least = { 0 };
	int64_t starved = 0;

	vec_for_each(process, &context->job->processes) {
		const struct gpu_use *device = busiest_gpu(*process);

		if (device &&
		    (!pacer || gpu_shares_of(device).communication < least.communication)) {
			pacer = *process;
			least = gpu_shares_of(device);
			starved = starved_time(device);
		}
	}
	if (!pacer || !least.span)
		return BOUND_UNKNOWN;
	if ((double)MAX(starved, least.communication) < LIMITING_SHARE * (double)least.span)
		return BOUND_GPU;
	if (least.communication > starved)
		return BOUND_COMMUNICATION;
	return idles_for_input(pacer->gpu) ? BOUND_INPUT : BOUND_HOST;
}
