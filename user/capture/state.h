/* What a capture's parts share: data only. No module includes this. */
#pragma once

#include <stdatomic.h>

#include "capture/options.h"
#include "capture/processes.h"
#include "kernel/kernel.h"
#include "kernel/mailbox.h"
#include "target/host.h"

#define MAX_MODULES 72

struct running_module {
	const struct module *module;
	void *state;
	char *failure; /* why it could not be loaded or started, or NULL */
	bool started;
};

struct process_table {
	struct map by_image;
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
	struct discovery_bpf *discovery;
	struct prober *prober;
	struct running_module modules[MAX_MODULES];
	size_t module_count;
	struct mailbox notices, posted;
	atomic_bool wants_to_stop, wants_stacks;
	atomic_bool stopping, polled; /* without BPF */

	/* The event thread's. */
	pthread_t thread;
	bool running;
	struct process_table processes;
	struct coverage *coverage;
	struct mappings *mappings;
	struct windows *windows;
	struct running_module *record_owners[RECORD_TYPES];
};

/* Calls a hook that returns nothing, in each module that has it. */
#define for_each_hook(capture, hook, ...)                                                          \
	for (struct running_module *hooked = (capture)->modules;                                   \
	     hooked < (capture)->modules + (capture)->module_count; hooked++)                      \
		if (hooked->started && hooked->module->hook)                                       \
	hooked->module->hook(hooked->state, ##__VA_ARGS__)
