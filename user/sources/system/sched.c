/* The module of thread states. */
#include <errno.h>

#include "capture/module.h"
#include "sched.skel.h"
#include "sources/registry.h"
#include "sources/system/resources.h"

struct sched {
	struct capture *capture;
	struct sched_bpf *bpf;
};

static const struct {
	enum type_id type;
	enum field_id other_pid, other_tid, other_comm;
} states[] = {
	[SCHED_RUNNING] = { TYPE_RUNNING },
	[SCHED_RUNNABLE] = { TYPE_RUNNABLE, FIELD_PREEMPTED_BY_PID, FIELD_PREEMPTED_BY_TID,
			     FIELD_PREEMPTED_BY_COMM },
	[SCHED_BLOCKED] = { TYPE_BLOCKED, FIELD_WOKEN_BY_PID, FIELD_WOKEN_BY_TID,
			    FIELD_WOKEN_BY_COMM },
};

static void on_record(void *state, struct traced_thread *thread, const struct record *head,
		      size_t size)
{
	const struct sched_record *record = (const void *)head;
	struct capture *capture = ((struct sched *)state)->capture;
	struct event event = event_of_record(capture, schema_type(states[head->detail].type), head,
					     record->start);

	if (record->has_other && record->other.pid) {
		event_set_number(&event, states[head->detail].other_pid, record->other.pid);
		event_set_number(&event, states[head->detail].other_tid, record->other.tid);
	}
	if (record->has_other)
		event_set_text(&event, states[head->detail].other_comm, record->other.comm);
	if (head->detail == SCHED_BLOCKED) {
		event_set_number(&event, FIELD_UNINTERRUPTIBLE, record->uninterruptible);
		event_set_number(&event, FIELD_IOWAIT, record->iowait);
	} else if (record->cpu >= 0) {
		event_set_number(&event, FIELD_CPU, record->cpu);
	}
	capture_emit(capture, thread, &event);
}

static int load(void *state, struct capture *capture, struct error *err)
{
	struct sched *sched = state;

	*sched = (struct sched){ capture, sched_bpf__open() };
	if (!sched->bpf)
		return error_set_errno(err, errno, "cannot open the BPF programs of the scheduler");
	return kernel_load(capture_kernel(capture), sched->bpf->obj, err);
}

static int start(void *state, struct capture *capture, struct error *err)
{
	static const char *const programs[] = { "on_switch", "on_wakeup", "on_waking" };
	const struct sched *sched = state;
	int rc = 0;

	for (size_t i = 0; i < ARRAY_SIZE(programs) && rc == 0; i++)
		rc = kernel_attach(capture_kernel(capture), sched->bpf->obj, programs[i],
				   SOURCE_SCHED, TRACEPOINT_EVENT, err);
	if (rc == 0)
		capture_cover(capture, SOURCE_SCHED, STATE_LIVE, NULL);
	return rc;
}

static void free_state(void *state)
{
	sched_bpf__destroy(((struct sched *)state)->bpf);
}

static const struct module sched_module = {
	.name = "sched",
	.state_size = sizeof(struct sched),
	.load = load,
	.start = start,
	.free = free_state,
	.first_record = RECORD_SCHED,
	.last_record = RECORD_SCHED,
	.record = on_record,
};

const struct source sched_source = {
	.name = "sched",
	.by_default = true,
	.modules = { &sched_module, &resource_module },
};
