/* The module of thread states. */
#include "capture/module.h"

static const struct field running_fields[] = { { "cpu", VALUE_INT } };
static const struct field runnable_fields[] = {
	{ "preempted_by_pid", VALUE_INT },
	{ "preempted_by_tid", VALUE_INT },
	{ "preempted_by_comm", VALUE_TEXT },
	{ "cpu", VALUE_INT },
};
static const struct field blocked_fields[] = {
	{ "woken_by_pid", VALUE_INT },	 { "woken_by_tid", VALUE_INT },
	{ "woken_by_comm", VALUE_TEXT }, { "uninterruptible", VALUE_BOOL },
	{ "iowait", VALUE_BOOL },
};

static const struct event_type types[] = {
	[SCHED_RUNNING] = { KIND_SCHED, "running", "sched", "", EVENT_FIELDS(running_fields) },
	[SCHED_RUNNABLE] = { KIND_SCHED, "runnable", "sched", "", EVENT_FIELDS(runnable_fields) },
	[SCHED_BLOCKED] = { KIND_SCHED, "blocked", "sched", "", EVENT_FIELDS(blocked_fields) },
};

static void set_other(struct event *event, const struct sched_record *record)
{
	if (!record->has_other) {
		event->absent |= 7;
		return;
	}
	event->values[0].i = record->other.pid;
	event->values[1].i = record->other.tid;
	event->values[2].text = record->other.comm;
	event->absent |= record->other.pid ? 0 : 3;
}

static void set_cpu(struct event *event, int field, const struct sched_record *record)
{
	event->values[field].i = record->cpu;
	event->absent |= (uint32_t)(record->cpu < 0) << field;
}

static void on_record(void *state, struct traced_thread *thread, const struct record *head,
		      size_t size)
{
	const struct sched_record *record = (const void *)head;
	struct capture *capture = *(struct capture **)state;
	struct event event;

	event_begin(capture, &event, thread, head, record->start);
	event.type = &types[head->detail];
	if (head->detail == SCHED_RUNNING) {
		set_cpu(&event, 0, record);
	} else if (head->detail == SCHED_RUNNABLE) {
		set_other(&event, record);
		set_cpu(&event, 3, record);
	} else {
		set_other(&event, record);
		event.values[3].u = record->uninterruptible;
		event.values[4].u = record->iowait;
	}
	capture_emit(capture, &event);
}

static int start(void *state, struct capture *capture, struct error *err)
{
	*(struct capture **)state = capture;
	capture_cover(capture, SOURCE_SCHED, "live", NULL);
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
