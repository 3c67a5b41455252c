/*
 * Which probes are on which file for which process. Belongs to the prober's thread.
 *
 * A launched command and --all probe a file once, for all its users, so that a new process needs
 * no time to be covered. --pid and --cgroup probe each process, so that others take no trap; so
 * does a capture with a budget, which is kept for each process.
 */
#pragma once

#include <stdatomic.h>

#include "capture/sites.h"

struct probe_request {
	uint64_t image;
	int64_t time;
	const char *reason;
	bool seccomp;
	bool ended; /* its release is already in the queue */
};

struct probes {
	struct capture *capture;
	struct planner planner;
	bool per_file;
	struct map examined;  /* by file_key */
	struct map files;     /* by underlying inode */
	struct map processes; /* by image */
	atomic_bool given_up; /* attach nothing more */
	atomic_bool unheard;  /* the trace is finished, so examine nothing more */
};

void probes_init(struct probes *probes, struct capture *capture);
void probes_free(struct probes *probes);

void probes_predict(struct probes *probes, struct binary *binary);
void probes_map(struct probes *probes, const struct probe_request *request, struct binary *binary);
void probes_fork(struct probes *probes, const struct probe_request *request, uint64_t parent);
void probes_steer(struct probes *probes, const struct probe_request *request, enum source_id source,
		  enum probe_group group, bool live);
void probes_release(struct probes *probes, uint64_t image);
void probes_release_all(struct probes *probes);
