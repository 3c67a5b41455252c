/* Diagnosing trace files, for the commands that write a report. */
#pragma once

#include "analysis/diagnosis/diagnosis.h"
#include "cli/input.h"

/*
 * Reads an opened input to its end, and runs every rule on it. Options that are 0 get the defaults
 * of `sidelight report`. The caller frees the report.
 */
void report_from_input(struct input *input, const struct diagnosis_options *options,
		       struct report *report);
