#include "job/streams.h"

#include "base/clock.h"
#include "base/memory.h"

/* A launch takes some 6 us. One that waits for room takes as long as the kernel that makes it. */
#define SHORTEST_STALL (50 * NS_PER_US)
/* Libraries queue more than is seen. */
#define MAY_BE_FULL (STREAM_DEPTH / 2)

/* When there are more streams than are followed, the last place serves them all. */
static struct stream_queue *queue_of(struct streams *streams, const struct event *call)
{
	uint64_t handle = (uint64_t)event_int(call, FIELD_STREAM, 0);
	uint32_t at = streams->latest;

	if (at < streams->count && streams->queues[at].handle == handle)
		return &streams->queues[at];
	for (at = 0; at < streams->count && streams->queues[at].handle != handle;)
		at++;
	if (at == STREAMS_FOLLOWED)
		streams->queues[--at] = (struct stream_queue){ handle, MAY_BE_FULL };
	else if (at == streams->count)
		streams->queues[streams->count++] =
			(struct stream_queue){ handle, streams->drained ? 0 : MAY_BE_FULL };
	streams->latest = at;
	return &streams->queues[at];
}

static void follow_event(struct streams *streams, struct stream_queue *queue,
			 const struct event *call)
{
	uint64_t handle = (uint64_t)event_int(call, FIELD_EVENT, 0);
	struct recorded_event *event;

	if (!streams->events)
		streams->events = xcalloc(RECORDED_EVENTS, sizeof(*streams->events));
	event = &streams->events[handle * UINT64_C(0x9e3779b97f4a7c15) >> 32 &
				 (RECORDED_EVENTS - 1)];
	if (event_is(call, CLASS_EVENT_RECORD))
		*event = (struct recorded_event){ handle, streams->latest };
	else if (event->handle == handle)
		queue->awaited |= 1U << event->stream;
}

static void note_pace(struct streams *streams, uint32_t position, int64_t interval)
{
	struct pace *pace;

	if (position >= PACED_LAUNCHES || interval <= 0)
		return;
	if (!streams->pace)
		streams->pace = xcalloc(1, sizeof(*streams->pace));
	pace = streams->pace;
	pace->samples[position][pace->counts[position]++ % PACE_SAMPLES] =
		(uint32_t)MIN(interval, UINT32_MAX);
}

bool streams_enqueue(struct streams *streams, const struct event *call, int64_t length,
		     uint32_t position)
{
	struct stream_queue *queue = queue_of(streams, call);
	bool stalled = length >= SHORTEST_STALL && queue->depth >= MAY_BE_FULL;

	queue->depth += queue->depth < MAY_BE_FULL;
	if (event_is(call, CLASS_EVENT_RECORD | CLASS_EVENT_WAIT))
		follow_event(streams, queue, call);
	if (stalled && queue->stall_end && event_is(call, CLASS_KERNEL_LAUNCH))
		note_pace(streams, position, call->ts + length - queue->stall_end);
	queue->stall_end = stalled ? call->ts + length : 0;
	return stalled;
}

/* What a stream has waited for is done with it, except for the little that came after the event. */
void streams_drain(struct streams *streams, const struct event *call)
{
	uint32_t empty = UINT32_MAX;

	if (event_has(call, FIELD_EVENT))
		return;
	if (event_has(call, FIELD_STREAM) || event_is(call, CLASS_COPY)) {
		empty = queue_of(streams, call)->awaited;
		empty |= 1U << streams->latest;
	}
	streams->drained |= empty == UINT32_MAX;
	for (uint32_t i = 0; i < streams->count; i++) {
		if (empty >> i & 1)
			streams->queues[i] = (struct stream_queue){ streams->queues[i].handle };
	}
}

void streams_free(struct streams *streams)
{
	free(streams->events);
	free(streams->pace);
	*streams = (struct streams){ 0 };
}
