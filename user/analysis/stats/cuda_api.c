/* CUDA calls by function, one by one, and launches by kernel. */
#include "analysis/imports.h"
#include "analysis/stats/report.h"
#include "job/launches.h"

static bool is_cuda_call(const struct event_type *type)
{
	return type_is(type, CLASS_CUDA);
}

static void add_call(void *state, const struct event *event)
{
	group_add(group_of_type(state, event->type, sizeof(struct group)), event);
}

const struct stats_report cuda_api_sum_report = {
	.name = "cuda_api_sum",
	.title = "CUDA API Summary",
	.columns = REPORT_COLUMNS(TIMING_COLUMNS("Num Calls"), "Name"),
	.needs = "CUDA calls",
	.state_size = sizeof(struct groups),
	.wants = is_cuda_call,
	.add = add_call,
	.size = groups_size,
	.finish = finish_timing_report,
	.outer_cuda_calls = true,
};

static bool is_launch(const struct event_type *type)
{
	return type_is(type, CLASS_CUDA) && type_is(type, CLASS_LAUNCH);
}

struct kernel {
	struct group group;
	int64_t failed;
	bool from_caller, has_results;
};

static void add_launch(void *state, const struct event *event)
{
	const char *name = event_label(event, FIELD_KERNEL);
	struct kernel *kernel;

	if (!*name)
		name = event_is(event, CLASS_GRAPH_LAUNCH) ? "(graph)" : "(unknown kernel)";
	kernel = group_named(state, name, sizeof(*kernel));
	group_add(&kernel->group, event);
	kernel->failed += event_int(event, FIELD_RET, 0) != 0;
	kernel->has_results |= event_has(event, FIELD_RET) || !is_profilers_call(event);
	kernel->from_caller |= event_int(event, FIELD_KERNEL_FROM_CALLER, 0) != 0;
}

static void finish_launches(void *state, struct rows *rows)
{
	struct groups *groups = state;

	groups_sort(groups, rows);
	vec_for_each(group, &groups->sorted) {
		const struct kernel *kernel = (struct kernel *)*group;

		row_timing(rows, groups, *group);
		row_known_int(rows, kernel->has_results ? kernel->failed : -1);
		row_text(rows, kernel->from_caller ? "caller" : "kernel");
		row_symbol(rows, kernel->group.name);
		row_end(rows);
	}
	if (groups->sorted.count)
		rows_note(rows,
			  "Times are those of the launch calls on the host, not of the kernels.");
	groups_free(groups);
}

const struct stats_report cuda_launch_sum_report = {
	.name = "cuda_launch_sum",
	.title = "CUDA Kernel Launch Summary",
	.columns = REPORT_COLUMNS(TIMING_COLUMNS("Num Calls"), "Failed", "Named By", "Name"),
	.needs = "kernel launches",
	.state_size = sizeof(struct groups),
	.wants = is_launch,
	.add = add_launch,
	.size = groups_size,
	.finish = finish_launches,
	.outer_cuda_calls = true,
};

/* Calls arrive by end time. This many are held back, to be listed by start time as nsys does. */
#define REORDER_WINDOW 131072

struct listed_call {
	int64_t ts, dur, result, correlation;
	uint64_t number;
	const struct thread *thread;
	const char *name;
	int32_t rank;
	bool has_result;
};

struct listing {
	VEC(struct listed_call) calls;
	uint64_t count;
	bool has_imports;
};

static int compare_calls(const void *left, const void *right)
{
	const struct listed_call *a = left, *b = right;

	return a->ts != b->ts ? COMPARE(a->ts, b->ts) : COMPARE(a->number, b->number);
}

static void list_earliest(struct listing *listing, size_t count, struct rows *rows)
{
	struct listed_call *calls = listing->calls.items;

	if (!count)
		return;
	vec_sort(&listing->calls, compare_calls);
	for (const struct listed_call *call = calls; call < calls + count; call++) {
		rows->rank = call->rank;
		row_int(rows, call->ts);
		row_int(rows, call->dur);
		row_text(rows, call->name);
		if (call->has_result)
			row_id(rows, call->result);
		else
			row_unknown(rows);
		row_known_id(rows, call->correlation);
		row_id(rows, call->thread->process->pid);
		row_id(rows, call->thread->tid);
		row_unknown(rows);
		row_text(rows, call->thread->comm);
		row_end(rows);
	}
	listing->calls.count -= count;
	memmove(calls, calls + count, listing->calls.count * sizeof(*calls));
}

static void list_call(void *state, const struct model *model, const struct event *event,
		      struct rows *rows)
{
	struct listing *listing = state;

	if (!event->thread)
		return;
	if (!listing->count++)
		listing->has_imports = count_imports(model->reader);
	*vec_add(&listing->calls) = (struct listed_call){
		.ts = event->ts,
		.dur = event->dur,
		.result = event_int(event, FIELD_RET, 0),
		.has_result = event_has(event, FIELD_RET),
		.number = listing->count,
		/* Beside a profiler's numbers, a made-up one would pass for one of them. */
		.correlation = event_int(event, FIELD_CORRELATION,
					 listing->has_imports ? -1 : (int64_t)listing->count),
		.thread = event->thread,
		.rank = model_rank(model, event->thread->process),
		.name = event->type->name,
	};
	if (listing->calls.count == 2 * REORDER_WINDOW)
		list_earliest(listing, REORDER_WINDOW, rows);
}

static void finish_listing(void *state, struct rows *rows)
{
	struct listing *listing = state;

	list_earliest(listing, listing->calls.count, rows);
	vec_free(&listing->calls);
}

const struct stats_report cuda_api_trace_report = {
	.name = "cuda_api_trace",
	.title = "CUDA API Trace",
	.columns = REPORT_COLUMNS("Start (ns)", "Duration (ns)", "Name", "Result", "CorrID", "Pid",
				  "Tid", "T-Pri", "Thread Name"),
	.needs = "CUDA calls",
	.on_request = true,
	.state_size = sizeof(struct listing),
	.wants = is_cuda_call,
	.list = list_call,
	.finish = finish_listing,
	.outer_cuda_calls = true,
};
