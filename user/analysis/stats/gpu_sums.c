/* What ran on the GPUs: kernels by name, and copies and memsets by time and by size. */
#include "analysis/stats/report.h"
#include "trace/transfers.h"

static bool is_kernel(const struct event_type *type)
{
	return type_is(type, CLASS_GPU_KERNEL);
}

static void add_time(void *state, const struct event *event)
{
	group_add(group_named(state, gpu_operation_name(event), sizeof(struct group)), event);
}

static void finish_kernels(void *state, struct rows *rows)
{
	struct groups *groups = state;

	groups_sort(groups, rows);
	vec_for_each(group, &groups->sorted) {
		row_timing(rows, groups, *group);
		row_symbol(rows, (*group)->name);
		row_end(rows);
	}
	groups_free(groups);
}

const struct stats_report cuda_gpu_kern_sum_report = {
	.name = "cuda_gpu_kern_sum",
	.title = "CUDA GPU Kernel Summary",
	.columns = REPORT_COLUMNS(TIMING_COLUMNS("Instances"), "Name"),
	.needs = "kernels timed on a GPU",
	.advice = IMPORT_ADVICE("cuda_launch_sum counts a recording's launches."),
	.state_size = sizeof(struct groups),
	.wants = is_kernel,
	.add = add_time,
	.size = groups_size,
	.finish = finish_kernels,
};

#define NEEDS_TRANSFERS "copies or memsets timed on a GPU"
#define TRANSFERS_ADVICE IMPORT_ADVICE("cuda_mem_sum adds up a recording's calls.")

const struct stats_report cuda_gpu_mem_time_sum_report = {
	.name = "cuda_gpu_mem_time_sum",
	.title = "CUDA GPU MemOps Summary (by Time)",
	.columns = REPORT_COLUMNS(TIMING_COLUMNS("Count"), "Operation"),
	.needs = NEEDS_TRANSFERS,
	.advice = TRANSFERS_ADVICE,
	.state_size = sizeof(struct groups),
	.wants = is_transfer,
	.add = add_time,
	.size = groups_size,
	.finish = finish_timing_report,
};

struct sizes {
	struct groups groups; /* whose timings are of bytes */
	bool any_unknown;
};

static void add_size(void *state, const struct event *event)
{
	int64_t bytes = event_int(event, FIELD_BYTES, -1);
	struct sizes *sizes = state;
	struct group *group;

	if (bytes < 0) {
		sizes->any_unknown = true;
		return;
	}
	group = group_named(&sizes->groups, gpu_operation_name(event), sizeof(*group));
	sizes->groups.bytes += timing_add(&group->timing, bytes);
}

static void finish_sizes(void *state, struct rows *rows)
{
	struct sizes *sizes = state;

	groups_sort(&sizes->groups, rows);
	vec_for_each(group, &sizes->groups.sorted) {
		const struct timing *bytes = &(*group)->timing;

		row_megabytes(rows, (double)bytes->total);
		row_int(rows, (int64_t)bytes->count);
		row_megabytes(rows, timing_mean(bytes));
		row_megabytes(rows, timing_median(bytes));
		row_megabytes(rows, (double)bytes->min);
		row_megabytes(rows, (double)bytes->max);
		row_megabytes(rows, timing_deviation(bytes));
		row_text(rows, (*group)->name);
		row_end(rows);
	}
	if (sizes->any_unknown)
		rows_note(rows, "Operations whose size the file does not give are left out.");
	groups_free(&sizes->groups);
}

const struct stats_report cuda_gpu_mem_size_sum_report = {
	.name = "cuda_gpu_mem_size_sum",
	.title = "CUDA GPU MemOps Summary (by Size)",
	.columns = REPORT_COLUMNS("Total (MB)", "Count", "Avg (MB)", "Med (MB)", "Min (MB)",
				  "Max (MB)", "StdDev (MB)", "Operation"),
	.needs = NEEDS_TRANSFERS,
	.advice = TRANSFERS_ADVICE,
	.state_size = sizeof(struct sizes),
	.wants = is_transfer,
	.add = add_size,
	.size = groups_size,
	.finish = finish_sizes,
};
