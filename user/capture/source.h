/*
 * A source is one thing that can be watched, and one name that -t takes. This is all that a capture
 * knows of it. Sources are constant, and bpf/sources.h lists them.
 */
#pragma once

#include "probes/setup.h"

#define SOURCE_MODULES 2

struct source {
	const char *name;
	const char *alias; /* another name for -t; several sources may share one */
	bool by_default;
	bool always;	  /* it is no choice of -t, and its modules always run */
	uint32_t implies; /* the sources that asking for it turns on as well */

	const struct api_table
		*tables[SOURCE_TABLES];	  /* its own probes go by the first one's flags */
	const struct range_table *ranges; /* for the module in sources/ranges/ */
	const struct module *modules[SOURCE_MODULES]; /* one that sources share runs once */

	/* Patterns, up to a NULL: a process that maps such a file is part of a job. */
	const char *const *job_libraries;
	bool on_gpu; /* and works on a GPU */

	/* The value of --capture-range under which its calls of capture_range_edge() count. */
	const char *capture_range;

	/*
	 * Unless -t names the source itself, its hot probes may take only this share of a thread's
	 * time, even without a budget. The reason goes in the trace when they are paused.
	 */
	double hot_share;
	int64_t hot_burst; /* it may take this many ns at once; 0 for the usual */
	const char *hot_reason;
	double light_share;	/* the same in a light capture; 0 for `hot_share` */
	bool hot_is_detail;	/* a light capture leaves its hot probes out... */
	uint64_t brief_classes; /* ...and a brief one all but the rows of these classes */
	bool fires_when_idle;	/* its events do not show that a process is at work */
};

/* A `registry` has SOURCE_COUNT entries, by id. */

/* The names joined by commas, or "none", for free(). */
char *sources_format(const struct source *const *registry, uint32_t sources);

/* The source whose job library has this file name, or NULL. */
const struct source *source_of_library(const struct source *const *registry, const char *name);
