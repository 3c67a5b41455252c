/* The module of thread states. */
#include <errno.h>

#include "base/clock.h"
#include "capture/module.h"
#include "sched.skel.h"
#include "sources/registry.h"
#include "sources/system/resources.h"

#define WORTH_TELLING_NS NS_PER_MS
#define WORTH_TELLING_BYTES 4096

/* What the trace already has of a thread's totals. */
struct told_times {
	struct thread_times totals;
	int64_t until;
};

struct sched {
	struct capture *capture;
	struct sched_bpf *bpf;
	struct map told; /* by a thread's index */
	bool is_ending;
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

static void emit_state(struct capture *capture, struct traced_thread *thread,
		       const struct sched_record *record)
{
	const struct record *head = &record->head;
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

/* A checkpoint reads a thread while it runs, so its totals may be ahead of the next record's. */
static int64_t growth(__u64 *told, __u64 total)
{
	__u64 before = *told;

	*told = MAX(before, total);
	return (int64_t)(*told - before);
}

static void emit_times(struct sched *sched, struct traced_thread *thread,
		       const struct thread_time_record *record)
{
	int64_t now = capture_time(sched->capture, record->head.time);
	struct told_times *told =
		map_obtain_id(&sched->told, thread->thread.index, sizeof(*told), NULL);
	struct thread_times totals = told->totals;
	int64_t running = growth(&totals.running, record->totals.running);
	int64_t runnable = growth(&totals.runnable, record->totals.runnable);
	int64_t read = growth(&totals.read, record->totals.read);
	int64_t written = growth(&totals.written, record->totals.written);
	bool is_little =
		running + runnable < WORTH_TELLING_NS && read + written < WORTH_TELLING_BYTES;
	int64_t since = told->until ? told->until : MAX(now - running - runnable, 0);
	struct event event = event_over(schema_type(TYPE_THREAD_TIME), MIN(since, now), now);

	if (!(running + runnable + read + written))
		told->until = now;
	if (told->until == now ||
	    (is_little && (record->head.flags & RECORD_OPEN) && !sched->is_ending))
		return;
	*told = (struct told_times){ totals, now };
	event_set_number(&event, FIELD_RUNNING_NS, running);
	event_set_number(&event, FIELD_RUNNABLE_NS, runnable);
	event_set_number(&event, FIELD_READ_BYTES, read);
	event_set_number(&event, FIELD_WRITTEN_BYTES, written);
	capture_emit(sched->capture, thread, &event);
}

static void on_record(void *state, struct traced_thread *thread, const struct record *head,
		      size_t size)
{
	struct sched *sched = state;

	if (head->type == RECORD_SCHED)
		emit_state(sched->capture, thread, (const void *)head);
	else if (!thread->ended)
		emit_times(sched, thread, (const void *)head);
}

static void on_thread_ended(void *state, struct traced_thread *thread, int64_t time)
{
	struct sched *sched = state;
	struct told_times *told = map_find_id(&sched->told, thread->thread.index);

	if (told)
		map_remove(&sched->told, told);
}

static void stop(void *state)
{
	((struct sched *)state)->is_ending = true;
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
	struct sched *sched = state;

	map_clear(&sched->told);
	sched_bpf__destroy(sched->bpf);
}

static const struct module sched_module = {
	.name = "sched",
	.state_size = sizeof(struct sched),
	.load = load,
	.start = start,
	.stop = stop,
	.free = free_state,
	.first_record = RECORD_SCHED,
	.last_record = RECORD_THREAD_TIME,
	.record = on_record,
	.thread_ended = on_thread_ended,
};

const struct source sched_source = {
	.name = "sched",
	.by_default = true,
	.modules = { &sched_module, &resource_module },
};
