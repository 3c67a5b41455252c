/* A kernel's way from its launch to its end, with the columns of nsys's cuda_kern_exec_sum. */
#include "analysis/stats/report.h"
#include "base/text.h"
#include "job/launches.h"

struct launcher {
	uint64_t host; /* a hash, as hosts repeat each other's pids */
	int64_t pid, tid, device;
	char call[64];
};

/* The group's own timing is the total. */
struct execution {
	struct group group;
	struct launcher launcher;
	struct timing call, queue, kernel;
};

struct executions {
	struct groups groups;
	bool any_without_launch;
};

static bool is_launched_kernel(const struct event_type *type)
{
	return type_is(type, CLASS_GPU_KERNEL) && type_field(type, FIELD_SINCE_LAUNCH_NS) >= 0;
}

static struct execution *execution_of(struct groups *groups, const struct event *event)
{
	const char *host = event->capture->host;
	struct launcher launcher = { hash_bytes(host, strlen(host)), event->thread->process->pid,
				     event_int(event, FIELD_LAUNCH_TID, -1),
				     event_int(event, FIELD_DEVICE, -1) };
	struct execution *execution;

	text_copy(launcher.call, sizeof(launcher.call), event_label(event, FIELD_LAUNCH));
	execution = group_keyed(groups, event_name(event), &launcher, sizeof(launcher),
				sizeof(*execution));
	execution->launcher = strcmp(execution->group.name, GROUP_OF_OTHERS) == 0
				      ? (struct launcher){ 0, -1, -1, -1 }
				      : launcher;
	return execution;
}

static void add_kernel(void *state, const struct event *event)
{
	int64_t call = MAX(event_int(event, FIELD_LAUNCH_NS, 0), 0);
	int64_t since = event->ts - launch_start(event);
	struct executions *executions = state;
	size_t *bytes = &executions->groups.bytes;
	struct execution *execution;

	if (!event->thread || !has_launch(event)) {
		executions->any_without_launch = true;
		return;
	}
	execution = execution_of(&executions->groups, event);
	*bytes += timing_add(&execution->group.timing, MAX(call, since + event->dur));
	*bytes += timing_add(&execution->call, call);
	*bytes += timing_add(&execution->kernel, event->dur);
	/* A kernel that began before its call returned was never queued. */
	if (since >= call)
		*bytes += timing_add(&execution->queue, since - call);
}

static int slowest_first(const void *left, const void *right)
{
	const struct execution *a = *(struct execution *const *)left;
	const struct execution *b = *(struct execution *const *)right;
	int order = COMPARE(timing_mean(&b->group.timing), timing_mean(&a->group.timing));

	order = order ? order : strcmp(a->group.name, b->group.name);
	return order ? order : COMPARE(a->launcher.tid, b->launcher.tid);
}

static void row_execution(struct rows *rows, const struct execution *execution)
{
	const struct launcher *launcher = &execution->launcher;

	row_known_id(rows, launcher->pid);
	row_known_id(rows, launcher->tid);
	row_known_id(rows, launcher->device);
	row_int(rows, (int64_t)execution->kernel.count);
	row_int(rows, (int64_t)execution->queue.count);
	row_spread(rows, &execution->group.timing);
	row_spread(rows, &execution->call);
	row_spread(rows, &execution->queue);
	row_spread(rows, &execution->kernel);
	row_text(rows, *launcher->call ? launcher->call : NULL);
	row_symbol(rows, execution->group.name);
	row_end(rows);
}

static void finish_executions(void *state, struct rows *rows)
{
	struct executions *executions = state;
	struct groups *groups = &executions->groups;

	groups_sort(groups, rows);
	vec_sort(&groups->sorted, slowest_first);
	vec_for_each(group, &groups->sorted) {
		struct execution *execution = (struct execution *)*group;

		row_execution(rows, execution);
		timing_free(&execution->call);
		timing_free(&execution->queue);
		timing_free(&execution->kernel);
	}
	if (executions->any_without_launch)
		rows_note(rows, "Kernels whose launch is not in the file are left out.");
	groups_free(groups);
}

#define SPREAD(of) of "Avg (ns)", of "Med (ns)", of "Min (ns)", of "Max (ns)", of "StdDev (ns)"

const struct stats_report cuda_kern_exec_sum_report = {
	.name = "cuda_kern_exec_sum",
	.title = "CUDA Kernel Launch & Exec Time Summary",
	.columns = REPORT_COLUMNS("PID", "TID", "DevId", "Count", "QCount", SPREAD("T"),
				  SPREAD("A"), SPREAD("Q"), SPREAD("K"), "API Name", "Kernel Name"),
	.needs = "launches whose kernels were timed on a GPU",
	.advice = IMPORT_ADVICE("cuda_launch_sum counts a recording's launches."),
	.on_request = true,
	.state_size = sizeof(struct executions),
	.wants = is_launched_kernel,
	.add = add_kernel,
	.size = groups_size,
	.finish = finish_executions,
};
