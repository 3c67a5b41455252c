/* The inside of a capture, shared by its parts and hidden from modules. */
#pragma once

#include <stdatomic.h>

#include "capture/capture.h"
#include "capture/coverage.h"
#include "capture/module.h"
#include "capture/stalled_files.h"
#include "kernel/kernel.h"
#include "kernel/mailbox.h"
#include "probes/prober.h"
#include "target/host.h"
#include "target/maps.h"

#define MAX_MODULES 24

struct running_module {
	const struct module *module;
	void *state;
	bool started;
};

struct process_table {
	struct map by_image;
	struct map binaries; /* by file_key: a reference to each file that some process maps */
	struct traced_thread *last_thread;
	uint32_t next_process, next_thread;
	atomic_size_t live;
	bool needs_search; /* tasks may have entered the scope unseen */
};

struct capture {
	const struct capture_options *options;
	struct capture_sink sink;
	struct host host;
	struct capture_info info;
	int64_t epoch; /* ts 0, on the tracer's monotonic clock */

	struct kernel kernel;
	struct prober *prober;
	struct running_module modules[MAX_MODULES];
	size_t module_count;
	struct mailbox notices, posted;
	atomic_bool wants_to_stop;
	atomic_bool stopping, polled; /* without BPF */

	/* The event thread's. */
	pthread_t thread;
	bool running;
	struct process_table processes;
	struct coverage coverage;
	struct stalled_files stalled;
	struct running_module *record_owners[RECORD_TYPES];
};

/* Calls a hook that returns nothing, in each module that has it. */
#define for_each_hook(capture, hook, ...)                                                          \
	for (struct running_module *hooked = (capture)->modules;                                   \
	     hooked < (capture)->modules + (capture)->module_count; hooked++)                      \
		if (hooked->started && hooked->module->hook)                                       \
	hooked->module->hook(hooked->state, ##__VA_ARGS__)

static inline bool capture_wants(const struct capture *capture, enum source_id source)
{
	return capture->options->sources & SOURCE_BIT(source);
}

/* stream.c: the event thread. */
void *stream_run(void *capture);
void stream_dispatch(struct capture *capture, const struct record *record, size_t size);
/* Emits what is open at `now` and flushes the sink. `open` is the checkpoint iterator's, or NULL.
 */
void stream_flush(struct capture *capture, struct buffer *open, int64_t now, bool last);
/* Adopts the tasks that belong in the scope. `everyone` also reports the known ones again. */
int stream_search(struct capture *capture, bool everyone);

/* polling.c: the event thread without BPF. */
void *polling_run(void *argument);

/* calls.c */
void calls_decode(struct capture *capture, struct traced_thread *thread,
		  const struct call_record *record, size_t size);

/* processes.c */
struct traced_process *process_obtain(struct capture *capture, uint64_t image);
void process_announce(struct traced_process *process, const struct task_info *task);
/* After a change to its identity. */
void process_publish(struct traced_process *process);
void thread_rename(struct traced_thread *thread, const char *comm);
void thread_restart(struct capture *capture, struct traced_thread *thread);
void thread_end(struct capture *capture, struct traced_thread *thread, int64_t time);
/* Its main thread has exited, and others go on. */
void process_lose_leader(struct capture *capture, struct traced_process *process);
void process_end(struct capture *capture, struct traced_process *process, int64_t time);
/* Frees what has ended; with `all`, everything. */
void processes_reap(struct capture *capture, bool all);

/* mappings.c */
/* The capture's one binary for that file, which it keeps while anything else holds it. */
struct binary *binary_share(struct capture *capture, struct binary *binary);
void binaries_reap(struct capture *capture);
/* `reason` is as for prober_map(). A mapping with `is_program` set starts at the program's code. */
void process_map(struct capture *capture, struct traced_process *process,
		 const struct mapping *mapping, bool is_program, int64_t time, const char *reason);
/* process_map() for each file that it maps now, or with a `prefix`, each whose name starts so. */
void process_scan(struct capture *capture, struct traced_process *process, int64_t time,
		  const char *reason, const char *prefix);
/* Once the file is open. `binary` is NULL if it is not ELF, or on `error`, a negative errno. */
void process_take_file(struct capture *capture, const struct mapped_file *file,
		       struct binary *binary, int error);
void process_inherit_mappings(struct capture *capture, struct traced_process *child,
			      const struct traced_process *parent);
void process_drop_mappings(struct traced_process *process);
