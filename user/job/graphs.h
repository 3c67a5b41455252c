/*
 * The CUDA graphs of a process. While one is captured, calls run nothing: what they would have done
 * happens at each replay. The process owns this, and all zeros is empty.
 */
#pragma once

#include "base/map.h"
#include "trace/event.h"

struct graph {
	uint32_t launches, exchanges;
	bool communicates;
	bool ends_step;
};

struct graphs {
	unsigned capturing;
	struct graph captured;	 /* so far */
	struct map by_handle;	 /* of a template or of an instance -> struct graph */
	uint64_t first_replayed; /* since the last inferred step, or 0 */
};

/* Takes the beginning or the end of a capture, or an instantiation. */
void graphs_take(struct graphs *graphs, const struct event *call);
/* Returns whether the event went into a graph that is being captured. */
bool graphs_capture(struct graphs *graphs, const struct event *event);
/* NULL if it was captured unseen. */
const struct graph *graph_of(const struct graphs *graphs, const struct event *launch);
