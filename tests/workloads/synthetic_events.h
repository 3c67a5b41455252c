/* What the writers of made-up clusters share. */
#pragma once

#include "trace/event.h"

static inline int64_t random_below(uint64_t *state, int64_t limit)
{
	*state = *state * 6364136223846793005U + 1442695040888963407U;
	return (int64_t)(*state >> 33) % limit;
}

static inline struct event span(const struct event_type *type, const struct thread *thread,
				int64_t ts, int64_t dur)
{
	struct event event = event_of(type);

	event.thread = thread;
	event.ts = ts;
	event.dur = dur;
	return event;
}
