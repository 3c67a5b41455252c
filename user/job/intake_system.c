/* What the kernel saw of a thread: files, scheduling, faults, quotas and stack dumps. */
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "job/intake.h"
#include "job/waits.h"

#define FAULT_BURST NS_PER_MS
/* A thread that was asleep in a stack dump and has since run for this long is somewhere else. */
#define MOVED_ON (50 * NS_PER_MS)
#define MOST_BYTES (INT64_C(1) << 48)

/* Only a socket that leads to an address counts: a process's own helpers are reached without. */
static void take_socket(const struct intake *in)
{
	const char *peer = event_label(in->event, FIELD_PEER);

	if (!*peer)
		return;
	mark_with(in, TIME_SOCKET, peer);
	if (in->thread->drives)
		tally(in, TIME_SOCKET, peer);
}

void take_sleep(const struct intake *in)
{
	mark(in, TIME_SLEEP);
}

/* Up to Python 3.10, time.sleep() selects among no descriptors. */
void take_select(const struct intake *in)
{
	if (event_int(in->event, FIELD_COUNT, -1) == 0)
		take_sleep(in);
	else
		take_socket(in);
}

void take_file_io(const struct intake *in)
{
	const char *path = event_label(in->event, FIELD_PATH);

	take_socket(in);
	/* A descriptor's name, such as pipe:[1], may be no file's. A path that was given is one. */
	if (!*path || (*path != '/' && event_has(in->event, FIELD_FD)) ||
	    text_starts_with(path, "/dev/"))
		return;
	if (in->thread->drives || !in->process->progress_count)
		tally(in, TIME_IO, path);
	mark_with(in, TIME_IO, path);
	if (in->thread->drives && event_is(in->event, CLASS_WRITE))
		in->history->written += (uint64_t)event_int(in->event, FIELD_BYTES, 0);
}

static void note_running(const struct intake *in, int64_t time)
{
	struct job_thread *thread = in->thread;

	in->history->has_sched = true;
	if (!thread->ran)
		thread->has_main_name = strcmp(in->event->thread->comm, in->process->comm) == 0;
	thread->ran += time;
	standstill_take_running(in, time);
	if (thread->in_dump && (thread->ran_since_dump += time) > MOVED_ON &&
	    !in->process->standstill.over_at) {
		thread->in_dump = false;
		keep_event(&in->process->waiting_dump, NULL);
	}
}

void take_running(const struct intake *in)
{
	note_running(in, in->event->dur);
}

static int64_t amount(const struct event *event, enum field_id field, int64_t most)
{
	return MIN(MAX(event_int(event, field, 0), 0), most);
}

void take_thread_time(const struct intake *in)
{
	const struct event *event = in->event;
	int64_t written = amount(event, FIELD_WRITTEN_BYTES, MOST_BYTES);

	note_running(in, amount(event, FIELD_RUNNING_NS, event->dur));
	in->thread->queued += amount(event, FIELD_RUNNABLE_NS, event->dur);
	standstill_take_bytes(in, amount(event, FIELD_READ_BYTES, MOST_BYTES) + written);
	if (in->thread->drives)
		in->history->written += (uint64_t)written;
}

void take_runnable(const struct intake *in)
{
	const char *comm;
	char name[64] = "";
	int64_t pid;

	in->history->has_sched = true;
	in->thread->queued += in->event->dur;
	in->thread->runnable_start = in->event->ts;
	in->thread->runnable_end = event_end(in->event);
	if (!in->thread->drives || in->event->dur < SHORTEST_MARK)
		return;
	history_mark(in->history, TIME_CPU_CONTENTION, in->event->ts, event_end(in->event));
	comm = event_label(in->event, FIELD_PREEMPTED_BY_COMM);
	pid = event_int(in->event, FIELD_PREEMPTED_BY_PID, -1);
	if (*comm) {
		snprintf(name, sizeof(name), pid < 0 ? "%.16s" : "%.16s (pid %" PRId64 ")", comm,
			 pid);
		tally(in, TIME_CPU_CONTENTION, name);
	}
	note_for_gpu(in, TIME_CPU_CONTENTION, in->event->ts, event_end(in->event), name);
}

/* A worker has its rank's number, and does none of a rank's work. */
static bool are_other_ranks(const struct job_process *a, const struct job_process *b)
{
	return a && a != b && a->progress_count && strcmp(a->job_name, b->job_name) == 0 &&
	       (a->rank != b->rank || (a->rank < 0 && a->ppid == b->ppid));
}

