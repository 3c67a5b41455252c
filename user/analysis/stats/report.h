/*
 * A report of `sidelight stats`: it takes events one at a time, in bounded memory, and gives one
 * table. It need know nothing of --by rank, under which each rank gets a state of its own.
 */
#pragma once

#include "analysis/groups.h"
#include "analysis/rows.h"
#include "job/model.h"

struct stats_report {
	const char *name;	    /* as given to -r */
	const char *title;	    /* "CUDA API Summary" */
	const char *const *columns; /* ends with NULL */
	const char *needs;	    /* completes "the trace has no ", when there are no rows */
	const char *advice;	    /* follows that on a recording; may be NULL */
	bool on_request;	    /* it is printed only when -r names it */
	size_t state_size;	    /* the state starts zeroed */

	/* Chooses its events. It is asked once for each type, so it may be slow. */
	bool (*wants)(const struct event_type *type);
	void (*add)(void *state, const struct event *event);
	/* About how many bytes the state holds. NULL if they are always few. */
	size_t (*size)(const void *state);
	/* Gives the rows and frees what the state holds. It is called once for every state. */
	void (*finish)(void *state, struct rows *rows);

	/* In place of add(), for a report by process. The model is arranged before finish(). */
	void (*add_to_process)(void *state, struct model *model, const struct event *event);
	/* In place of add(), for a report with a row for each event. It sets rows->rank itself. */
	void (*list)(void *state, const struct model *model, const struct event *event,
		     struct rows *rows);

	/* Withhold the CUDA calls that were made inside another CUDA call. */
	bool outer_cuda_calls;
};

#define REPORT_COLUMNS(...) ((const char *const[]){ __VA_ARGS__, NULL })

#define IMPORT_ADVICE(instead)                                                                     \
	"Only a profiler inside the job sees those: 'sidelight import' reads the files of "        \
	"torch.profiler and nsys.\n" instead

extern const struct stats_report cuda_api_sum_report, cuda_api_trace_report, cuda_launch_sum_report,
	cuda_mem_sum_report, osrt_sum_report, syscall_sum_report, io_sum_report, sched_sum_report,
	nccl_sum_report, verbs_sum_report, nic_sum_report, nvtx_sum_report, step_sum_report,
	callsite_sum_report, usage_sum_report, cuda_gpu_kern_sum_report,
	cuda_gpu_mem_time_sum_report, cuda_gpu_mem_size_sum_report, cuda_gpu_trace_report,
	cuda_kern_exec_sum_report;
