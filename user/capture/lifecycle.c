/* The module of process life: who starts, what they run and map, and how they end. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "capture/paths.h"
#include "capture/state.h"
#include "target/memory.h"

enum {
	SIGNAL_NUMBER,
	SIGNAL_SENDER_PID,
	SIGNAL_SENDER_COMM,
	SIGNAL_FAULT_ADDRESS,
	SIGNAL_FIELDS
};

/* clang-format off */
#define FIELDS_OF_A_SIGNAL \
	{ "signal", FIELD_INT }, { "sender_pid", FIELD_INT }, { "sender_comm", FIELD_TEXT }, { "fault_address", FIELD_HEX }
/* clang-format on */

static const struct field fork_fields[] = { { "parent_pid", FIELD_INT } };
static const struct field exec_fields[] = { { "path", FIELD_TEXT } };
static const struct field oom_fields[] = { { "cgroup", FIELD_TEXT } };
static const struct field signal_fields[] = { FIELDS_OF_A_SIGNAL, { "code", FIELD_INT } };
static const struct field exit_fields[] = {
	FIELDS_OF_A_SIGNAL,
	{ "exit_code", FIELD_INT },
	{ "core_dumped", FIELD_BOOL },
	{ "oom_killed", FIELD_BOOL },
};

static const struct event_type attach_type = { KIND_PROCESS, "attach", "process", "" };
static const struct event_type fork_type = { KIND_PROCESS, "fork", "process", "",
					     EVENT_FIELDS(fork_fields) };
static const struct event_type exec_type = { KIND_PROCESS, "exec", "process", "",
					     EVENT_FIELDS(exec_fields) };
static const struct event_type oom_type = { KIND_PROCESS, "oom_kill", "process", "",
					    EVENT_FIELDS(oom_fields) };
static const struct event_type signal_type = { KIND_PROCESS, "signal", "process", "",
					       EVENT_FIELDS(signal_fields) };
static const struct event_type exit_type = { KIND_PROCESS, "exit", "process", "",
					     EVENT_FIELDS(exit_fields) };

/* What is known of a process before its exec record, or until its exit. */
struct pending {
	struct buffer texts[2];
	struct map signals; /* by number: the signal_record that best explains a death by it */
	bool oom_killed;
};

struct lifecycle {
	struct capture *capture;
	struct map pending; /* by image */
	struct buffer scratch;
};

static struct pending *pending_of(struct lifecycle *life, const struct traced_process *process)
{
	return map_obtain_id(&life->pending, process->image, sizeof(struct pending), NULL);
}

static struct event moment(const struct lifecycle *life, const struct event_type *type,
			   const struct traced_thread *thread, const struct record *record)
{
	return (struct event){ .type = type,
			       .thread = &thread->thread,
			       .ts = capture_time(life->capture, record->time) };
}

static void read_cgroup(struct lifecycle *life, struct traced_process *process,
			const struct traced_process *parent)
{
	const char *inherited = parent ? identity_get(&parent->identity, "cgroup") : NULL;

	if (read_small_file(&life->scratch, 16384, "/proc/%d/cgroup", process->process.pid) == 0)
		identity_take_cgroups(&process->identity, buffer_text(&life->scratch));
	else if (inherited)
		identity_set(&process->identity, "cgroup", inherited);
}

static void finish_identity(struct lifecycle *life, struct traced_process *process,
			    const struct task_info *task, const struct traced_process *parent)
{
	char uid[16];

	snprintf(uid, sizeof(uid), "%u", task->uid);
	identity_set(&process->identity, "uid", uid);
	identity_take_role(&process->identity, parent ? &parent->identity : NULL);
	read_cgroup(life, process, parent);
	process_announce(process, task);
	process_publish(process);
}

struct scan {
	struct capture *capture;
	struct traced_process *process;
	int64_t time;
	const char *reason;
	bool only_the_loader;
};

static void take_mapping(void *context, const struct mapping *mapping)
{
	const struct scan *scan = context;

	if (!scan->only_the_loader || text_starts_with(path_basename(mapping->path), "ld-"))
		process_map(scan->capture, scan->process, mapping, false, scan->time, scan->reason);
}

static void scan_mappings(struct scan *scan)
{
	int rc = maps_each(scan->process->process.pid, take_mapping, scan);

	if (rc == -EACCES || rc == -EPERM)
		coverage_refused(scan->capture, scan->process);
}

static void identify_running(struct lifecycle *life, struct traced_process *process,
			     const struct task_info *task)
{
	pid_t pid = process->process.pid;
	char link[32], program[PATH_TEXT_SIZE] = "";

	read_small_file(&life->scratch, IDENTITY_COMMAND_LIMIT, "/proc/%d/cmdline", pid);
	identity_take_command(&process->identity, &life->scratch);
	read_small_file(&life->scratch, IDENTITY_ENVIRONMENT_LIMIT, "/proc/%d/environ", pid);
	identity_take_environment(&process->identity, &life->scratch);
	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	if (readlink(link, program, sizeof(program) - 1) > 0)
		identity_set(&process->identity, "exe", program);
	finish_identity(life, process, task,
			capture_find_process(life->capture, (pid_t)task->ppid));
}

