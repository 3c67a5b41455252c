/* The module of process life: who starts, and what they run and map. */
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "capture/mappings.h"
#include "capture/own_modules.h"
#include "capture/process_table.h"
#include "capture/rank_finder.h"
#include "kernel/paths.h"
#include "target/memory.h"
#include "target/procfs.h"

/* The arguments and the environment, which come ahead of the exec record. */
struct pending {
	struct buffer texts[2];
};

struct lifecycle {
	struct capture *capture;
	struct map pending; /* by image */
	struct buffer scratch;
	struct rank_finder ranks;
};

static struct pending *pending_of(struct lifecycle *life, const struct traced_process *process)
{
	return map_obtain_id(&life->pending, process->image, sizeof(struct pending), NULL);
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
			    const struct task_info *task, struct traced_process *parent,
			    enum process_origin origin, int64_t time)
{
	char uid[16];

	snprintf(uid, sizeof(uid), "%u", task->uid);
	identity_set(&process->identity, "uid", uid);
	read_cgroup(life, process, parent);
	process_announce(process, task);
	rank_finder_add(&life->ranks, process, parent, origin, time);
}

static void identify_running(struct lifecycle *life, struct traced_process *process,
			     const struct task_info *task, int64_t time)
{
	pid_t pid = process->process.pid, thread = living_thread(pid);
	char link[32], program[PATH_TEXT_SIZE] = "";

	target_read_file(&life->scratch, IDENTITY_COMMAND_LIMIT, pid, "cmdline");
	identity_take_command(&process->identity, &life->scratch);
	target_read_file(&life->scratch, IDENTITY_ENVIRONMENT_LIMIT, pid, "environ");
	identity_take_environment(&process->identity, &life->scratch);
	snprintf(link, sizeof(link), "/proc/%d/exe", thread);
	if (readlink(link, program, sizeof(program) - 1) > 0)
		identity_set(&process->identity, "exe", program);
	if (thread != pid)
		process_lose_leader(life->capture, process);
	finish_identity(life, process, task, capture_find_process(life->capture, (pid_t)task->ppid),
			PROCESS_FOUND, time);
}

static void start_process(struct lifecycle *life, struct traced_process *process,
			  const struct thread_record *record)
{
	struct capture *capture = life->capture;
	struct traced_process *parent =
		map_find_id(capture_processes(capture), record->parent_image);
	bool forked = record->head.detail == ORIGIN_FORK;
	struct event event = event_at(schema_type(forked ? TYPE_FORK : TYPE_ATTACH),
				      capture_time(capture, record->head.time));

	if (parent && !(forked && parent->announced))
		parent = NULL;
	if (parent) {
		identity_copy(&process->identity, &parent->identity);
		finish_identity(life, process, &record->task, parent, PROCESS_FORKED, event.ts);
	} else {
		identify_running(life, process, &record->task, event.ts);
	}
	process->attached = !forked;
	process_start(capture, process, parent, event.ts);
	event_set_number(&event, FIELD_PARENT_PID, record->task.ppid);
	capture_emit(capture, process->main_thread, &event);

	if (parent)
		process_inherit_mappings(capture, process, parent);
	else if (!capture_options(capture)->no_bpf)
		process_scan(capture, process, event.ts,
			     record->head.detail == ORIGIN_FOUND ? NULL : REASON_FORK, NULL);
}

static void on_thread(struct lifecycle *life, struct traced_thread *thread,
		      const struct thread_record *record)
{
	struct traced_process *process = thread->process;
	struct capture *capture = life->capture;

	if (!process->announced)
		start_process(life, process, record);
	else if (!process->confirmed && record->head.detail == ORIGIN_FOUND)
		process_scan(capture, process, capture_time(capture, record->head.time),
			     REASON_MMAP, NULL);
	process->confirmed = true;
	if (thread->ended && record->head.detail == ORIGIN_THREAD)
		thread_restart(capture, thread);
	thread_rename(thread, record->task.comm);
	if (record->head.detail == ORIGIN_MOVED)
		capture_ask_for_search(capture);
}

