/*
 * The thread that reads files' symbols and attaches probes, so that neither delays the trace. It
 * is told what each process maps, and answers with notices. Times are ns since the capture began.
 */
#pragma once

#include "capture/module.h"

struct prober;

int prober_start(struct prober **started, struct capture *capture);

/* Probes a file for the whole capture, before any process maps it. */
void prober_predict(struct prober *prober, struct binary *binary);

/* `reason` says how the code came to run unprobed from `time` on; NULL if it always had. */
void prober_map(struct prober *prober, const struct traced_process *process, struct binary *binary,
		int64_t time, const char *reason);
void prober_fork(struct prober *prober, const struct traced_process *child,
		 const struct traced_process *parent, int64_t time);
/* Makes a group live for so many ns: 0 pauses it, and INT64_MAX resumes it. */
void prober_steer(struct prober *prober, const struct traced_process *process,
		  enum source_id source, enum probe_group group, int64_t live_for, int64_t time);
/* Answered by a NOTICE_RELEASED. */
void prober_release(struct prober *prober, const struct traced_process *process, int64_t time);

/* Waits until everything asked so far is done; false if `timeout` ns pass first. */
bool prober_settle(struct prober *prober, int64_t timeout);

/* From now on, what is asked is answered with a gap instead of probes. */
void prober_give_up(struct prober *prober);

/* Ends the thread and hands every probe to the closer. */
void prober_stop(struct prober *prober);
void prober_free(struct prober *prober);

/* From any thread. NULL for a spec that was never handed out. */
const struct call_plan *prober_plan(const struct prober *prober, uint32_t spec);
