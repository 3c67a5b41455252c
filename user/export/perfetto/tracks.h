/*
 * The tree of tracks, and the packets that describe it:
 *
 *   process, in rank order      steps, short system calls, not recorded; one for each GPU stream
 *     thread                    overlapping, async, thread state
 *   host                        not recorded; a group of CPUs; a group for each device
 *
 * A track is described before its first use. struct tracks owns everything it hands out, and
 * borrows names from the reader.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/memory.h"
#include "export/perfetto/late_begins.h"
#include "export/perfetto/nesting.h"
#include "job/filter.h"

enum row_kind {
	ROW_GAPS,
	ROW_STEPS,
	ROW_TALLIES,
	ROW_MAIN, /* the thread's own track */
	ROW_ASYNC,
	ROW_STATES,
	ROW_SAMPLES,
	ROW_KIND_COUNT,
};

struct child_track {
	uint64_t uuid;
	uint64_t last_value; /* for the user */
};

struct tracks {
	struct buffer *out;
	uint64_t last_uuid;
	size_t spare_spans;
	const struct late_begins *late; /* if set, it gets every slice of a thread's ROW_MAIN */
	int32_t process_count, last_spare_id;
	struct map hosts, children, processes, threads, shown_ids, strings;
	VEC(struct thread_tracks *) by_index;
};

/* Describes the processes that the reader knows of and the filter passes, in rank order. */
void tracks_begin(struct tracks *tracks, struct buffer *out, const struct trace_reader *reader,
		  const struct filter *filter);
void tracks_free(struct tracks *tracks);

/* Each returns the uuid of a track on which `slice`, which may be empty, nests. */
uint64_t tracks_place(struct tracks *tracks, const struct event *event, enum row_kind kind,
		      struct extent slice);
uint64_t tracks_place_on_cpu(struct tracks *tracks, const char *host, int64_t cpu,
			     struct extent slice);
/* For a GPU's work that has a thread. */
uint64_t tracks_place_on_stream(struct tracks *tracks, const struct event *work,
				struct extent slice);

/* What a CPU's track calls the thread. */
const char *tracks_thread_label(struct tracks *tracks, const struct thread *thread);

/* A device's track for `name`: a counter, or else one for instants. */
struct child_track *tracks_device(struct tracks *tracks, const char *host, const char *device,
				  const char *name, bool is_counter);
