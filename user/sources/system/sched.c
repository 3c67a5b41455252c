/* The module of thread states. */
#include "capture/module.h"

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
	struct capture *capture = *(struct capture **)state;
	struct event event = event_of_record(capture, schema_type(states[head->detail].type), head,
					     record->start);

	if (record->has_other && record->other.pid) {
		event_set(&event, states[head->detail].other_pid, record->other.pid);
		event_set(&event, states[head->detail].other_tid, record->other.tid);
	}
	if (record->has_other)
		event_set_text(&event, states[head->detail].other_comm, record->other.comm);
	if (head->detail == SCHED_BLOCKED) {
		event_set(&event, FIELD_UNINTERRUPTIBLE, record->uninterruptible);
		event_set(&event, FIELD_IOWAIT, record->iowait);
	} else if (record->cpu >= 0) {
		event_set(&event, FIELD_CPU, record->cpu);
	}
	capture_emit(capture, thread, &event);
}

static int start(void *state, struct capture *capture, struct error *err)
{
	*(struct capture **)state = capture;
	capture_cover(capture, SOURCE_SCHED, STATE_LIVE, NULL);
	return 0;
}

const struct module sched_module = {
	.name = "sched",
	.sources = SOURCE_BIT(SOURCE_SCHED),
	.state_size = sizeof(struct capture *),
	.start = start,
	.first_record = RECORD_SCHED,
	.last_record = RECORD_SCHED,
	.record = on_record,
};
