/*
 * How full each CUDA stream of a process can be. A launch waits for the GPU only when its stream's
 * queue is full, and then its pace is that of the kernels. The process owns this, and all zeros is
 * empty.
 */
#pragma once

#include "trace/event.h"

#define STREAM_DEPTH 1021 /* what NVIDIA's driver queues before a launch blocks */
#define STREAMS_FOLLOWED 16
#define RECORDED_EVENTS 64
#define PACED_LAUNCHES 256
#define PACE_SAMPLES 7

struct stream_queue {
	uint64_t handle;
	uint32_t depth;	   /* the most that it can hold: what was queued since it was last empty */
	uint32_t awaited;  /* bit i: it has waited for stream i since then */
	int64_t stall_end; /* of its last call, if that stalled; or 0 */
};

/* For each of a step's first launches: the latest times, in ns, in which the GPU made room for it.
 */
struct pace {
	uint32_t samples[PACED_LAUNCHES][PACE_SAMPLES];
	uint32_t counts[PACED_LAUNCHES];
};

struct streams {
	uint32_t count, latest;
	bool drained; /* all were seen empty, so a stream that is new to this is empty too */
	struct recorded_event {
		uint64_t handle;
		uint32_t stream;
	} * events;
	struct pace *pace;			      /* NULL until a launch stalls */
	struct stream_queue queues[STREAMS_FOLLOWED]; /* last: the first few share a cache line with
							 the above */
};

/*
 * Takes a call that queues something, and returns whether it waited for room. `length` is its
 * duration without waiting for a CPU, and `position` the number of launches before it in its step.
 */
bool streams_enqueue(struct streams *streams, const struct event *call, int64_t length,
		     uint32_t position);
/* Takes a call that has waited until a stream, or the device, was idle. */
void streams_drain(struct streams *streams, const struct event *call);
void streams_free(struct streams *streams);
