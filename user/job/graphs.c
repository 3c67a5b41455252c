#include "job/graphs.h"

#define GRAPH_LIMIT 4096

static void define(struct graphs *graphs, int64_t handle, const struct graph *contents)
{
	struct graph *known = map_find_id(&graphs->by_handle, (uint64_t)handle);

	if (known && !contents)
		map_remove(&graphs->by_handle, known);
	else if (contents && (known || map_count(&graphs->by_handle) < GRAPH_LIMIT))
		*(struct graph *)map_obtain_id(&graphs->by_handle, (uint64_t)handle, sizeof(*known),
					       NULL) = *contents;
}

void graphs_take(struct graphs *graphs, const struct event *call)
{
	int64_t template = event_int(call, FIELD_TEMPLATE, 0);
	bool succeeded = !event_int(call, FIELD_RET, 0);

	if (event_is(call, CLASS_CAPTURE_BEGIN) && succeeded && !graphs->capturing++)
		graphs->captured = (struct graph){ 0 };
	if (event_is(call, CLASS_CAPTURE_END)) {
		define(graphs, template, graphs->capturing && succeeded ? &graphs->captured : NULL);
		graphs->capturing -= graphs->capturing > 0;
	}
	if (event_is(call, CLASS_INSTANTIATE) && succeeded)
		define(graphs, event_int(call, FIELD_GRAPH, 0),
		       map_find_id(&graphs->by_handle, (uint64_t) template));
}

bool graphs_capture(struct graphs *graphs, const struct event *event)
{
	struct graph *graph = &graphs->captured;

	/* A wait is forbidden during a capture, so its end must have been lost. */
	if (event_is(event, CLASS_SYNC) && !event_has(event, FIELD_EVENT) &&
	    !event_int(event, FIELD_RET, 0))
		graphs->capturing = 0;
	if (!graphs->capturing ||
	    !event_is(event,
		      CLASS_ENQUEUE | CLASS_ASYNC | CLASS_COLLECTIVE | CLASS_P2P | CLASS_STEP) ||
	    (event_is(event, CLASS_COLLECTIVE) && event->type->kind != KIND_CALL))
		return false;
	graph->launches += event_is(event, CLASS_ENQUEUE);
	graph->exchanges += event_is(event, CLASS_P2P);
	graph->communicates |= event_is(event, CLASS_COLLECTIVE | CLASS_P2P);
	graph->ends_step |= event_is(event, CLASS_STEP);
	return true;
}

const struct graph *graph_of(const struct graphs *graphs, const struct event *launch)
{
	return map_find_id(&graphs->by_handle, (uint64_t)event_int(launch, FIELD_GRAPH, 0));
}
