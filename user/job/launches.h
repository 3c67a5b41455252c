/* What ties a GPU's work to the call that launched it. Only imported files tell of either. */
#pragma once

#include "trace/event.h"

static inline bool has_launch(const struct event *work)
{
	return event_has(work, FIELD_SINCE_LAUNCH_NS);
}

/* When its call began, or else when it did. The field comes from a file, so it can be anything. */
static inline int64_t launch_start(const struct event *work)
{
	const int64_t limit = INT64_MAX / 8;
	int64_t since = event_int(work, FIELD_SINCE_LAUNCH_NS, 0);

	return work->ts - (since > limit ? limit : since < -limit ? -limit : since);
}

/* A profiler does not keep a call's arguments, and often not its result. */
static inline bool is_profilers_call(const struct event *call)
{
	return type_field(call->type, FIELD_CORRELATION) >= 0;
}

/*
 * A number that a call shares with the work that it launched, and with nothing of another process.
 * Its low 32 bits are the profiler's. It is 0 if the event has none.
 */
static inline int64_t launch_id(const struct event *event)
{
	if (!event->thread || !event_has(event, FIELD_CORRELATION))
		return 0;
	return ((int64_t)event->thread->process->index + 1) << 32 |
	       (uint32_t)event_int(event, FIELD_CORRELATION, 0);
}
