/*
 * Finds GPU jobs. Of a process outside the scope, BPF reports only the names of the files that it
 * maps as code. One that maps a GPU or RDMA library is adopted as --pid would, from its launcher.
 */
#include <bpf/bpf.h>

#include "base/text.h"
#include "capture/coverage.h"
#include "capture/own_modules.h"
#include "capture/process_table.h"
#include "capture/stream.h"
#include "target/maps.h"
#include "target/memory.h"
#include "target/procfs.h"

struct jobs {
	struct capture *capture;
	int roots_fd;
	VEC(pid_t) roots; /* in BPF's map until the next search, lest their pids be reused */
	uint64_t lost;
};

static bool marks_job(const struct jobs *jobs, const char *name)
{
	return source_of_library(capture_options(jobs->capture)->registry, name);
}

static pid_t root_of(pid_t pid)
{
	struct identity identity = { 0 };
	struct buffer text = { 0 };
	struct task_stat stat;
	pid_t root = pid;

	for (int i = 0; i < IDENTITY_LAUNCHER_WITHIN && task_stat_read(pid, 0, &stat); i++) {
		pid = stat.ppid;
		if (target_read_file(&text, IDENTITY_COMMAND_LIMIT, pid, "cmdline") < 0)
			break;
		identity.launcher = false;
		identity_take_command(&identity, &text);
		root = identity.launcher ? pid : root;
	}
	identity_free(&identity);
	buffer_free(&text);
	return root;
}

static void add_job(struct jobs *jobs, pid_t pid)
{
	const uint8_t yes = 1;
	pid_t root = root_of(pid);

	if (bpf_map_update_elem(jobs->roots_fd, &root, &yes, BPF_ANY) == 0)
		*vec_add(&jobs->roots) = root;
	capture_ask_for_search(jobs->capture);
}

struct scan {
	const struct jobs *jobs;
	bool is_job;
};

static void note_mapping(void *context, const struct mapping *mapping)
{
	struct scan *scan = context;

	scan->is_job |= marks_job(scan->jobs, path_basename(mapping->path));
}

static void consider_process(void *context, pid_t pid)
{
	struct scan scan = { context };

	if (maps_each(pid, note_mapping, &scan) == 0 && scan.is_job)
		add_job(context, pid);
}

static void on_record(void *state, struct traced_thread *thread, const struct record *record,
		      size_t size)
{
	if (marks_job(state, ((const struct untraced_map_record *)record)->name))
		add_job(state, (pid_t)record->tid);
}

static void on_checkpoint(void *state, int64_t now, bool last)
{
	struct jobs *jobs = state;
	struct capture *capture = jobs->capture;
	uint64_t lost = coverage_missed_mappings(capture);

	while (jobs->roots.count && !capture_search_is_due(capture))
		bpf_map_delete_elem(jobs->roots_fd, &jobs->roots.items[--jobs->roots.count]);
	if (jobs->lost != lost && !last)
		each_numbered("/proc", consider_process, jobs);
	jobs->lost = lost;
}

static int start(void *state, struct capture *capture, struct error *err)
{
	struct jobs *jobs = state;

	jobs->capture = capture;
	jobs->roots_fd = kernel_map_fd(capture_kernel(capture), "root_pids");
	/* BPF names no untraced process until a search has told it who the tracer is. */
	stream_search(capture, false);
	each_numbered("/proc", consider_process, jobs);
	return 0;
}

static void free_state(void *state)
{
	vec_free(&((struct jobs *)state)->roots);
}

const struct module jobs_module = {
	.name = "the search for jobs",
	.state_size = sizeof(struct jobs),
	.start = start,
	.free = free_state,
	.first_record = RECORD_UNTRACED_MAP,
	.last_record = RECORD_UNTRACED_MAP,
	.record = on_record,
	.checkpoint = on_checkpoint,
};
