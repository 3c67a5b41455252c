/* Which events are one operation: those of different ranks, and a launch with its work. */
#pragma once

#include "trace/event.h"

/*
 * A number that is equal for one collective on all its ranks, and for a send and its receive.
 * It is 0 when that cannot be known: after a late attach each rank counts from its own start.
 */
uint64_t flow_id(const struct event *event);

/* Whether flow_id() concerns events of this type. */
bool flows_apply(const struct event_type *type);

/* Equal for a call and the work that it gave a GPU, and never a flow_id(). 0 for other events. */
uint64_t launch_flow_id(const struct event *event);