static void start_process(struct lifecycle *life, struct traced_process *process,
			  const struct thread_record *record)
{
	struct capture *capture = life->capture;
	struct traced_process *parent =
		map_find_id(&capture->processes.by_image, record->parent_image);
	bool forked = record->head.detail == ORIGIN_FORK;
	struct event event = moment(life, forked ? &fork_type : &attach_type, process->main_thread,
				    &record->head);

	if (parent && !(forked && parent->announced))
		parent = NULL;
	if (parent) {
		identity_copy(&process->identity, &parent->identity);
		finish_identity(life, process, &record->task, parent);
		prober_fork(capture->prober, process, parent, event.ts);
	} else {
		identify_running(life, process, &record->task);
	}
	for_each_hook(capture, process_started, process, parent);
	event.values[0].i = record->task.ppid;
	capture_emit(capture, &event);

	if (parent)
		process_inherit_mappings(capture, process, parent);
	else if (!capture->options->no_bpf)
		scan_mappings(
			&(struct scan){ capture, process, event.ts,
					record->head.detail == ORIGIN_FOUND ? NULL : "fork" });
}

static void on_thread(struct lifecycle *life, struct traced_thread *thread,
		      const struct thread_record *record)
{
	struct traced_process *process = thread->process;
	struct capture *capture = life->capture;

	if (!process->announced)
		start_process(life, process, record);
	else if (!process->confirmed && record->head.detail == ORIGIN_FOUND)
		scan_mappings(&(struct scan){ capture, process,
					      capture_time(capture, record->head.time), "mmap" });
	process->confirmed = true;
	if (thread->ended && record->head.detail == ORIGIN_THREAD)
		thread_restart(capture, thread);
	thread_rename(thread, record->task.comm);
	capture->processes.needs_search |= record->head.detail == ORIGIN_MOVED;
}

static void on_exec(struct lifecycle *life, struct traced_thread *thread,
		    const struct exec_record *record)
{
	struct capture *capture = life->capture;
	struct traced_process *process = thread->process,
			      *old = map_find_id(&capture->processes.by_image, record->old_image);
	struct event event = moment(life, &exec_type, thread, &record->head);
	struct buffer *texts = pending_of(life, process)->texts;
	char path[PATH_TEXT_SIZE];
	struct mapping program = { record->code_start, record->code_end,
				   .inode = record->path.inode,
				   .path = path_text(&record->path, path) };

	if (old)
		process_end(capture, old, event.ts);
	if (texts[1].size < record->environment_size &&
	    read_small_file(&life->scratch, IDENTITY_ENVIRONMENT_LIMIT, "/proc/%d/environ",
			    process->process.pid) == 0 &&
	    life->scratch.size > texts[1].size) {
		texts[1].size = 0;
		buffer_add(&texts[1], life->scratch.data, life->scratch.size);
	}
	identity_reset(&process->identity);
	identity_take_command(&process->identity, &texts[0]);
	identity_take_environment(&process->identity, &texts[1]);
	identity_set(&process->identity, "exe", path);
	buffer_free(&texts[0]);
	buffer_free(&texts[1]);
	finish_identity(life, process, &record->task,
			capture_find_process(capture, (pid_t)record->task.ppid));
	process->confirmed = true;
	for_each_hook(capture, process_started, process, NULL);
	event.values[0].text = path;
	capture_emit(capture, &event);

	/* The kernel has mapped these two itself. Each of the rest comes with a record of its own.
	 */
	process_map(capture, process, &program, true, event.ts, "exec");
	scan_mappings(&(struct scan){ capture, process, event.ts, "exec", true });
}

static void on_mapping(struct lifecycle *life, struct traced_process *process,
		       const struct mapping_record *record)
{
	uint64_t page = (uint64_t)getpagesize();
	char path[PATH_TEXT_SIZE];
	struct mapping mapping = {
		.start = record->start,
		.end = record->start + (record->size + page - 1) / page * page,
		.offset = record->offset,
		.inode = record->path.inode,
		.path = path_text(&record->path, path),
	};

	process->seccomp = record->seccomp != 0;
	process_map(life->capture, process, &mapping, false,
		    capture_time(life->capture, record->head.time), "mmap");
}

static void describe_signal(struct event *event, int number, const struct signal_record *record)
{
	bool has_sender = record && record->has_sender;

	event->values[SIGNAL_NUMBER].i = number;
	event->absent |= (uint32_t)!number << SIGNAL_NUMBER |
			 (uint32_t) !(has_sender && record->sender.pid) << SIGNAL_SENDER_PID |
			 (uint32_t)!has_sender << SIGNAL_SENDER_COMM |
			 (uint32_t) !(record && record->is_fault) << SIGNAL_FAULT_ADDRESS;
	if (!record)
		return;
	event->values[SIGNAL_SENDER_PID].i = record->sender.pid;
	event->values[SIGNAL_SENDER_COMM].text = record->sender.comm;
	event->values[SIGNAL_FAULT_ADDRESS].u = record->address;
}

