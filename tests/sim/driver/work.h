/* One operation of a stream or a graph, and how its end follows from its start. */
#ifndef SIM_WORK_H
#define SIM_WORK_H

#include "cuda.h"
#include "sim.h"

#pragma GCC visibility push(hidden)

/* One recording of an event. A wait keeps the one that it saw, even if another follows. */
struct mark {
	uint64_t time;
	unsigned references;
};

struct CUevent_st {
	struct mark *mark; /* NULL until it is recorded */
	CUgraph graph;	   /* set if it was last recorded during that graph's capture */
	int node;
	CUevent next_spare;
};

struct work {
	enum {
		WORK_NOTHING,
		WORK_KERNEL,
		WORK_TASK,
		WORK_COPY,
		WORK_RECORD,
		WORK_AWAIT,
	} type;
	uint64_t duration_ns;
	union {
		struct {
			double weight; /* of a modelled kernel, whose duration is drawn when queued
					*/
			CUresult error;
		} kernel;
		struct {
			struct sim_task how;
			void *run;
		} task;
		struct {
			void *to;	  /* NULL if no data moves */
			const void *from; /* NULL to fill with `value` */
			void *staged;	  /* freed after the copy */
			size_t bytes;
			unsigned char value;
		} copy;
		struct {
			CUevent handle;
			struct mark *mark;
		} event;
	};
};

/* These need the device's lock. */
void work_queue(struct work *work, bool replayed);
/* Performs the work and returns its end, or else SIM_UNKNOWN, and must then be asked again. */
uint64_t work_end(struct work *work, uint64_t start);
struct mark *mark_hold(struct mark *mark);
void mark_release(struct mark *mark);

#pragma GCC visibility pop
#endif