static bool was_woken_by_pool(const struct intake *in)
{
	return in->thread->runs_python &&
	       event_int(in->event, FIELD_WOKEN_BY_PID, -1) == in->process->pid &&
	       event_says(in->event, FIELD_WOKEN_BY_COMM, in->process->comm);
}

void take_blocked(const struct intake *in)
{
	const struct event *event = in->event;
	struct job_process *waker;

	if (event_int(event, FIELD_UNINTERRUPTIBLE, 0)) {
		in->thread->disk_start = event->ts;
		in->thread->disk_end = event_end(event);
	}
	in->thread->sleep_end = event_end(event);
	in->thread->sleep_part = was_woken_by_pool(in) ? TIME_POOL : TIME_OTHER;
	if (!in->thread->drives)
		return;
	/*
	 * A barrier that is no collective, such as MPI's, shows as a sleep that another rank ends.
	 */
	waker = host_process(in->process->host, event_int(event, FIELD_WOKEN_BY_PID, -1));
	if (are_other_ranks(waker, in->process) && in->thread->disk_end != event_end(event)) {
		mark(in, TIME_WAIT);
		in->thread->sleep_part = TIME_WAIT;
		note_exchange(in->history, event);
		note_exchange(&waker->history, event);
	} else if (is_transport_thread(event_label(event, FIELD_WOKEN_BY_COMM))) {
		mark(in, TIME_UNSEEN);
		in->thread->sleep_part = TIME_UNSEEN;
	} else {
		mark(in, MARK_BLOCKED);
	}
	if (in->history->awaits_wake)
		history_close(in->model, in->thread, NULL, event_end(event));
	in->history->awaits_wake = false;
}

/* The kernel tells only when a fault ends. It began with the sleep before, or the fault before. */
void take_major_fault(const struct intake *in)
{
	struct job_thread *thread = in->thread;
	const char *path = event_text(in->event, FIELD_PATH,
				      event_int(in->event, FIELD_SWAP, 0) ? "swap" : "");
	int64_t end = in->event->ts, start = end;

	if (thread->disk_end > thread->last_fault &&
	    end - MAX(thread->disk_end, thread->runnable_end) < FAULT_BURST)
		start = thread->disk_start;
	if (start - thread->last_fault < FAULT_BURST)
		start = MIN(start, thread->last_fault);
	thread->last_fault = end;
	mark_between(in, TIME_PAGE_FAULTS, start, end, path);
	if (thread->drives || !in->process->progress_count)
		history_tally(in->model, in->process, TIME_PAGE_FAULTS, path, in->event,
			      end - start);
}

void take_throttled(const struct intake *in)
{
	int64_t start = in->event->ts, end = event_end(in->event);
	int64_t throttled = event_int(in->event, FIELD_THROTTLED_NS, 0);
	struct requests *requests;

	keep_event(&in->process->throttle, in->event);
	in->process->throttled += MIN(MAX(throttled, 0), in->event->dur);
	steps_throttle(&in->history->steps, start, end, throttled);
	map_for_each(requests, &in->process->requests)
		steps_throttle(&requests->list, start, end, throttled);
}

void take_footprint(const struct intake *in)
{
	standstill_take_footprint(in);
	footprints_take(&in->process->footprints, in->event);
}

void take_affinity(const struct intake *in)
{
	keep_event(&in->process->affinity, in->event);
}

void leave_wait(const struct intake *in)
{
	if (in->process->waiting_thread == in->thread->index)
		keep_event(&in->process->waiting_dump, NULL);
}

void take_dump(const struct intake *in)
{
	struct job_process *process = in->process;
	bool waits = waiting_frame(in->event->stack);

	if (process->standstill.over_at && process->stack_dump &&
	    process->stack_dump->ts != in->event->ts)
		return;
	standstill_take_dump(in);
	if (in->thread->is_main)
		keep_event(&process->stack_dump, in->event);
	if (in->event->stack && (waits || !in->event->stack->truncated))
		leave_wait(in);
	if (waits && (in->thread->is_main || !process->waiting_dump)) {
		process->waiting_thread = in->thread->index;
		keep_event(&process->waiting_dump, in->event);
		in->thread->in_dump =
			event_says(in->event, FIELD_STATE, activity_name(THREAD_BLOCKED)) &&
			event_says(in->event, FIELD_SYSCALL, SYSCALL_FUTEX);
		in->thread->ran_since_dump = 0;
	}
}
