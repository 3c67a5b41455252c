/* The reports that `sidelight stats` has, and what to say about those that it has not. */
#pragma once

#include "analysis/stats/report.h"

/* In the order in which they are shown; NULL after the last. */
const struct stats_report *stats_report_at(size_t index);

/* NULL, with an explanation and the nearest report in err, if there is none of that name. */
const struct stats_report *stats_report_find(const char *name, struct error *err);
