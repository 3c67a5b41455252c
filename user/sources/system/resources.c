#include "sources/system/resources.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "faults.skel.h"
#include "kernel/paths.h"
#include "sources/system/cpu_watch.h"
#include "sources/system/resource_errors.h"
#include "system/fault_record.h"

struct resources {
	struct capture *capture;
	struct cpu_watch *watch;
	struct faults_bpf *bpf;
	VEC(int) counters;
	struct resource_errors errors;
};

static int count_faults(struct resources *resources, struct error *err)
{
	struct perf_event_attr attributes = { .type = PERF_TYPE_SOFTWARE,
					      .size = sizeof(attributes),
					      .config = PERF_COUNT_SW_PAGE_FAULTS_MAJ,
					      .sample_period = 1 };
	int rc;

	resources->bpf = faults_bpf__open();
	if (!resources->bpf)
		return error_set_errno(err, errno, "cannot open their BPF program");
	rc = kernel_load(capture_kernel(resources->capture), resources->bpf->obj, err);
	if (rc == 0)
		rc = kernel_attach(capture_kernel(resources->capture), resources->bpf->obj,
				   "on_bus_error", SOURCE_SCHED, TRACEPOINT_EVENT, err);
	for (int cpu = 0; rc == 0 && cpu < libbpf_num_possible_cpus(); cpu++) {
		int fd = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1,
				      PERF_FLAG_FD_CLOEXEC);

		if (fd < 0 && errno == ENODEV) /* offline */
			continue;
		if (fd >= 0)
			*vec_add(&resources->counters) = fd;
		if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF,
				    bpf_program__fd(resources->bpf->progs.on_major_fault)) < 0)
			rc = error_set_errno(err, errno, "cannot count them on CPU %d", cpu);
	}
	return rc;
}

static int start(void *state, struct capture *capture, struct error *err)
{
	struct resources *resources = state;
	struct error reason;

	resources->capture = capture;
	if (!capture_options(capture)->no_bpf && count_faults(resources, &reason) < 0)
		log_warning("major page faults will not be recorded: %s", reason.text);
	return cpu_watch_start(&resources->watch, capture, err);
}

static void on_fault(void *state, struct traced_thread *thread, const struct record *head,
		     size_t size)
{
	const struct fault_record *record = (const void *)head;
	struct resources *resources = state;
	char path[PATH_TEXT_SIZE];
	struct event event = event_of_record(resources->capture, schema_type(TYPE_MAJOR_FAULT),
					     head, head->time);

	event_set_number(&event, FIELD_ADDRESS, (int64_t)record->address);
	if (head->detail == BACKING_FILE)
		event_set_text(&event, FIELD_PATH, path_text(&record->path, path));
	if (head->detail != BACKING_UNKNOWN)
		event_set_number(&event, FIELD_SWAP, head->detail == BACKING_SWAP);
	if (head->type == RECORD_MAJOR_FAULT)
		capture_emit(resources->capture, thread, &event);
	else if (head->detail == BACKING_FILE)
		resource_errors_take_fault(&resources->errors, resources->capture, thread, &event);
}

static void on_started(void *state, struct traced_process *process, struct traced_process *parent)
{
	cpu_watch_add(((struct resources *)state)->watch, process);
}

static void on_ended(void *state, struct traced_process *process, int64_t time)
{
	cpu_watch_remove(((struct resources *)state)->watch, process);
}

static void on_checkpoint(void *state, int64_t now, bool last)
{
	cpu_watch_emit(((struct resources *)state)->watch);
}

static void stop(void *state)
{
	cpu_watch_stop(((struct resources *)state)->watch);
}

static void free_resources(void *state)
{
	struct resources *resources = state;

	cpu_watch_free(resources->watch);
	vec_for_each(fd, &resources->counters)
		close(*fd);
	vec_free(&resources->counters);
	map_clear(&resources->errors.seen);
	faults_bpf__destroy(resources->bpf);
}

const struct module resource_module = {
	.name = "resources",
	.works_without_bpf = true,
	.state_size = sizeof(struct resources),
	.start = start,
	.stop = stop,
	.free = free_resources,
	.first_record = RECORD_MAJOR_FAULT,
	.last_record = RECORD_BUS_ERROR,
	.record = on_fault,
	.process_started = on_started,
	.process_ended = on_ended,
	.checkpoint = on_checkpoint,
};
