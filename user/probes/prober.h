/*
 * The thread that reads files' symbols and attaches probes, so that neither delays the trace. It
 * is told what each process maps, and answers with notices. Times are ns since the capture began.
 */
#pragma once

#include "probes/plan.h"
#include "probes/setup.h"

struct prober;

int prober_start(struct prober **started, const struct prober_setup *setup);

/* Probes a file for the whole capture, before any process maps it. */
void prober_predict(struct prober *prober, struct binary *binary);

void prober_map(struct prober *prober, struct probe_request request, struct binary *binary);
void prober_fork(struct prober *prober, struct probe_request child, uint64_t parent_image);

/* Not after prober_release(): the process would be remembered for ever. */
void prober_mark(struct prober *prober, uint64_t image, enum process_trait trait);
void prober_steer(struct prober *prober, uint64_t image, enum source_id source,
		  enum probe_group group, enum probe_wish wish);

/* Takes the hot probes of a source that is not HOT_PROBED from every process, or brings them back.
 */
void prober_leave_out(struct prober *prober, enum source_id source, bool left_out);

/* Answered by a NOTICE_RELEASED. */
void prober_release(struct prober *prober, uint64_t image);

/*
 * After a checkpoint. Takes `oldest_calls`: by image, the start of each process's oldest open call.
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
