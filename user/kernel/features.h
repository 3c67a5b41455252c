/*
 * What this kernel can do, found by trying it. SIDELIGHT_DISABLE, a comma-separated list of
 * "session", "multi-uprobe", "return-probes", "task-filter" and "spare-programs", turns off one
 * that misbehaves.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define ATTACH_UPROBE_MULTI 48
#define ATTACH_UPROBE_SESSION 57

struct features {
	bool multi_uprobe;
	bool multi_uprobe_pid; /* its pid filter matches every thread, not just one */
	bool session_uprobe;   /* one program for both ends, which can decline the return */
	bool perf_uprobe;
	bool return_probes;
	bool return_probes_under_seccomp; /* they do not kill a process that has a filter */
	bool task_filter;		  /* an iterator can be limited to one process */
	bool preemptible_tracepoints;	  /* see bpf/preemption.h */
	bool spare_programs;
};

struct features features_detect(void);

struct multi_uprobe {
	int program_fd;
	const char *path;
	const uint64_t *offsets, *semaphores, *cookies;
	uint32_t count;
	bool on_return, session;
	pid_t pid; /* 0 for every process */
};

/* Returns the link's descriptor or a negative errno. libbpf 1.1 has no call for this. */
int multi_uprobe_link(const struct multi_uprobe *request);