static void on_signal(struct lifecycle *life, struct traced_thread *thread,
		      const struct signal_record *record)
{
	struct event event = moment(life, &signal_type, thread, &record->head);
	struct signal_record *kept;
	bool is_new;

	describe_signal(&event, record->head.detail, record);
	event.values[SIGNAL_FIELDS].i = record->code;
	capture_emit(life->capture, &event);
	if (thread->process->ended)
		return;
	/* A handler that cleans up and raises the signal again is not what killed the process. */
	kept = map_obtain_id(&pending_of(life, thread->process)->signals, record->head.detail,
			     sizeof(*kept), &is_new);
	if (is_new || !record->has_sender || record->sender.pid != IMAGE_PID(record->head.image))
		*kept = *record;
}

static void on_oom(struct lifecycle *life, struct traced_thread *thread,
		   const struct record *record)
{
	struct event event = moment(life, &oom_type, thread, record);
	struct traced_process *process = thread->process;

	if (!process->ended)
		pending_of(life, process)->oom_killed = true;
	event.values[0].text = identity_get(&process->identity, "cgroup");
	event.absent = !event.values[0].text;
	capture_emit(life->capture, &event);
}

static void on_exit_record(struct lifecycle *life, struct traced_thread *thread,
			   const struct exit_record *record)
{
	struct traced_process *process = thread->process;
	struct event event = moment(life, &exit_type, process->main_thread, &record->head);
	int status = (int)record->status, number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	const struct pending *pending;

	thread_end(life->capture, thread, event.ts);
	if (!record->head.detail || process->ended)
		return;
	pending = pending_of(life, process);
	describe_signal(&event, number, map_find_id(&pending->signals, (uint64_t)number));
	event.values[SIGNAL_FIELDS].i = WEXITSTATUS(status);
	event.values[SIGNAL_FIELDS + 1].u = number && WCOREDUMP(status);
	event.values[SIGNAL_FIELDS + 2].u = pending->oom_killed;
	event.absent |= (number ? 1U : 6U) << SIGNAL_FIELDS;
	if (record->head.flags & RECORD_END_UNKNOWN)
		event.absent = (1U << exit_type.field_count) - 1;
	else if (life->capture->options->no_bpf)
		event.absent |= 4U << SIGNAL_FIELDS; /* /proc does not say who sent a SIGKILL */
	capture_emit(life->capture, &event);
	process_end(life->capture, process, event.ts);
}

static void on_record(void *state, struct traced_thread *thread, const struct record *record,
		      size_t size)
{
	const struct exec_text_record *text = (const void *)record;
	struct lifecycle *life = state;

	switch (record->type) {
	case RECORD_THREAD:
		on_thread(life, thread, (const void *)record);
		break;
	case RECORD_EXEC_TEXT:
		buffer_add(&pending_of(life, thread->process)->texts[!!record->detail], text->text,
			   text->size);
		break;
	case RECORD_EXEC:
		on_exec(life, thread, (const void *)record);
		break;
	case RECORD_MAPPING:
		on_mapping(life, thread->process, (const void *)record);
		break;
	case RECORD_RENAME:
		thread_rename(thread, ((const struct rename_record *)record)->comm);
		break;
	case RECORD_SIGNAL:
		on_signal(life, thread, (const void *)record);
		break;
	case RECORD_OOM:
		on_oom(life, thread, record);
		break;
	default:
		on_exit_record(life, thread, (const void *)record);
	}
}

static void forget(struct lifecycle *life, struct pending *pending)
{
	buffer_free(&pending->texts[0]);
	buffer_free(&pending->texts[1]);
	map_clear(&pending->signals);
	map_remove(&life->pending, pending);
}

static void on_process_ended(void *state, struct traced_process *process, int64_t time)
{
	forget(state, pending_of(state, process));
}

static int start(void *state, struct capture *capture, struct error *err)
{
	((struct lifecycle *)state)->capture = capture;
	if (capture->options->no_bpf)
		capture_cover(capture, SOURCE_PROCESS, "sampled",
			      "--no-bpf: /proc was read five times a second");
	else
		capture_cover(capture, SOURCE_PROCESS, "live", NULL);
	return 0;
}

static void free_state(void *state)
{
	struct lifecycle *life = state;
	struct pending *pending;

	map_for_each(pending, &life->pending)
		forget(life, pending);
	buffer_free(&life->scratch);
}

const struct module process_module = {
	.name = "process",
	.state_size = sizeof(struct lifecycle),
	.start = start,
	.free = free_state,
	.first_record = RECORD_THREAD,
	.last_record = RECORD_OOM,
	.record = on_record,
	.process_ended = on_process_ended,
};