static void on_exec(struct lifecycle *life, struct traced_thread *thread,
		    const struct exec_record *record)
{
	struct capture *capture = life->capture;
	struct traced_process *process = thread->process,
			      *old = map_find_id(capture_processes(capture), record->old_image);
	struct event event =
		event_at(schema_type(TYPE_EXEC), capture_time(capture, record->head.time));
	struct buffer *texts = pending_of(life, process)->texts;
	bool is_new = !process->announced;
	char path[PATH_TEXT_SIZE];
	struct mapping program = { record->code_start, record->code_end,
				   .inode = record->path.inode,
				   .path = path_text(&record->path, path) };

	/* A search that found the process in the middle of this exec already gave it this image. */
	if (old && old != process)
		process_end(capture, old, event.ts);
	if (texts[1].size < record->environment_size &&
	    target_read_file(&life->scratch, IDENTITY_ENVIRONMENT_LIMIT, process->process.pid,
			     "environ") == 0 &&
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
			capture_find_process(capture, (pid_t)record->task.ppid), PROCESS_EXECUTED,
			event.ts);
	process->confirmed = true;
	if (is_new)
		process_start(capture, process, NULL, event.ts);
	event_set_text(&event, FIELD_PATH, path);
	capture_emit(capture, thread, &event);

	/*
	 * The kernel has mapped these two itself. Each of the rest comes with a record of its own.
	 */
	process_map(capture, process, &program, true, event.ts, REASON_EXEC);
	process_scan(capture, process, event.ts, REASON_EXEC, "ld-");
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
		    capture_time(life->capture, record->head.time), REASON_MMAP);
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
	default:
		thread_rename(thread, ((const struct rename_record *)record)->comm);
	}
}

static void forget(struct lifecycle *life, struct pending *pending)
{
	buffer_free(&pending->texts[0]);
	buffer_free(&pending->texts[1]);
	map_remove(&life->pending, pending);
}

static void on_process_ended(void *state, struct traced_process *process, int64_t time)
{
	struct lifecycle *life = state;

	forget(life, pending_of(life, process));
	rank_finder_remove(&life->ranks, process);
}

static void on_mapped(void *state, struct traced_process *process,
		      const struct traced_mapping *mapping)
{
	rank_finder_note_file(&((struct lifecycle *)state)->ranks, process,
			      path_basename(binary_path(mapping->binary)));
}

static void on_communicator(void *state, struct traced_process *process,
			    const struct membership *membership, int64_t time)
{
	rank_finder_note_communicator(&((struct lifecycle *)state)->ranks, process, membership,
				      time);
}

static void on_checkpoint(void *state, int64_t now, bool last)
{
	rank_finder_checkpoint(&((struct lifecycle *)state)->ranks, now);
}

static int start(void *state, struct capture *capture, struct error *err)
{
	struct lifecycle *life = state;

	life->capture = life->ranks.capture = capture;
	if (capture_options(capture)->no_bpf)
		capture_cover(capture, SOURCE_PROCESS, STATE_SAMPLED,
			      "--no-bpf: /proc was read five times a second");
	else
		capture_cover(capture, SOURCE_PROCESS, STATE_LIVE, NULL);
	return 0;
}

static void free_state(void *state)
{
	struct lifecycle *life = state;
	struct pending *pending;

	map_for_each(pending, &life->pending)
		forget(life, pending);
	buffer_free(&life->scratch);
	rank_finder_free(&life->ranks);
}

const struct module process_module = {
	.name = "process",
	.works_without_bpf = true,
	.state_size = sizeof(struct lifecycle),
	.start = start,
	.free = free_state,
	.first_record = RECORD_THREAD,
	.last_record = RECORD_RENAME,
	.record = on_record,
	.mapped = on_mapped,
	.communicates = on_communicator,
	.process_ended = on_process_ended,
	.checkpoint = on_checkpoint,
};
