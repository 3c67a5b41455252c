#include "export/perfetto/packets.h"

#include "export/perfetto/schema.h"

/* Beyond this the sequence starts afresh, so that endless new names cannot fill memory. */
#define MAX_INTERNED_BYTES (32 << 20)

static const uint8_t annotation_fields[] = {
	[VALUE_INT] = ANNOTATION_INT,	  [VALUE_UINT] = ANNOTATION_UINT,
	[VALUE_HEX] = ANNOTATION_POINTER, [VALUE_BOOL] = ANNOTATION_BOOL,
	[VALUE_ENUM] = ANNOTATION_INT,	  [VALUE_TEXT] = ANNOTATION_STRING_IID,
};

void packets_begin(struct packets *packets, struct buffer *out)
{
	size_t packet = packet_begin(out);

	proto_varint(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
	proto_end(out, packet);
	packets->out = out;
}

static void forget_ids(struct packets *packets)
{
	interning_clear(&packets->interning);
	vec_free(&packets->types);
}

void packets_free(struct packets *packets)
{
	forget_ids(packets);
}

static struct type_ids *ids_of(struct packets *packets, const struct event_type *type)
{
	struct type_ids *ids = vec_at(&packets->types, type->index);
	struct interning *interning = &packets->interning;

	if (ids->name)
		return ids;
	ids->name = intern_text(interning, INTERNED_EVENT_NAMES, type->name);
	ids->category = intern_text(interning, INTERNED_CATEGORIES,
				    *type->source ? type->source : event_kind_name(type->kind));
	for (uint32_t i = 0; i < type->field_count; i++)
		ids->fields[i].name =
			intern_text(interning, INTERNED_ANNOTATION_NAMES, type->fields[i].name);
	return ids;
}

/* The hottest path of all, so it reserves once. Every tag is one or two bytes. */
static inline void annotate(struct buffer *out, uint64_t name, uint32_t field, uint64_t value)
{
	uint8_t *start = buffer_reserve(out, 3 * PROTO_MAX_VARINT), *at;

	start[0] = TRACK_EVENT_ANNOTATIONS << 3 | WIRE_BYTES;
	start[2] = ANNOTATION_NAME_IID << 3 | WIRE_VARINT;
	at = proto_put_varint(start + 3, name);
	at = proto_put_varint(at, field << 3 | WIRE_VARINT);
	at = proto_put_varint(at, value);
	start[1] = (uint8_t)(at - start - 2);
	out->size += (size_t)(at - start);
}

/* The id of the name of an enum's value, or 0 if it has none. */
static uint64_t intern_enum(struct packets *packets, const struct event *event, int field,
			    struct field_ids *ids)
{
	if (!ids->enum_name || ids->enum_value != event->values[field].i) {
		const char *text = field_text(event, field);

		if (!text)
			return 0;
		ids->enum_name =
			intern_text(&packets->interning, INTERNED_ANNOTATION_STRINGS, text);
		ids->enum_value = event->values[field].i;
	}
	return ids->enum_name;
}

static void add_arguments(struct packets *packets, const struct event *event, struct type_ids *ids,
			  uint32_t fields)
{
	for (fields &= ~event->absent; fields; fields &= fields - 1) {
		int i = __builtin_ctz(fields);
		enum value_type type = event->type->fields[i].type;
		uint64_t text = 0;

		if (type == VALUE_TEXT)
			text = intern_text(&packets->interning, INTERNED_ANNOTATION_STRINGS,
					   event->values[i].text);
		else if (type == VALUE_ENUM)
			text = intern_enum(packets, event, i, &ids->fields[i]);
		annotate(packets->out, ids->fields[i].name,
			 text ? ANNOTATION_STRING_IID : annotation_fields[type],
			 text ? text : event->values[i].u);
	}
}

static void add_details(struct packets *packets, const struct event *event, const char *name)
{
	int ret = number_field(event->type, FIELD_RET);
	struct type_ids *ids = ids_of(packets, event->type);
	struct interning *interning = &packets->interning;
	struct buffer *out = packets->out;

	if (!name)
		name = event_text(event, FIELD_NAME, NULL);
	proto_varint(out, TRACK_EVENT_NAME_IID,
		     name ? intern_text(interning, INTERNED_EVENT_NAMES, name) : ids->name);
	proto_varint(out, TRACK_EVENT_CATEGORY_IIDS, ids->category);
	add_arguments(packets, event, ids,
		      argument_fields(event->type) | (ret >= 0 ? 1U << ret : 0));
	for (size_t i = 0; event->flags && i < FLAG_NAME_COUNT; i++) {
		if (event->flags & flag_names[i].flag)
			annotate(out,
				 intern_text(interning, INTERNED_ANNOTATION_NAMES,
					     flag_names[i].name),
				 ANNOTATION_BOOL, true);
	}
	if (event->stack && event->stack->frame_count)
		proto_varint(out, TRACK_EVENT_CALLSTACK_IID, intern_stack(interning, event->stack));
}

struct open_event {
	size_t packet, event;
};

static inline struct open_event begin_event(struct buffer *out, enum track_event_type type,
					    uint64_t track, int64_t time)
{
	struct open_event open = { packet_begin(out) };

	proto_varint(out, PACKET_TIMESTAMP, (uint64_t)time);
	open.event = proto_begin(out, PACKET_TRACK_EVENT);
	proto_varint(out, TRACK_EVENT_TYPE, type);
	proto_varint(out, TRACK_EVENT_TRACK_UUID, track);
	return open;
}

static inline void end_event(struct buffer *out, struct open_event open)
{
	proto_end(out, open.event);
	proto_end(out, open.packet);
}

void packets_begin_slice(struct packets *packets, const struct slice *slice)
{
	struct buffer *out = packets->out, *pending = &packets->interning.pending;
	bool is_instant = slice->span.start == slice->span.end;
	struct open_event open;

	if (packets->interning.held_bytes > MAX_INTERNED_BYTES) {
		forget_ids(packets);
		packets_begin(packets, out);
	}
	open = begin_event(out, is_instant ? TYPE_INSTANT : TYPE_SLICE_BEGIN, slice->track,
			   slice->span.start);
	if (slice->event)
		add_details(packets, slice->event, slice->name);
	else
		proto_varint(out, TRACK_EVENT_NAME_IID,
			     intern_text(&packets->interning, INTERNED_EVENT_NAMES, slice->name));
	if (slice->flow)
		proto_fixed64(out, TRACK_EVENT_FLOW_IDS, slice->flow);
	proto_end(out, open.event);
	proto_varint(out, PACKET_SEQUENCE_FLAGS, SEQUENCE_NEEDS_STATE);
	if (pending->size) {
		size_t interned = proto_begin(out, PACKET_INTERNED_DATA);

		buffer_add(out, pending->data, pending->size);
		proto_end(out, interned);
		pending->size = 0;
	}
	proto_end(out, open.packet);
}

void packets_end_slice(struct packets *packets, const struct slice *slice)
{
	struct buffer *out = packets->out;

	if (slice->span.start != slice->span.end)
		end_event(out, begin_event(out, TYPE_SLICE_END, slice->track, slice->span.end));
}

void packets_add_slice(struct packets *packets, const struct slice *slice)
{
	packets_begin_slice(packets, slice);
	packets_end_slice(packets, slice);
}

void packets_add_count(struct packets *packets, uint64_t track, int64_t time, int64_t value)
{
	struct open_event open = begin_event(packets->out, TYPE_COUNTER, track, time);

	proto_varint(packets->out, TRACK_EVENT_COUNTER_VALUE, (uint64_t)value);
	end_event(packets->out, open);
}

void packets_add_rate(struct packets *packets, uint64_t track, int64_t time, double value)
{
	struct open_event open = begin_event(packets->out, TYPE_COUNTER, track, time);

	proto_double(packets->out, TRACK_EVENT_DOUBLE_COUNTER_VALUE, value);
	end_event(packets->out, open);
}
