/* Diagnosing trace files, for the commands that write a report. */
#pragma once

#include "analysis/diagnosis/diagnosis.h"
#include "cli/input.h"

/*
 * Reads an opened input to its end, and runs every rule on it. A `hang_after` of 0 is the default
 * of `sidelight report`. The caller frees the report.
 */
void report_from_input(struct input *input, int64_t hang_after, bool pictures,
		       struct report *report);
