#include "analysis/stats/catalog.h"

#include <errno.h>
#include <strings.h>

#include "base/text.h"

/* clang-format off */
static const struct stats_report *const reports[] = {
	&step_sum_report, &nvtx_sum_report, &cuda_api_sum_report, &cuda_gpu_kern_sum_report,
	&cuda_gpu_mem_time_sum_report, &cuda_gpu_mem_size_sum_report, &cuda_launch_sum_report,
	&cuda_mem_sum_report, &nccl_sum_report, &verbs_sum_report, &nic_sum_report,
	&syscall_sum_report, &osrt_sum_report, &io_sum_report, &sched_sum_report, &usage_sum_report,
	&callsite_sum_report, &cuda_kern_exec_sum_report, &cuda_api_trace_report,
	&cuda_gpu_trace_report,
};
/* clang-format on */

#define IMPORTED " in a trace from 'sidelight import'"
#define KERNELS "cuda_gpu_kern_sum, which times kernels" IMPORTED
#define COPIES "cuda_gpu_mem_time_sum, which times copies" IMPORTED
#define GPU_WORK "cuda_gpu_trace, which lists kernels and copies" IMPORTED
#define EXECUTIONS "cuda_kern_exec_sum, which times launches and their kernels" IMPORTED
#define RANGES "nvtx_sum, which times ranges on the host"
#define IN_A_RANGE KERNELS ".\n--filter-nvtx NAME/all keeps those that a range launched"

/* The first prefix that matches is used. */
static const struct foreign_report {
	const char *prefix, *nearest;
} nsys_reports[] = {
	{ "cuda_gpu_mem_", COPIES },
	{ "gpumem", COPIES },
	{ "um_", COPIES },
	{ "cuda_gpu_trace", GPU_WORK },
	{ "gputrace", GPU_WORK },
	{ "cuda_kern_exec_trace", GPU_WORK },
	{ "cuda_api_gpu_sum", "cuda_api_sum, which times the calls" },
	{ "cuda_gpu_", KERNELS },
	{ "cuda_kern_", EXECUTIONS },
	{ "gpu", KERNELS },
	{ "nvtx_kern_", IN_A_RANGE },
	{ "nvtx_gpu_", IN_A_RANGE },
	{ "nvtx_pushpop_", RANGES },
	{ "nvtx_startend_", RANGES },
	{ "mpi_", "nccl_sum, which covers NCCL's collectives" },
	{ "network_", "nic_sum, which has the ports' congestion counters" },
};

const struct stats_report *stats_report_at(size_t index)
{
	return index < ARRAY_SIZE(reports) ? reports[index] : NULL;
}

static void explain_unknown(const char *name, struct error *err)
{
	const struct stats_report *report, *similar = NULL;
	struct buffer names = { 0 };
	size_t least = 4;

	for (size_t i = 0; (report = stats_report_at(i)); i++) {
		size_t distance = text_distance(name, report->name);

		buffer_printf(&names, "%s%s", i ? ", " : "", report->name);
		if (distance < least) {
			least = distance;
			similar = report;
		}
	}
	error_set(err, EINVAL, "unknown report '%s'.", name);
	if (similar)
		error_advise(err, "Did you mean %s?", similar->name);
	else
		error_advise(err, "The reports are %s.", buffer_text(&names));
	buffer_free(&names);
}

const struct stats_report *stats_report_find(const char *name, struct error *err)
{
	const struct stats_report *report;

	for (size_t i = 0; (report = stats_report_at(i)); i++) {
		if (strcasecmp(report->name, name) == 0)
			return report;
	}
	for (size_t i = 0; i < ARRAY_SIZE(nsys_reports); i++) {
		const struct foreign_report *foreign = &nsys_reports[i];

		if (strncasecmp(name, foreign->prefix, strlen(foreign->prefix)) == 0) {
			error_set(err, ENOTSUP,
				  "%s is an nsys report that Sidelight does not have.\n"
				  "The nearest report is %s.",
				  name, foreign->nearest);
			return NULL;
		}
	}
	explain_unknown(name, err);
	return NULL;
}
