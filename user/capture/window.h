/*
 * The part of each process's life that is kept: --delay, --capture-range and its companions. Probes
 * stay attached throughout, and the window only filters. For the event thread.
 */
#pragma once

#include "base/error.h"
#include "capture/options.h"
#include "capture/processes.h"

int windows_validate(const struct capture_options *options, struct error *err);

/* For valid options. What is filtered is counted in gaps, which go straight to `sink`. */
struct windows *windows_new(const struct capture_options *options, const struct capture_sink *sink);
void windows_free(struct windows *windows);

/* Whether the event is kept. `process` is NULL for one of the whole host. */
bool windows_admit(struct windows *windows, const struct traced_process *process,
		   const struct event *event);
/* See capture_range_edge(). */
void windows_trigger(struct windows *windows, const struct traced_process *process,
		     enum source_id source, bool opens, int64_t time);
/* After the last event of a checkpoint. */
void windows_checkpoint(struct windows *windows, int64_t now, bool last);
