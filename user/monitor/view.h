/* What `sidelight top` shows: a line for each rank, and the findings. It is safe on a terminal. */
#pragma once

#include "monitor/metrics.h"

/* After metrics_print(). Rates are over `span`, the time since the last call. */
void view_print(struct metrics *metrics, const struct report *report, int64_t span,
		struct buffer *out);
