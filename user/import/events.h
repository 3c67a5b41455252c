/* Turns the spans of a finished timeline into events. */
#pragma once

#include "import/timeline.h"
#include "trace/event.h"

struct event_maker {
	const struct timeline *timeline;
	struct map call_types;
	struct name_meaning *by_name;
	uint32_t *
		launched; /* by a call's place in the spans: the first that it launched, plus one */
	int32_t *copied_on; /* by thread: the stream of its last call if that was a copy, or -1 */
};

void event_maker_init(struct event_maker *maker, const struct timeline *timeline);
void event_maker_free(struct event_maker *maker);

/* Its type lasts as long as the maker. */
const struct event_type *span_type(struct event_maker *maker, const struct timeline_span *span);

/* For each span in order. The event has the timeline's times and texts, and no thread. */
struct event span_event(struct event_maker *maker, const struct timeline_span *span);
