/* What a capture is asked to do. The caller owns all of it, for as long as the capture lives. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "records.h"
#include "trace/event.h"

enum detail {
	DETAIL_FULL,
	DETAIL_BRIEF, /* as light, and the entry of each launch and copy */
	DETAIL_LIGHT, /* no probe on frequent calls, and no tracepoint on system calls */
};

struct capture_options {
	enum scope_kind scope;
	const pid_t *pids;
	size_t pid_count;
	const char *cgroup;
	pid_t command_pid; /* a child that has yet to exec... */
	const char *command_path;
	char *const *command; /* ...this */

	bool no_bpf; /* only sample /proc and /sys, which needs no privileges */
	const struct source *const *registry; /* every source there is, by id */
	uint32_t sources;		      /* those that are on */
	uint32_t named_sources;		      /* those of them that -t asks for by their own name */
	enum detail detail;
	int64_t syscall_threshold;
	bool no_messages;   /* of exceptions */
	bool brief_nested;  /* a frequent driver call inside another call is seen on entry only */
	double budget;	    /* the share of a thread's time that probes may take; 0 for no limit */
	uint64_t ring_size; /* for each CPU; 0 chooses */

	/* As typed, or NULL. The module that acts on each checks it in its `validate`. */
	const char *stacks, *sample, *sample_frequency;
	const char *step_range;
	const char *capture_range, *nvtx_capture, *capture_range_end;
	int64_t delay;

	const struct module *extra_module; /* runs after the others; may be NULL */
};

/* Of the process that took traps most often. */
struct capture_cost {
	pid_t pid;
	double added; /* as a share of the CPU time that it would have taken untraced */
	double calls_a_second;
	int64_t call_ns;
};

/* Called on one thread at a time, mostly the capture's own. */
struct capture_sink {
	void *context;
	void (*event)(void *context, const struct event *event);
	/* Twice a second, after the events that are open at `now`. Failing asks for a stop. */
	int (*flush)(void *context, int64_t now, bool last);
};
