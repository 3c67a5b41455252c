/*
 * Decides when the flight recorder keeps an incident. A finding calls for one when it first
 * appears. Those that come too soon after an incident are not dropped: they wait, and share the
 * next. Set the first two members and zero the rest.
 */
#pragma once

#include "analysis/diagnosis/report.h"
#include "monitor/store.h"

struct incidents {
	int64_t span;	  /* kept from before a finding */
	int64_t interval; /* from one incident to the next, at least */

	struct map known; /* the findings that have had their turn, and when each was last seen */
	struct incident pending;
	int64_t pending_since, due, next_allowed;
	uint64_t triggers;
};

/* Returns whether the report has a new finding that calls for an incident. */
bool incidents_review(struct incidents *incidents, const struct report *report);

/* The incident to keep now, or NULL. The caller empties it. */
struct incident *incidents_due(struct incidents *incidents, int64_t now, bool last);

void incidents_free(struct incidents *incidents);
