#include "capture/polling.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/process_table.h"
#include "capture/state.h"
#include "capture/stream.h"
#include "target/memory.h"
#include "target/offload.h"
#include "target/procfs.h"

#define POLL_INTERVAL (200 * NS_PER_MS)
#define STOP_NOTICED_WITHIN (10 * NS_PER_MS)
#define MAX_COUNTS 6

struct count {
	enum field_id field;
	uint64_t value; /* or NOT_SHOWN */
};

/* The last reading of a thread or of a process. Its counts go on across an exec. */
struct reading {
	uint64_t start_time, image;
	uint64_t counts[MAX_COUNTS];
	int64_t time;
	uint32_t tid;
	bool exited;
};

struct untraced_process {
	pid_t ppid;
	int64_t listed;
};

struct poll {
	struct capture *capture;
	struct map processes, threads; /* readings, by pid and by tid */
	struct map untraced;	       /* by pid: the others, each of which is read only once */
	struct buffer text;
	int64_t now, before; /* `before` is -1 in the first round */
	struct traced_process *process;
};

static struct record head_of(const struct poll *poll, uint8_t type, uint64_t image, uint32_t tid)
{
	return (struct record){ .type = type,
				.tid = tid,
				.image = image,
				.time = (uint64_t)(poll->now - capture_time(poll->capture, 0)) };
}

/* Emits what the counts gained. A task that began since the round before began with none. */
static void emit_gains(struct poll *poll, struct traced_thread *thread, struct reading *reading,
		       struct event *event, const struct count *counts, size_t count)
{
	bool has_base = reading->time || poll->before >= 0 ||
			poll->capture->options->scope == SCOPE_COMMAND;

	event->ts = reading->time ? reading->time : MAX(poll->before, 0);
	event->dur = poll->now - event->ts;
	for (size_t i = 0; i < count; i++) {
		if (counts[i].value == NOT_SHOWN || counts[i].value < reading->counts[i])
			continue;
		if (has_base)
			event_set_number(event, counts[i].field,
					 (int64_t)(counts[i].value - reading->counts[i]));
		reading->counts[i] = counts[i].value;
	}
	reading->time = poll->now;
	capture_emit(poll->capture, thread, event);
}

static struct reading *reading_of(struct map *readings, pid_t id, const struct task_stat *stat)
{
	struct reading *reading = map_obtain_id(readings, (uint64_t)id, sizeof(*reading), NULL);

	if (reading->start_time != stat->start_time)
		*reading =
			(struct reading){ stat->start_time, reading->image, .tid = (uint32_t)id };
	return reading;
}

static void poll_thread(void *context, pid_t tid)
{
	struct poll *poll = context;
	pid_t pid = poll->process->process.pid;
	struct count counts[] = { { FIELD_RUNNING_NS, NOT_SHOWN },
				  { FIELD_RUNNABLE_NS, NOT_SHOWN } };
	struct event event = event_of(schema_type(TYPE_THREAD_USAGE));
	struct traced_thread *thread;
	struct reading *reading;
	struct task_stat stat;
	char *end;

	if (!task_stat_read(pid, tid, &stat))
		return;
	thread = capture_thread(poll->capture, poll->process->image, (uint32_t)tid);
	if (strcmp(thread->comm, stat.comm) != 0)
		thread_rename(thread, stat.comm);
	if (read_small_file(&poll->text, 128, "/proc/%d/task/%d/schedstat", pid, tid) == 0) {
		counts[0].value = strtoull(buffer_text(&poll->text), &end, 10);
		counts[1].value = strtoull(end, NULL, 10);
	}
	read_small_file(&poll->text, 128, "/proc/%d/task/%d/wchan", pid, tid);
	event_set_number(&event, FIELD_STATE, (unsigned char)stat.state);
	if (poll->text.size > 1 && stat.state != 'Z')
		event_set_text(&event, FIELD_WAITING_IN, buffer_text(&poll->text));
	reading = reading_of(&poll->threads, tid, &stat);
	reading->image = poll->process->image;
	emit_gains(poll, thread, reading, &event, counts, ARRAY_SIZE(counts));
}

static void poll_usage(struct poll *poll, struct reading *reading, const struct task_stat *stat)
{
	const char *io = read_small_file(&poll->text, 512, "/proc/%u/io", reading->tid) == 0
				 ? buffer_text(&poll->text)
				 : "";
	const struct count counts[MAX_COUNTS] = {
		{ FIELD_READ_BYTES, labelled_number(io, "rchar:") },
		{ FIELD_WRITTEN_BYTES, labelled_number(io, "wchar:") },
		{ FIELD_DISK_READ_BYTES, labelled_number(io, "\nread_bytes:") },
		{ FIELD_DISK_WRITTEN_BYTES, labelled_number(io, "\nwrite_bytes:") },
		{ FIELD_MINOR_FAULTS, stat->minor_faults },
		{ FIELD_MAJOR_FAULTS, stat->major_faults },
	};
	struct event event = event_of(schema_type(TYPE_PROCESS_USAGE));

	event_set_number(&event, FIELD_RESIDENT_BYTES,
			 (int64_t)stat->resident_pages * getpagesize());
	emit_gains(poll, poll->process->main_thread, reading, &event, counts, MAX_COUNTS);
}

