/* From an event on its way out of a capture back to its thread. */
#pragma once

#include "capture/processes.h"

/* The event must have a thread. */
static inline struct traced_thread *event_thread(const struct event *event)
{
	return (struct traced_thread *)((char *)event->thread -
					offsetof(struct traced_thread, thread));
}
