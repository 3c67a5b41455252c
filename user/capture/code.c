/* The module that learns, in a light capture, what code each process maps. */
#include <limits.h>

#include "base/text.h"
#include "capture/mappings.h"
#include "capture/own_modules.h"
#include "capture/stream.h"
#include "kernel/code_feed.h"
#include "target/memory.h"
#include "target/procfs.h"

#define STATUS_LIMIT 16384

struct mapper {
	struct traced_process *process;
	int64_t found_at;  /* an exec before this made the program that was found */
	bool is_executing; /* what the kernel maps now is the next program's */
};

struct code {
	struct capture *capture;
	struct code_feed *feed;
	struct map mappers; /* by pid */
};

static bool has_seccomp(pid_t pid)
{
	struct buffer status = { 0 };
	bool has = read_small_file(&status, STATUS_LIMIT, "/proc/%d/status", pid) != 0 ||
		   labelled_number(buffer_text(&status), "Seccomp:") != 0;

	buffer_free(&status);
	return has;
}

static void take_mapping(struct capture *capture, struct traced_process *process,
			 const struct code_map_record *record)
{
	char path[PATH_MAX];
	const struct mapping mapping = { record->start, record->start + record->size,
					 record->offset, .inode = record->inode, .path = path };

	text_copy(path, sizeof(path), record->path);
	drop_deleted_mark(path);
	if (!capture_kernel(capture)->features.return_probes_under_seccomp && !process->seccomp)
		process->seccomp = has_seccomp(process->process.pid);
	process_map(capture, process, &mapping, false, capture_time(capture, record->head.time),
		    REASON_MMAP);
}

static void tell_of_untraced(struct capture *capture, const struct code_map_record *record)
{
	struct untraced_map_record untraced = { record->head };

	untraced.head.type = RECORD_UNTRACED_MAP;
	text_copy(untraced.name, sizeof(untraced.name), path_basename(record->path));
	stream_dispatch(capture, &untraced.head, sizeof(untraced));
}

static void on_record(void *state, struct traced_thread *thread, const struct record *head,
		      size_t size)
{
	struct code *code = state;
	struct mapper *mapper = map_find_id(&code->mappers, head->tid);

	if (head->detail && mapper)
		mapper->is_executing = capture_time(code->capture, head->time) > mapper->found_at;
	else if (mapper && !mapper->is_executing)
		take_mapping(code->capture, mapper->process, (const void *)head);
	else if (!mapper && !head->detail)
		tell_of_untraced(code->capture, (const void *)head);
}

static void on_started(void *state, struct traced_process *process, struct traced_process *parent)
{
	struct code *code = state;
	struct mapper *mapper = map_obtain_id(&code->mappers, (uint64_t)process->process.pid,
					      sizeof(*mapper), NULL);

	*mapper = (struct mapper){ process,
				   process->attached ? capture_now(code->capture) : INT64_MIN };
}

static void on_ended(void *state, struct traced_process *process, int64_t time)
{
	struct code *code = state;
	struct mapper *mapper = map_find_id(&code->mappers, (uint64_t)process->process.pid);

	if (mapper && mapper->process == process)
		map_remove(&code->mappers, mapper);
}

static int start(void *state, struct capture *capture, struct error *err)
{
	struct code *code = state;

	code->capture = capture;
	/* Waking for every mapping on the machine pays only where a job is known to be starting. */
	return code_feed_open(&code->feed, capture_kernel(capture),
			      capture_options(capture)->scope == SCOPE_COMMAND, err);
}

static void free_state(void *state)
{
	struct code *code = state;

	code_feed_free(code->feed);
	map_clear(&code->mappers);
}

const struct module code_module = {
	.name = "new code, without a tracepoint on system calls,",
	.state_size = sizeof(struct code),
	.start = start,
	.free = free_state,
	.first_record = RECORD_CODE_MAP,
	.last_record = RECORD_CODE_MAP,
	.record = on_record,
	.process_started = on_started,
	.process_ended = on_ended,
};
