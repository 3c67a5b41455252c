#include "trace/read_tables.h"

#include "base/dense.h"

/* Stands in for a field type from a later release. Such a field is absent from every event. */
static const struct enum_name unknown_field[] = { { 0 } };

void read_tables_reset(struct read_tables *tables)
{
	for (size_t i = 0; i < TABLE_COUNT; i++)
		vec_free(&tables->tables[i]);
	buffer_free(&tables->pool);
	vec_free(&tables->frames);
	vec_free(&tables->stack_keys);
	tables->catalog->memory -= tables->bytes;
	*tables = (struct read_tables){ tables->catalog, tables->capture };
}

static union record lookup(const struct read_tables *tables, enum table_id which, uint64_t id)
{
	static const union record hole = { .offset = 0, .size = 0 };

	return id - 1 < tables->tables[which].count ? tables->tables[which].items[id - 1] : hole;
}

const void *lookup_object(struct read_tables *tables, enum table_id which, uint64_t id)
{
	const void *object = lookup(tables, which, id).object;

	tables->missed |= !object;
	return object;
}

static struct slice lookup_bytes(struct read_tables *tables, enum table_id which, uint64_t id)
{
	static const uint8_t nothing[1];
	union record record = lookup(tables, which, id);
	const uint8_t *at = record.offset ? tables->pool.data + record.offset : nothing;

	return (struct slice){ at, at + record.size, !record.offset };
}

static void take_field(struct read_tables *tables, struct slice *in, struct field *field)
{
	uint64_t type, names;

	field->name = catalog_string(tables->catalog, in);
	type = take_varint(in);
	names = take_varint(in);
	field->type = type <= VALUE_TEXT ? (enum value_type)type : VALUE_INT;
	if (type > VALUE_TEXT)
		field->names = unknown_field;
	else if (names)
		field->names = lookup_object(tables, TABLE_ENUM, names);
}

static const struct event_type *take_type(struct read_tables *tables, struct slice *in)
{
	uint64_t kind = take_varint(in);
	struct field fields[LIMIT_FIELDS];
	struct event_type type;
	size_t count;

	memset(fields, 0, sizeof(fields));
	memset(&type, 0, sizeof(type));
	type.kind = (enum event_kind)MIN(kind, KIND_COUNT);
	type.name = catalog_string(tables->catalog, in);
	type.source = catalog_string(tables->catalog, in);
	type.category = catalog_string(tables->catalog, in);
	count = take_count(in, LIMIT_FIELDS);
	for (size_t i = 0; i < count; i++)
		take_field(tables, in, &fields[i]);
	type.fields = fields;
	type.field_count = (uint32_t)MIN(count, EVENT_MAX_FIELDS);
	return in->bad ? NULL : catalog_type(tables->catalog, &type);
}

uint32_t unreadable_fields(const struct event_type *type, uint64_t absent)
{
	for (uint32_t i = 0; i < type->field_count; i++) {
		if (type->fields[i].names == unknown_field)
			absent |= 1U << i;
	}
	return (uint32_t)absent & ((1U << type->field_count) - 1);
}

static const struct thread *take_thread(struct read_tables *tables, struct slice *in)
{
	const struct process *process = lookup_object(tables, TABLE_PROCESS, take_varint(in));

	return process ? catalog_thread(tables->catalog, in, process) : NULL;
}

static void take_record(struct read_tables *tables, enum table_id which, struct slice *in,
			union record *record)
{
	switch (which) {
	case TABLE_ENUM:
		record->object = catalog_enum(tables->catalog, in);
		break;
	case TABLE_TYPE:
		record->object = take_type(tables, in);
		break;
	case TABLE_PROCESS:
		record->object = catalog_process(tables->catalog, in, tables->capture);
		break;
	case TABLE_THREAD:
		record->object = take_thread(tables, in);
		break;
	default:
		if (which == TABLE_TEXT && slice_size(in) > LIMIT_TEXT) {
			slice_fail(in);
			break;
		}
		if (!tables->pool.size)
			buffer_add(&tables->pool, "", 1);
		record->offset = (uint32_t)tables->pool.size;
		record->size = (uint32_t)slice_size(in);
		buffer_add(&tables->pool, in->at, record->size);
		buffer_add(&tables->pool, "", 1);
	}
}

static bool charge(struct read_tables *tables, size_t bytes)
{
	if (tables->bytes + bytes > LIMIT_TABLE_BYTES || catalog_is_full(tables->catalog))
		return false;
	tables->bytes += bytes;
	tables->catalog->memory += bytes;
	return true;
}

