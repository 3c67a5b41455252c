#include "job/thread_waits.h"

#include <string.h>

#include "base/text.h"
#include "job/call_site.h"

#define BY_EITHER (BY_THREADS | BY_CHILDREN)

/* clang-format off */
static const struct python_wait python_waits[] = {
	{ "/torch/utils/data/dataloader.py", "__next__", "its DataLoader", BY_EITHER, .is_loaders = true },
	{ "/torch/utils/data/dataloader.py", "_reset", "its DataLoader", BY_EITHER, .is_loaders = true },
	{ "/torch/utils/data/dataloader.py", "__iter__", "its DataLoader", BY_EITHER, .is_loaders = true },
	{ "/queue.py",      "get",       "an empty queue", BY_EITHER },
	{ "/queue.py",      "put",       "room in a full queue", BY_THREADS },
	{ "/queue.py",      "join",      "a queue's tasks to be done", BY_THREADS },
	{ "/queues.py",     "get",       "an empty queue", BY_EITHER },
	{ "/queues.py",     "put",       "room in a full queue", BY_CHILDREN },
	{ "/queues.py",     "_finalize_join", "what it has queued to be read, so that it can exit", BY_THREADS, .is_final = true },
	{ "/threading.py",  "join",      "a thread to end", BY_THREADS },
	{ "/threading.py",  "_shutdown", "its threads to end, so that it can exit", BY_EITHER },
	{ "/threading.py",  "wait",      "an event or a condition", BY_EITHER },
	{ "/threading.py",  "acquire",   "a semaphore", BY_THREADS },
	{ "/synchronize.py", "wait",     "an event or a condition", BY_CHILDREN },
	{ "/synchronize.py", "__enter__", "a lock that processes share", BY_EITHER },
	{ "/process.py",    "join",      "a process to end", BY_CHILDREN },
	{ "/spawn.py",      "join",      "its processes to end", BY_CHILDREN },
	{ "/util.py",       "_exit_function", "its processes to end, so that it can exit", BY_CHILDREN },
	{ "/pool.py",       "get",       "a pool's result", BY_EITHER },
	{ "/pool.py",       "next",      "a pool's result", BY_EITHER },
	{ "/_base.py",      "result",    "a future", BY_EITHER },
	{ "/_base.py",      "wait",      "a future", BY_EITHER },
	{ "/_base.py",      "as_completed", "a future", BY_EITHER },
	{ "/_base.py",      "__exit__",  "an executor's tasks to end", BY_EITHER },
	{ "/subprocess.py", "wait",      "a process to end", BY_CHILDREN },
	{ "/subprocess.py", "communicate", "a process to end", BY_CHILDREN },
	{ "/logging/__init__.py", "acquire", "a lock of logging", BY_THREADS },
	{ "/resource_tracker.py", "main", "a request", .is_servers = true },
	{ "/forkserver.py", "main",      "a request", .is_servers = true },
	{ "/socketserver.py", "serve_forever", "a request", .is_servers = true },
};
/* clang-format on */

static bool is_call(const struct event *dump, const char *const *names)
{
	while (*names && !event_says(dump, FIELD_SYSCALL, *names))
		names++;
	return *names;
}

static enum wait_kind kind_of_descriptor(const struct event *dump, uint64_t classes)
{
	const char *path = event_label(dump, FIELD_PATH);

	if (event_has(dump, FIELD_LOCAL))
		return WAIT_LISTENER;
	if (event_has(dump, FIELD_PEER))
		return WAIT_PEER;
	if (text_starts_with(path, "/dev/pts/") || text_starts_with(path, "/dev/tty"))
		return WAIT_TERMINAL;
	if (*path == '/')
		return classes & CLASS_LOCK ? WAIT_FILE_LOCK : WAIT_FILE;
	if (is_call(dump,
		    (const char *const[]){ "epoll_wait", "epoll_pwait", "epoll_pwait2", NULL }))
		return WAIT_EVENTS;
	if (text_starts_with(path, "pipe:") || text_starts_with(path, "socket:"))
		return WAIT_PIPE;
	if (classes & CLASS_SELECT)
		return *path ? WAIT_EVENTS : WAIT_SLEEP;
	return WAIT_OTHER;
}

enum wait_kind wait_kind_of(const struct event *dump)
{
	uint64_t classes = syscall_classes(event_label(dump, FIELD_SYSCALL));
	int64_t state = event_int(dump, FIELD_STATE, THREAD_BLOCKED);

	if (event_int(dump, FIELD_GIL, GIL_RELEASED) == GIL_AWAITED)
		return WAIT_GIL;
	if (state != THREAD_BLOCKED)
		return state == THREAD_STOPPED ? WAIT_STOPPED : WAIT_RUNNING;
	if (classes & CLASS_SLEEP ||
	    is_call(dump, (const char *const[]){ "pause", "restart_syscall", NULL }))
		return WAIT_SLEEP;
	if (event_says(dump, FIELD_SYSCALL, SYSCALL_FUTEX))
		return WAIT_LOCK;
	if (is_call(dump, (const char *const[]){ "wait4", "waitid", NULL }))
		return WAIT_CHILD;
	return kind_of_descriptor(dump, classes);
}

const struct python_wait *python_wait_of(const struct event *dump)
{
	struct stack stack = dump->stack ? own_frames(dump->stack) : (struct stack){ 0 };
	const struct python_wait *found = NULL;

	for (const struct frame *frame = stack.frames;
	     frame < stack.frames + stack.frame_count && !site_is_users(frame); frame++) {
		for (size_t i = 0; frame->python && i < ARRAY_SIZE(python_waits); i++) {
			if (strcmp(frame->function, python_waits[i].function) == 0 &&
			    text_ends_with(frame->file, python_waits[i].file))
				found = found && found->is_final ? found : &python_waits[i];
		}
	}
	return found;
}

bool runs_users_code(const struct event *dump)
{
	struct stack stack = dump->stack ? own_frames(dump->stack) : (struct stack){ 0 };

	return stack.frame_count && site_is_users(call_site(&stack));
}

bool was_forked(const struct event *dump)
{
	for (uint32_t i = 0; dump->stack && i < dump->stack->frame_count; i++) {
		if (text_ends_with(dump->stack->frames[i].file, "/popen_fork.py") &&
		    strcmp(dump->stack->frames[i].function, "_launch") == 0)
			return true;
	}
	return false;
}
