/* A thread's totals of time and bytes, which a light capture keeps in place of single events. */
#pragma once

#include "core.h"

#define NOTABLE_BYTES (1 << 20)

/* A kernel without CONFIG_TASK_XACCT counts no bytes. */
static __always_inline __u64 bytes_read(struct task_struct *task)
{
	return bpf_core_field_exists(task->ioac.rchar) ? task->ioac.rchar : 0;
}

static __always_inline __u64 bytes_written(struct task_struct *task)
{
	return bpf_core_field_exists(task->ioac.wchar) ? task->ioac.wchar : 0;
}

static __always_inline void begin_times(struct thread_state *thread, struct task_struct *task)
{
	thread->times =
		(struct thread_times){ .read = bytes_read(task), .written = bytes_written(task) };
	thread->written_when_sent = thread->times.written;
}

/* A turn on a CPU counts while it lasts. A wait may yet become an event. */
static __always_inline void read_times(const struct thread_state *thread, struct task_struct *task,
				       __u64 now, struct thread_time_record *record)
{
	__u64 start = thread->sched.start, so_far = now > start ? now - start : 0;
	__u16 state = thread->sched.head.detail;

	record_init(&record->head, RECORD_THREAD_TIME, thread, now);
	record->start = 0;
	record->totals = (struct thread_times){
		.running = thread->times.running + (state == SCHED_RUNNING ? so_far : 0),
		.runnable = thread->times.runnable,
		.read = bytes_read(task) - thread->times.read,
		.written = bytes_written(task) - thread->times.written,
	};
}

static __always_inline void send_times(const struct control *ctl, struct thread_state *thread,
				       struct task_struct *task, __u64 now)
{
	struct thread_time_record record;

	if (!(ctl->sources & SOURCE_BIT(SOURCE_SCHED)))
		return;
	read_times(thread, task, now, &record);
	thread->written_when_sent = bytes_written(task);
	emit(ctl, SOURCE_SCHED, &record, sizeof(record));
}

/* The next checkpoint would be too late to tell which step wrote them. */
static __always_inline void send_notable_bytes(const struct control *ctl,
					       struct thread_state *thread,
					       struct task_struct *task, __u64 now)
{
	if (bytes_written(task) - thread->written_when_sent >= NOTABLE_BYTES)
		send_times(ctl, thread, task, now);
}