bool read_tables_add(struct read_tables *tables, struct slice in)
{
	uint64_t which = take_varint(&in);
	size_t first = take_count(&in, LIMIT_TABLE_BYTES / LIMIT_RECORD_COST);

	if (which >= TABLE_COUNT)
		return true;
	if (first <= tables->tables[which].count ||
	    !charge(tables, (first - 1 - tables->tables[which].count) * LIMIT_RECORD_COST))
		return false;
	while (tables->tables[which].count < first - 1)
		*vec_add(&tables->tables[which]) = lookup(tables, which, 0);
	tables->stack_id = 0;
	while (slice_size(&in)) {
		struct slice record = take_bytes(&in);

		if (in.bad || !charge(tables, slice_size(&record) + LIMIT_RECORD_COST))
			return false;
		take_record(tables, which, &record, vec_add(&tables->tables[which]));
		if (record.bad)
			return false;
	}
	return true;
}

static bool lookup_frame(struct read_tables *tables, uint64_t id, struct frame *frame)
{
	struct slice in = lookup_bytes(tables, TABLE_FRAME, id);

	frame->python = take_varint(&in) & FRAME_PYTHON;
	frame->function = lookup_text(tables, take_varint(&in));
	frame->file = lookup_text(tables, take_varint(&in));
	frame->offset = take_varint(&in);
	frame->line = (uint32_t)take_varint(&in);
	return !in.bad && frame->function && frame->file;
}

/* By its contents, since the ranks of a job have the same stacks in every chunk and on every host.
 */
static uint64_t key_of_stack(struct read_tables *tables, uint64_t id)
{
	uint64_t *key = vec_at(&tables->stack_keys, id);

	if (*key)
		return *key;
	*key = 1 + tables->stack.truncated;
	vec_for_each(frame, &tables->frames) {
		const uint64_t words[] = { *key,
					   hash_bytes(frame->function, strlen(frame->function)),
					   hash_bytes(frame->file, strlen(frame->file)),
					   frame->offset, 2ULL * frame->line + frame->python };

		*key = hash_bytes(words, sizeof(words));
	}
	return *key;
}

const struct stack *lookup_stack(struct read_tables *tables, uint64_t id)
{
	struct slice in = lookup_bytes(tables, TABLE_STACK, id);

	if (id && id == tables->stack_id)
		return &tables->stack;
	tables->stack.truncated = take_varint(&in) & STACK_TRUNCATED;
	tables->stack.frame_count = (uint32_t)take_count(&in, LIMIT_FRAMES);
	tables->frames.count = 0;
	while (!in.bad && tables->frames.count < tables->stack.frame_count)
		in.bad = !lookup_frame(tables, take_varint(&in), vec_add(&tables->frames));
	tables->stack.frames = tables->frames.items;
	tables->stack.key = in.bad ? 0 : key_of_stack(tables, id);
	tables->stack_id = in.bad ? 0 : id;
	tables->missed |= in.bad;
	return in.bad ? NULL : &tables->stack;
}

static void take_open_values(struct read_tables *tables, struct slice *in, uint64_t absent,
			     struct event *event)
{
	event->absent = unreadable_fields(event->type, absent);
	for (uint32_t i = 0; i < event->type->field_count; i++) {
		uint64_t value = absent >> i & 1 ? 0 : take_varint(in);
		const char *text;

		if (event->type->fields[i].type != VALUE_TEXT) {
			event->values[i].u = unzigzag(value);
			continue;
		}
		text = event_has_at(event, (int)i) ? lookup_text(tables, value) : NULL;
		event->values[i].text = text ? text : "";
		event->absent |= (uint32_t)!text << i;
	}
}

bool lookup_open(struct read_tables *tables, uint64_t id, struct event *event)
{
	struct slice in = lookup_bytes(tables, TABLE_OPEN, id);
	uint64_t thread, absent, stack;

	event->capture = tables->capture;
	event->type = lookup_object(tables, TABLE_TYPE, take_varint(&in));
	thread = take_varint(&in);
	event->thread = thread ? lookup_object(tables, TABLE_THREAD, thread) : NULL;
	event->flags = (uint32_t)take_varint(&in) | EVENT_OPEN;
	absent = take_varint(&in);
	stack = take_varint(&in);
	event->stack = stack ? lookup_stack(tables, stack) : NULL;
	event->ts = take_signed(&in);
	if (!event->type || (thread && !event->thread))
		return false;
	take_open_values(tables, &in, absent, event);
	in.bad |= !time_is_valid(event->ts);
	tables->missed |= in.bad;
	return !in.bad && event->type->kind < KIND_COUNT;
}
