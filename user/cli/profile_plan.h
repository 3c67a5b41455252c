/* Reads an `nsys profile` command line into what Sidelight must do for it. */
#pragma once

#include "base/map.h"
#include "base/memory.h"

struct words {
	const char **items;
	size_t count, capacity;
};

/* All zeros is empty. The strings belong to argv or to the plan. */
struct profile_plan {
	struct words record;	  /* record's argv without the output, ending with NULL */
	struct words notes;	  /* one line for each thing that will be missing */
	struct words environment; /* NAME=VALUE */
	struct words exports;	  /* formats */
	const char *output;	  /* a pattern */
	bool overwrite, stats, dry_run, help;
	struct map strings;
};

/* Returns 0, or an exit status with err set. */
int profile_plan_read(struct profile_plan *plan, int argc, char **argv, struct error *err);
void profile_plan_free(struct profile_plan *plan);
