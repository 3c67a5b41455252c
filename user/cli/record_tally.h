/* What `record` tells the person at the terminal: counts as it goes, and a summary at the end. */
#pragma once

#include <stdatomic.h>

#include "base/map.h"
#include "capture/capture.h"
#include "cli/record_progress.h"

/* All zeros is an empty one. */
struct tally {
	atomic_uint_fast64_t events, lost, bytes; /* also read for progress, from another thread */
	uint64_t counted, calls, ranges, unprobed, filtered;
	uint64_t skipped;		  /* the part of `lost` that no buffer would have saved */
	uint64_t open_events, open_calls; /* in the latest checkpoint */
	int64_t longest_gap, end;
	bool unseen;	     /* some process ran code that was not covered */
	struct map problems; /* by a line about coverage: a map of the files that it is about */
	struct map absent;   /* names of sources */
};

void tally_event(struct tally *tally, const struct event *event);
void tally_flush(struct tally *tally, int64_t now, uint64_t bytes, bool last);
void tally_free(struct tally *tally);

void tally_print(const struct tally *tally, struct capture *capture, const char *path);
