/*
 * Which process uses which file, and what each wishes of its probes. Belongs to the prober's
 * thread. The functions only take note; probes_apply() then attaches and detaches, so that what is
 * asked together is decided together.
 */
#pragma once

#include "probes/state.h"

int probes_init(struct probes *probes, const struct prober_setup *setup);
void probes_free(struct probes *probes);

void probes_predict(struct probes *probes, struct binary *binary);
void probes_map(struct probes *probes, const struct probe_request *request, struct binary *binary);
void probes_fork(struct probes *probes, const struct probe_request *request, uint64_t parent);
void probes_mark(struct probes *probes, uint64_t image, enum process_trait trait);
void probes_steer(struct probes *probes, uint64_t image, enum source_id source,
		  enum probe_group group, enum probe_wish wish);
void probes_leave_out(struct probes *probes, enum source_id source, bool left_out);
void probes_release(struct probes *probes, uint64_t image);
void probes_release_all(struct probes *probes);

/*
 * After each checkpoint: probes the files that have been rewritten, and closes the links that are
 * no longer needed. `oldest_calls` has, by image, the start of each process's oldest open call.
 */
void probes_review(struct probes *probes, int64_t now, const struct map *oldest_calls);

void probes_apply(struct probes *probes);
