/* Where a job's time went, for a terminal: by rank and part, by phase, by line and over its run. */
#pragma once

#include "analysis/diagnosis/report.h"

void step_table_print(const struct step_table *table, bool everything, struct buffer *out);
