#include "export/perfetto/flows.h"

#include "base/map.h"

bool flows_apply(const struct event_type *type)
{
	return type_is(type, CLASS_COLLECTIVE | CLASS_P2P) && type_field(type, FIELD_SEQ) >= 0;
}

static uint64_t hash_text(const char *text)
{
	return hash_bytes(text, strlen(text));
}

static bool counts_from_creation(const struct event *event)
{
	return !event_has(event, FIELD_SEQ_ORIGIN) ||
	       event_says(event, FIELD_SEQ_ORIGIN, SEQ_FROM_CREATE);
}

uint64_t flow_id(const struct event *event)
{
	int64_t seq = event_int(event, FIELD_SEQ, -1), group = event_int(event, FIELD_GROUP, -1);
	uint64_t parts[4] = { (uint64_t)seq, (uint64_t)event_int(event, FIELD_COMM, 0) };

	if (seq < 0 || !event->thread || !counts_from_creation(event))
		return 0;
	if (event_is(event, CLASS_P2P)) {
		int64_t own = event_int(event, FIELD_COMM_RANK, -1);
		int64_t peer = event_int(event, FIELD_PEER, -1);
		bool sends = event_is(event, CLASS_SEND);

		if (own < 0 || peer < 0)
			return 0;
		parts[2] = (uint64_t)(sends ? own : peer) + 1;
		parts[3] = (uint64_t)(sends ? peer : own) + 1;
	} else if (group >= 0 && *event->thread->process->job) {
		/* gloo has no communicator identity, only the job's own numbering of groups. */
		parts[1] = hash_text(event->thread->process->job);
		parts[2] = (uint64_t)group;
		parts[3] = hash_text(event_name(event));
	}
	return parts[1] ? hash_bytes(parts, sizeof(parts)) | 1 : 0;
}
