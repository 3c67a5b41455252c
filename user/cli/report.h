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

struct report_output {
	int64_t hang_after;
	const char *html;
	bool json, everything;
	/* May be NULL. It has the last word on the report, and if it fails none is written. */
	int (*amend)(void *context, const struct model *model, struct report *report,
		     struct error *err);
	void *context;
};

/* Diagnoses an opened input, and prints the report. Returns an exit status. */
int report_write(struct input *input, const struct report_output *request, struct error *err);
