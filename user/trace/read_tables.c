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
	vec_free(&tables->text_keys);
	vec_free(&tables->frame_keys);
	vec_free(&tables->stacks);
	tables->catalog->memory -= tables->bytes;
	*tables = (struct read_tables){ tables->catalog, tables->capture, tables->stack_pool,
					tables->only_identities };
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

	return process ? catalog_thread(tables->catalog, in, process, tables->capture) : NULL;
}

static const void *take_object(struct read_tables *tables, enum table_id which, struct slice *in)
{
	switch (which) {
	case TABLE_ENUM:
		return catalog_enum(tables->catalog, in);
	case TABLE_TYPE:
		return take_type(tables, in);
	case TABLE_PROCESS:
		return catalog_process(tables->catalog, in, tables->capture);
	default:
		return take_thread(tables, in);
	}
}

static bool is_in_catalog(enum table_id which)
{
	return which == TABLE_ENUM || which == TABLE_TYPE || which == TABLE_PROCESS ||
	       which == TABLE_THREAD;
}

static void take_record(struct read_tables *tables, enum table_id which, struct slice *in,
			union record *record)
{
	struct buffer *pool = &tables->pool;
	size_t size = slice_size(in);

	if (is_in_catalog(which)) {
		record->object = take_object(tables, which, in);
	} else if (which == TABLE_TEXT && size > LIMIT_TEXT) {
		slice_fail(in);
	} else {
		buffer_reserve(pool, size + 2);
		if (!pool->size)
			pool->data[pool->size++] = '\0';
		record->offset = (uint32_t)pool->size;
		record->size = (uint32_t)size;
		memcpy(pool->data + pool->size, in->at, size);
		pool->size += size;
		pool->data[pool->size++] = '\0';
	}
}

static bool charge(struct read_tables *tables, size_t bytes)
{
	if (tables->bytes + bytes > LIMIT_TABLE_BYTES || catalog_is_full(tables->catalog))
		return false;
	tables->bytes += bytes;
	return true;
}

static bool add_records(struct read_tables *tables, enum table_id which, size_t first,
			struct slice in)
{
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

bool read_tables_add(struct read_tables *tables, struct slice in)
{
	uint64_t which = take_varint(&in);
	size_t first = take_count(&in, LIMIT_TABLE_BYTES / LIMIT_RECORD_COST);
	size_t before = tables->bytes;
	bool added;

	if (which >= TABLE_COUNT ||
	    (tables->only_identities && which != TABLE_PROCESS && which != TABLE_THREAD))
		return true;
	if (is_in_catalog(which))
		pthread_mutex_lock(&tables->catalog->lock);
	added = add_records(tables, which, first, in);
	if (is_in_catalog(which))
		pthread_mutex_unlock(&tables->catalog->lock);
	tables->catalog->memory += tables->bytes - before;
	return added;
}

static void lookup_frame(struct read_tables *tables, uint64_t id, struct frame *frame)
{
	struct slice in = lookup_bytes(tables, TABLE_FRAME, id);

	frame->python = take_varint(&in) & FRAME_PYTHON;
	frame->function = lookup_text(tables, take_varint(&in));
	frame->file = lookup_text(tables, take_varint(&in));
	frame->offset = take_varint(&in);
	frame->line = (uint32_t)take_varint(&in);
}

/* The keys go by contents, since the ranks of a job have the same stacks in every chunk and on
 * every host. Each is 0 if its record is missing or malformed. */
static uint64_t key_of_text(struct read_tables *tables, uint64_t id)
{
	const char *text = lookup_text(tables, id);
	uint64_t *key = text ? vec_at(&tables->text_keys, id) : NULL;

	if (key && !*key)
		*key = hash_bytes(text, strlen(text)) | 1;
	return key ? *key : 0;
}

static uint64_t key_of_frame(struct read_tables *tables, uint64_t id)
{
	struct slice in;
	uint64_t words[5];

	if (id < tables->frame_keys.count && tables->frame_keys.items[id])
		return tables->frame_keys.items[id];
	in = lookup_bytes(tables, TABLE_FRAME, id);
	words[0] = take_varint(&in) & FRAME_PYTHON;
	words[1] = key_of_text(tables, take_varint(&in));
	words[2] = key_of_text(tables, take_varint(&in));
	words[3] = take_varint(&in);
	words[4] = (uint32_t)take_varint(&in);
	if (in.bad || !words[1] || !words[2])
		return 0;
	return *vec_at(&tables->frame_keys, id) = hash_bytes(words, sizeof(words)) | 1;
}

static uint64_t key_of_stack(struct read_tables *tables, struct slice in)
{
	uint64_t key = 1 + (take_varint(&in) & STACK_TRUNCATED);

	for (size_t left = take_count(&in, LIMIT_FRAMES); left; left--) {
		uint64_t frame = key_of_frame(tables, take_varint(&in));

		if (!frame)
			return 0;
		key = hash_word(key, frame);
	}
	return in.bad ? 0 : hash_word(key, 0) | 1;
}

/* Of one that has a key, and so is whole. */
static void expand_stack(struct read_tables *tables, uint64_t id, uint64_t key)
{
	struct slice in = lookup_bytes(tables, TABLE_STACK, id);

	tables->stack.truncated = take_varint(&in) & STACK_TRUNCATED;
	tables->stack.frame_count = (uint32_t)take_count(&in, LIMIT_FRAMES);
	tables->frames.count = 0;
	while (tables->frames.count < tables->stack.frame_count)
		lookup_frame(tables, take_varint(&in), vec_add(&tables->frames));
	tables->stack.frames = tables->frames.items;
	tables->stack.key = key;
	tables->stack_id = id;
}

const struct stack *lookup_stack(struct read_tables *tables, uint64_t id)
{
	struct met_stack *met = id < tables->stacks.count ? &tables->stacks.items[id] : NULL;

	if (!met || !met->key) {
		uint64_t key = key_of_stack(tables, lookup_bytes(tables, TABLE_STACK, id));

		tables->missed |= !key;
		if (!key)
			return NULL;
		met = vec_at(&tables->stacks, id);
		*met = (struct met_stack){ key, stack_pool_find(tables->stack_pool, key) };
	}
	if (!met->pooled && id != tables->stack_id) {
		expand_stack(tables, id, met->key);
		met->pooled = stack_pool_add(tables->stack_pool, &tables->stack);
	}
	return met->pooled ? met->pooled : &tables->stack;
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
