/* Where the time of a step goes. The parts add up to the step. time_parts.def lists them. */
#pragma once

#include "trace/schema.h"

enum time_part {
#define PART(id, ...) id,
#include "job/time_parts.def"
#undef PART
	TIME_PARTS,
};

/* Who can mend what a finding is about. */
enum action {
	ACTION_UNKNOWN,
	ACTION_FIX_CODE,
	ACTION_FIX_CONFIG,
	ACTION_CHECK_HOST,
	ACTION_CHECK_NETWORK,
};

struct time_part_info {
	const char *name;	    /* in JSON, and as a finding's cause */
	const char *title, *colour; /* of its column */

	/* Events of these classes are this part, on a thread that drives the step or on any. */
	uint64_t classes;
	bool any_thread;

	/* The rest is for a part that can be the cause of a delay. */
	const char *phrase, *advice;
	const char *cause;    /* if not its name */
	const char *evidence; /* the key under which its costliest tally is shown... */
	bool in_summary;      /* ...and whether that is worth the finding's first line */
	bool specific;	      /* it explains a delay better than waiting for a CPU does */
	/*
	 * Lateness that is not steady counts if it comes in this share of the steps and costs this
	 * share of the time. The bar is high for the causes that ordinary noise also has.
	 */
	double share_of_steps, share_of_time;
	double limiting_share; /* of a step, from which it is a bottleneck; 0 for never */
	enum action action;
	bool needs_own_line; /* a framework does this for its own reasons too */
};

extern const struct time_part_info time_parts[TIME_PARTS];