static void start_image(struct poll *poll, struct reading *reading, uint64_t image,
			const struct task_stat *stat)
{
	struct traced_process *old = map_find_id(capture_processes(poll->capture), reading->image);
	struct thread_record record = {
		.head = head_of(poll, RECORD_THREAD, image, reading->tid),
		.task = { stat->start_time, (uint32_t)stat->ppid,
			  .exec_id = old ? old->process.exec_count + 1 : 0 },
	};

	if (old)
		process_end(poll->capture, old, poll->now);
	read_small_file(&poll->text, 4096, "/proc/%u/status", reading->tid);
	record.task.uid = (uint32_t)labelled_number(buffer_text(&poll->text), "\nUid:");
	text_copy(record.task.comm, sizeof(record.task.comm), stat->comm);
	reading->image = image;
	stream_dispatch(poll->capture, &record.head, sizeof(record));
}

/* The status can be read only until the parent has collected it. */
static void report_exit(struct poll *poll, struct reading *reading, const struct task_stat *zombie)
{
	struct exit_record record = { head_of(poll, RECORD_EXIT, reading->image, reading->tid),
				      zombie ? (uint32_t)zombie->exit_status : 0 };

	record.head.detail = 1;
	record.head.flags = zombie ? 0 : RECORD_END_UNKNOWN;
	if (!reading->exited)
		stream_dispatch(poll->capture, &record.head, sizeof(record));
	reading->exited = true;
}

/* The held command is a copy of the tracer until it execs. */
static bool is_held_command(const struct poll *poll, pid_t pid, const struct task_stat *stat)
{
	struct task_stat own;

	return pid == poll->capture->options->command_pid && task_stat_read(getpid(), 0, &own) &&
	       own.stack_start == stat->stack_start;
}

static void poll_process(struct poll *poll, pid_t pid)
{
	struct reading *reading;
	struct task_stat stat;
	char threads[32];
	uint64_t image;

	if (!task_stat_read(pid, 0, &stat) || is_held_command(poll, pid, &stat))
		return;
	reading = reading_of(&poll->processes, pid, &stat);
	if (reading->time == poll->now || reading->exited) {
		reading->time = poll->now;
		return;
	}
	image = (hash_bytes(&stat.stack_start, sizeof(stat.stack_start)) ^ stat.start_time << 8)
			<< 32 |
		(uint32_t)pid;
	if (!reading->time || (stat.stack_start && image != reading->image))
		start_image(poll, reading, image, &stat);
	poll->process = capture_thread(poll->capture, reading->image, (uint32_t)pid)->process;
	snprintf(threads, sizeof(threads), "/proc/%d/task", pid);
	each_numbered(threads, poll_thread, poll);
	poll_usage(poll, reading, &stat);
	if (stat.state == 'Z' && stat.threads == 1)
		report_exit(poll, reading, &stat);
}

static void forget_the_gone(struct poll *poll)
{
	struct reading *reading;

	map_for_each(reading, &poll->threads) {
		if (reading->time == poll->now)
			continue;
		if (map_find_id(capture_processes(poll->capture), reading->image))
			thread_end(poll->capture,
				   capture_thread(poll->capture, reading->image, reading->tid),
				   poll->now);
		map_remove(&poll->threads, reading);
	}
	map_for_each(reading, &poll->processes) {
		if (reading->time != poll->now) {
			report_exit(poll, reading, NULL);
			map_remove(&poll->processes, reading);
		}
	}
}

static void list_process(void *context, pid_t pid)
{
	struct poll *poll = context;
	struct untraced_process *other;
	struct task_stat stat;
	bool is_new;

	if (pid == getpid() || map_find_id(&poll->processes, (uint64_t)pid))
		return;
	other = map_obtain_id(&poll->untraced, (uint64_t)pid, sizeof(*other), &is_new);
	other->listed = poll->now;
	if (is_new && task_stat_read(pid, 0, &stat))
		other->ppid = stat.ppid;
}

static void find_descendants(struct poll *poll)
{
	struct untraced_process *other;

	each_numbered("/proc", list_process, poll);
	for (bool found = true; found;) {
		found = false;
		map_for_each(other, &poll->untraced) {
			bool is_child = map_find_id(&poll->processes, (uint64_t)other->ppid);

			if (is_child)
				poll_process(poll, (pid_t) * (const uint64_t *)map_key(other));
			if (is_child || other->listed != poll->now)
				map_remove(&poll->untraced, other);
			found |= is_child;
		}
	}
}

static void poll_once(struct poll *poll)
{
	const struct capture_options *options = poll->capture->options;
	struct reading *reading;

	poll->now = capture_now(poll->capture);
	for (size_t i = 0; i < options->pid_count && poll->before < 0; i++)
		poll_process(poll, options->pids[i]);
	if (options->command_pid)
		poll_process(poll, options->command_pid);
	map_for_each(reading, &poll->processes)
		poll_process(poll, (pid_t)reading->tid);
	find_descendants(poll);
	forget_the_gone(poll);
	poll->before = poll->now;
}

static void rest(const struct capture *capture, int64_t until)
{
	const struct timespec pause = { 0, STOP_NOTICED_WITHIN };

	while (!capture->stopping && capture_now(capture) < until)
		nanosleep(&pause, NULL);
}

void *polling_run(void *argument)
{
	struct poll poll = { .capture = argument, .before = -1 };
	struct capture *capture = argument;

	offload_enable(true);
	for (bool last = false; !last; rest(capture, poll.now + POLL_INTERVAL)) {
		last = capture->stopping;
		if (last)
			for_each_hook(capture, stop);
		poll_once(&poll);
		capture->polled = true;
		stream_flush(capture, NULL, poll.now, last);
	}
	map_clear(&poll.processes);
	map_clear(&poll.threads);
	map_clear(&poll.untraced);
	buffer_free(&poll.text);
	return NULL;
}
