/*
 * The thread that reads files' symbols and attaches probes, so that neither delays the trace. It
 * is told what each process maps, and answers with notices. Times are ns since the capture began.
 */
#pragma once

#include "capture/module.h"

struct prober;

/* What the budget wants of one group of a process's probes. */
enum probe_wish {
	WISH_LIVE,
	WISH_PAUSED,
	WISH_SAMPLE, /* live for a moment, and then paused */
};

/* What is known of a process beyond its files. */
enum process_trait {
	TRAIT_GPU_JOB = 1 << 0,
	TRAIT_CALLER = 1 << 1,	   /* it has made a traced call, unlike an idle worker */
	TRAIT_LEADERLESS = 1 << 2, /* its main thread has exited, and no pid filter matches it */
};

int prober_start(struct prober **started, struct capture *capture);

/* Probes a file for the whole capture, before any process maps it. */
void prober_predict(struct prober *prober, struct binary *binary);

/* `reason` says how the code came to run unprobed from `time` on; NULL if it always had. */
void prober_map(struct prober *prober, const struct traced_process *process, struct binary *binary,
		int64_t time, const char *reason);
void prober_fork(struct prober *prober, const struct traced_process *child,
		 const struct traced_process *parent, int64_t time);
void prober_mark(struct prober *prober, const struct traced_process *process,
		 enum process_trait trait);
void prober_steer(struct prober *prober, const struct traced_process *process,
		  enum source_id source, enum probe_group group, enum probe_wish wish);
/* Answered by a NOTICE_RELEASED. */
void prober_release(struct prober *prober, const struct traced_process *process, int64_t time);

/* After a checkpoint. Takes `oldest_calls`: by image, the start of each process's oldest open call.
 */
void prober_review(struct prober *prober, int64_t now, struct map *oldest_calls);

/* While gathering, what is asked is kept back, so that the prober sees a whole job at once. */
void prober_gather(struct prober *prober, bool gathering);

/* Waits until everything asked so far is done; false if `timeout` ns pass first. */
bool prober_settle(struct prober *prober, int64_t timeout);

/* From now on, what is asked is answered with a gap instead of probes. */
void prober_give_up(struct prober *prober);

/* Ends the thread and hands every probe to the closer; false if `timeout` ns pass first. */
bool prober_stop(struct prober *prober, int64_t timeout);
void prober_free(struct prober *prober);

/* From any thread. NULL for a spec that was never handed out. */
const struct call_plan *prober_plan(const struct prober *prober, uint32_t spec);
