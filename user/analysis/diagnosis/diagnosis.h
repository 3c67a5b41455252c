/*
 * Asks a model who made its jobs slow, hung or dead. It is the same for files and a live capture.
 */
#pragma once

#include "analysis/diagnosis/report.h"
#include "job/model.h"

/*
 * Arranges the model, and runs every rule on it. With `pictures` the report also gets the heatmap,
 * the charts and the grouped stacks. The report owns all that it holds, and may outlive the model.
 */
void diagnose(struct model *model, int64_t now, bool pictures, struct report *report);

/* From one round of stack dumps: indented lines on where the ranks are, and what each waits for. */
void describe_waits(struct model *model, int64_t now, struct buffer *out);
