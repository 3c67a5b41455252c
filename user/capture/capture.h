/*
 * A running capture: from BPF programs to a stream of events.
 *
 *   capture_open, capture_start, ... capture_stop, capture_detach until it returns 0, capture_close
 *
 * The options, and the sink's context, must outlive it. Event types belong to the capture.
 */
#pragma once

#include "base/error.h"
#include "capture/options.h"
#include "trace/event.h"

struct capture;

/* Checks the options alone; a failure is wrong usage. */
int capture_validate(const struct capture_options *options, struct error *err);

/* Loads the programs, and traces nothing yet. */
int capture_open(struct capture **opened, const struct capture_options *options, struct error *err);

const struct capture_info *capture_info(const struct capture *capture);

/* Starts the stream. Probes are live on all that is known once capture_settle() returns true. */
int capture_start(struct capture *capture, const struct capture_sink *sink, struct error *err);
bool capture_settle(struct capture *capture, int64_t timeout);

/* Whether the sink failed, or a module saw the end of what was asked for. */
bool capture_wants_to_stop(const struct capture *capture);

/* From any thread: every thread gets a stack dump at the next checkpoint, with reason "request". */
void capture_ask_for_stacks(struct capture *capture);

/*
 * From any thread, in a light capture: any other `detail` probes launches and copies, and lets
 * routine calls have their stacks, until DETAIL_LIGHT is asked for again.
 */
void capture_set_detail(struct capture *capture, enum detail detail);

/* How many processes are in scope. It lags behind the kernel by a moment. */
size_t capture_process_count(const struct capture *capture);

/* Whether `sender` has just sent this signal to the launched command itself. */
bool capture_command_got_signal(const struct capture *capture, int signal, pid_t sender);

/* Ends the stream with a last flush, before anything slow is undone. */
void capture_stop(struct capture *capture);
/* The same, but returns false if `timeout` ns pass first; call it again then. */
bool capture_stop_within(struct capture *capture, int64_t timeout);

/* Removes probes for up to `timeout` ns, and returns how many links are left. */
size_t capture_detach(struct capture *capture, int64_t timeout);

/* Measures what a traced call costs on this machine, in ns, on a function of the tracer's own. */
int64_t capture_call_cost(struct capture *capture);

/* Once it has stopped. Returns false if too little was traced to be worth an estimate. */
bool capture_estimate_cost(struct capture *capture, struct capture_cost *cost);

void capture_close(struct capture *capture);
