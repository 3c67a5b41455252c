/*
 * Chooses events by process and by time. An event is chosen if it overlaps the chosen time, and is
 * never shortened. All zeros is a filter that chooses everything; filter_free() makes it so again.
 *
 * Steps and ranges choose time for each process by its own. A process that has none follows its
 * rank, and failing that gets the time of all the others. They choose a GPU's work by when it was
 * launched, however much later it ran.
 */
#pragma once

#include "job/model.h"

#define FILTER_ALL_INSTANCES (-1)
#define FILTER_WINDOW_LIMIT (1U << 22)

/* The time that steps, or ranges, choose. */
struct windows {
	VEC(span_set) own;	  /* by the index of a model's process */
	VEC(const span_set *) of; /* by the index of a reader's process: those that apply */
	span_set all;
	size_t count;
};

struct filter {
	span_set ranks, pids, steps; /* empty: any */
	span_set time;		     /* at most one span */
	char *range_name;	     /* NAME or NAME@DOMAIN */
	int64_t range_instance;	     /* from 0 in each process, by start time */
	bool instance_given;

	/* Learned from the trace. */
	span_set steps_seen;
	VEC(uint64_t) instances; /* of the range, by the index of a model's process */
	bool active;
	struct span bounds;	    /* of the chosen time */
	struct span delays;	    /* the least and the most from a launch to its work, or 0 */
	struct span seek;	    /* the bounds, with room for those delays */
	uint64_t most_instances;    /* of the range, in any one process */
	VEC(int32_t) process_ranks; /* by the index of a reader's process */
	VEC(bool) captures;	    /* by index; empty: any */
	struct windows step_windows, range_windows;
};

/* Both return false for text that is malformed. They take nsys's notation. */
bool filter_set_time(struct filter *filter, const char *text);	/* [START]/[END] */
bool filter_set_range(struct filter *filter, const char *text); /* NAME[@DOMAIN][/INDEX|/all] */

/* Whether filter_prepare() needs filter_survey() to have seen every event of the reader first. */
bool filter_needs_survey(const struct filter *filter);
void filter_survey(struct filter *filter, struct model *model, const struct event *event);

/*
 * After a survey the model must be arranged. Leaves the reader at its start, seeking. Fails if
 * something asked for is not in the trace.
 */
int filter_prepare(struct filter *filter, struct trace_reader *reader, const struct model *model,
		   struct error *err);

bool filter_passes(const struct filter *filter, const struct event *event);
bool filter_passes_process(const struct filter *filter, const struct process *process);

void filter_free(struct filter *filter);
