/*
 * Which process uses which file, and what each wishes of its probes. Belongs to the prober's
 * thread. The functions only take note; probes_apply() then attaches and detaches, so that what is
 * asked together is decided together.
 */
#pragma once

#include <stdatomic.h>

#include "probes/costs.h"
#include "probes/prober.h"
#include "probes/sites.h"
#include "probes/write_guard.h"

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
	struct write_guards *guards;
	bool per_file;		  /* probe each file for all its users, however few they are */
	bool gap_is_open;	  /* some process runs unprobed until the next probes_apply() */
	struct map examined;	  /* by file_key */
	struct map files;	  /* by underlying inode */
	struct map processes;	  /* by image */
	struct probe_costs costs; /* measured when a budget first needs them */
	VEC(struct sample {
		uint64_t image;
		enum source_id source;
		enum probe_group group;
	})
	samples;
	atomic_bool given_up; /* attach nothing more */
	atomic_bool unheard;  /* the trace is finished, so examine nothing more */
};

int probes_init(struct probes *probes, struct capture *capture);
void probes_free(struct probes *probes);

void probes_predict(struct probes *probes, struct binary *binary);
void probes_map(struct probes *probes, const struct probe_request *request, struct binary *binary);
void probes_fork(struct probes *probes, const struct probe_request *request, uint64_t parent);
void probes_mark(struct probes *probes, uint64_t image, enum process_trait trait);
void probes_steer(struct probes *probes, uint64_t image, enum source_id source,
		  enum probe_group group, enum probe_wish wish);
void probes_release(struct probes *probes, uint64_t image);
void probes_release_all(struct probes *probes);

/*
 * After each checkpoint: probes the files that have been rewritten, and closes the links that are
 * no longer needed. `oldest_calls` has, by image, the start of each process's oldest open call.
 */
void probes_review(struct probes *probes, int64_t now, const struct map *oldest_calls);

void probes_apply(struct probes *probes);
