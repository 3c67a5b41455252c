/*
 * What a trace lacks, gathered from its gap and coverage events and merged over processes into
 * what a person can read. All zeros is empty.
 */
#pragma once

#include "base/map.h"
#include "trace/event.h"
#include "trace/spans.h"

/* Further distinct entries share one whose path is "(others)". */
#define OMISSIONS_LIMIT 4096

/* Coverage intervals, or unprobed periods, that differ only in process and time. */
struct coverage_entry {
	const char *source, *path;
	const char *state;  /* of coverage; the reason for an unprobed period */
	const char *detail; /* these four are "" when unknown */
	int64_t functions;  /* the most that were probed together, or -1 */
	struct map groups;  /* under a budget, a group of probes' name -> the same, an int64_t */
	uint64_t intervals;
	int64_t start, end, longest;
	uint64_t total;
	bool whole_capture; /* some interval is for no process in particular */
	struct map lives;   /* of the processes: host and pid */
	span_set pids;
};

struct omissions {
	uint64_t lost;
	uint64_t filtered;	       /* left out on request, by a delay or a capture range */
	struct map lost_by_source;     /* name -> uint64_t */
	struct map coverage, unprobed; /* -> struct coverage_entry */
	struct map texts;
};

/* Takes any event, and ignores all but gaps and coverage. */
void omissions_add(struct omissions *omissions, const struct event *event);

/* Forgets which processes had which entry. That only counts them, and takes the most room. */
void omissions_forget_processes(struct omissions *omissions);

/* Adds those of other captures, less their processes. */
void omissions_merge(struct omissions *omissions, const struct omissions *from);

/* Whether coverage in this state saw less than there was to see. */
bool coverage_is_lacking(const struct coverage_entry *entry);

/* Appends a line for each way in which the trace is short of what happened. */
void omissions_describe(const struct omissions *omissions, struct buffer *out);

void omissions_free(struct omissions *omissions);
