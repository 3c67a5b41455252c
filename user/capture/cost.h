/*
 * What tracing has cost the job. Traps, system calls and switches are counted for each process, and
 * priced once the trace is complete.
 */
#pragma once

#include "capture/module.h"

/* It runs first, to count calls before another module drops them. */
extern const struct module cost_module;

/* Takes the module's state. */
bool cost_estimate(const void *state, struct kernel *kernel, struct capture_cost *cost);
