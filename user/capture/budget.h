/* The module that keeps probes within the overhead budget, and within their source's own limit. */
#pragma once

#include "capture/module.h"

extern const struct module budget_module;

/* Why the source's probes may be paused, as a literal for the trace; NULL if they never are. */
const char *budget_pause_reason(const struct capture_options *options, enum source_id source);
