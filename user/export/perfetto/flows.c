#include "export/perfetto/flows.h"

#include "job/collectives.h"
#include "job/launches.h"

bool flows_apply(const struct event_type *type)
{
	return type_is(type, CLASS_COLLECTIVE | CLASS_P2P) && type_field(type, FIELD_SEQ) >= 0;
}

static uint64_t hash_text(const char *text)
{
	return hash_bytes(text, strlen(text));
}

uint64_t flow_id(const struct event *event)
{
	struct collective collective = collective_of(event);
	int64_t group = event_int(event, FIELD_GROUP, -1), own = collective.comm_rank;
	uint64_t parts[4] = { (uint64_t)collective.seq, collective.comm };

	if (collective.seq < 0 || !event->thread ||
	    (!collective.counted && event_has(event, FIELD_SEQ_ORIGIN)))
		return 0;
	if (event_is(event, CLASS_P2P)) {
		int64_t peer = event_int(event, FIELD_PEER, -1);
		bool sends = event_is(event, CLASS_SEND);

		if (own < 0 || peer < 0)
			return 0;
		parts[2] = (uint64_t)(sends ? own : peer) + 1;
		parts[3] = (uint64_t)(sends ? peer : own) + 1;
	} else if (group >= 0 && *event->thread->process->job) {
		/*
		 * A group of gloo's is known only within its job, by an id or else by its number.
		 */
		parts[1] = hash_text(event->thread->process->job);
		parts[2] = collective.comm ? collective.comm : (uint64_t)group;
		parts[3] = hash_text(collective.operation.name);
	}
	return parts[1] ? hash_bytes(parts, sizeof(parts)) | 1 : 0;
}

uint64_t launch_flow_id(const struct event *event)
{
	/* The others are odd. */
	return has_launch(event) || event_is(event, CLASS_ENQUEUE | CLASS_COPY)
		       ? (uint64_t)launch_id(event) << 1
		       : 0;
}
