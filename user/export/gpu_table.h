/* Where the time of a job's GPUs went. Each adds nothing to a terminal's text if it has none. */
#pragma once

#include "analysis/diagnosis/report.h"
#include "export/json.h"

void gpu_table_print(const struct step_table *table, bool everything, struct buffer *out);
void gpu_table_to_json(const struct step_table *table, struct json *json);
