/*
 * The part of each process's life that is kept: --delay, --capture-range and its companions. Probes
 * stay attached throughout, and the window only filters.
 */
#pragma once

#include "capture/module.h"

/* Tells of an edge of a named range, since its event comes only once it has ended. */
void window_on_range(struct capture *capture, struct traced_thread *thread, const char *name,
		     bool begins, int64_t time);
