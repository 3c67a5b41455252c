#include "trace/write_tables.h"

#include "base/dense.h"

void write_tables_reset(struct write_tables *tables)
{
	for (size_t i = 0; i < TABLE_COUNT; i++) {
		map_clear(&tables->tables[i].ids);
		buffer_free(&tables->tables[i].pending);
	}
	map_clear(&tables->types);
	map_clear(&tables->threads);
	map_clear(&tables->stacks);
	memset(tables, 0, sizeof(*tables));
}

static const uint32_t *intern(struct write_tables *tables, enum table_id which, const void *record,
			      size_t size)
{
	struct table_out *table = &tables->tables[which];
	bool added;
	uint32_t *id = map_obtain(&table->ids, record, size, sizeof(*id), &added);

	if (added) {
		*id = (uint32_t)map_count(&table->ids);
		put_bytes(&table->pending, record, size);
		tables->bytes += size + LIMIT_RECORD_COST;
		tables->pending_bytes += size + LIMIT_RECORD_COST;
	}
	return id;
}

/* Consumes the record. */
static uint32_t define(struct write_tables *tables, enum table_id which, struct buffer *record)
{
	uint32_t id = *intern(tables, which, record->data, record->size);

	buffer_free(record);
	return id;
}

/* Producers mostly hand over the same pointer again, and comparing is far cheaper than hashing. */
uint32_t define_text(struct write_tables *tables, const char *text)
{
	const uint32_t **cached = &tables->text_cache[hash_address(text) % TEXT_CACHE_SLOTS];

	if (!*cached || strcmp(map_key(*cached), text) != 0)
		*cached = intern(tables, TABLE_TEXT, text, strnlen(text, LIMIT_TEXT));
	return **cached;
}

static uint32_t define_enum(struct write_tables *tables, const struct enum_name *names)
{
	struct buffer record = { 0 };
	size_t count = 0;

	if (!names)
		return 0;
	while (count < LIMIT_ENUM_NAMES && names[count].name)
		count++;
	put_varint(&record, count);
	for (size_t i = 0; i < count; i++) {
		put_signed(&record, names[i].value);
		put_string(&record, names[i].name);
	}
	return define(tables, TABLE_ENUM, &record);
}

uint32_t define_type(struct write_tables *tables, const struct event_type *type)
{
	uint32_t *id = map_obtain_id(&tables->types, (uintptr_t)type, sizeof(*id), NULL);
	struct buffer record = { 0 };

	if (*id)
		return *id;
	put_varint(&record, type->kind);
	put_string(&record, type->name);
	put_string(&record, type->source ? type->source : "");
	put_string(&record, type->category ? type->category : "");
	put_varint(&record, type->field_count);
	for (uint32_t i = 0; i < type->field_count; i++) {
		put_string(&record, type->fields[i].name);
		put_varint(&record, type->fields[i].type);
		put_varint(&record, define_enum(tables, type->fields[i].names));
	}
	return *id = define(tables, TABLE_TYPE, &record);
}

static void put_attributes(struct buffer *out, const struct attribute *attributes, size_t count)
{
	count = MIN(count, LIMIT_ATTRIBUTES);
	put_varint(out, count);
	for (size_t i = 0; i < count; i++) {
		put_string(out, attributes[i].key);
		put_string(out, attributes[i].value);
	}
}

static uint32_t define_process(struct write_tables *tables, const struct process *process)
{
	struct buffer record = { 0 };

	put_varint(&record, process->index);
	put_varint(&record, process->revision);
	put_signed(&record, process->pid);
	put_signed(&record, process->ppid);
	put_varint(&record, process->start_time);
	put_varint(&record, process->exec_count);
	put_signed(&record, process->rank);
	put_signed(&record, process->local_rank);
	put_signed(&record, process->world_size);
	put_string(&record, process->comm);
	put_string(&record, process->command);
	put_string(&record, process->job);
	put_attributes(&record, process->attributes, process->attribute_count);
	return define(tables, TABLE_PROCESS, &record);
}

static uint32_t *thread_short_cut(struct write_tables *tables, const struct thread *thread)
{
	const uint32_t key[] = { thread->index, thread->revision, thread->process->index,
				 thread->process->revision };

	return map_obtain(&tables->threads, key, sizeof(key), sizeof(uint32_t), NULL);
}

uint32_t define_thread(struct write_tables *tables, const struct thread *thread)
{
	struct buffer record = { 0 };
	uint32_t *id;

	if (!thread)
		return 0;
	id = thread_short_cut(tables, thread);
	if (*id)
		return *id;
	put_varint(&record, define_process(tables, thread->process));
	put_varint(&record, thread->index);
	put_varint(&record, thread->revision);
	put_signed(&record, thread->tid);
	put_string(&record, thread->comm);
	return *id = define(tables, TABLE_THREAD, &record);
}

static uint32_t define_frame_text(struct write_tables *tables, const char *text)
{
	if (strnlen(text, LIMIT_FRAME_TEXT) < LIMIT_FRAME_TEXT)
		return define_text(tables, text);
	return *intern(tables, TABLE_TEXT, text, LIMIT_FRAME_TEXT);
}

static uint32_t encode_stack(struct write_tables *tables, const struct stack *stack)
{
	struct buffer record = { 0 }, part = { 0 };
	size_t count = MIN(stack->frame_count, LIMIT_FRAMES);

	put_varint(&record, stack->truncated || count < stack->frame_count ? STACK_TRUNCATED : 0);
	put_varint(&record, count);
	for (size_t i = 0; i < count; i++) {
		const struct frame *frame = &stack->frames[i];

		part.size = 0;
		put_varint(&part, frame->python ? FRAME_PYTHON : 0);
		put_varint(&part, define_frame_text(tables, frame->function));
		put_varint(&part, define_frame_text(tables, frame->file));
		put_varint(&part, frame->offset);
		put_varint(&part, frame->line);
		put_varint(&record, *intern(tables, TABLE_FRAME, part.data, part.size));
	}
	buffer_free(&part);
	return define(tables, TABLE_STACK, &record);
}

uint32_t define_stack(struct write_tables *tables, const struct stack *stack)
{
	uint32_t *id;

	if (!stack || !stack->key)
		return stack ? encode_stack(tables, stack) : 0;
	id = map_obtain_id(&tables->stacks, stack->key, sizeof(*id), NULL);
	return *id ? *id : (*id = encode_stack(tables, stack));
}

uint32_t define_open(struct write_tables *tables, const struct event *event, int64_t ts)
{
	const struct event_type *type = event->type;
	struct buffer record = { 0 };

	put_varint(&record, define_type(tables, type));
	put_varint(&record, define_thread(tables, event->thread));
	put_varint(&record, event->flags);
	put_varint(&record, absent_fields(event));
	put_varint(&record, define_stack(tables, event->stack));
	put_signed(&record, ts);
	for (int i = 0; i < (int)type->field_count; i++) {
		if (!event_has_at(event, i))
			continue;
		if (type->fields[i].type == VALUE_TEXT)
			put_varint(&record, define_text(tables, event->values[i].text));
		else
			put_signed(&record, event->values[i].i);
	}
	return define(tables, TABLE_OPEN, &record);
}

void write_tables_emit(struct write_tables *tables, struct buffer *out)
{
	struct buffer head = { 0 };

	for (size_t i = 0; i < TABLE_COUNT; i++) {
		struct table_out *table = &tables->tables[i];

		if (!table->pending.size)
			continue;
		head.size = 0;
		put_varint(&head, i);
		put_varint(&head, table->written + 1);
		put_varint(out, SECTION_DEFINITIONS);
		put_varint(out, head.size + table->pending.size);
		buffer_add(out, head.data, head.size);
		buffer_add(out, table->pending.data, table->pending.size);
		table->pending.size = 0;
		table->written = (uint32_t)map_count(&table->ids);
	}
	tables->pending_bytes = 0;
	buffer_free(&head);
}

void put_capture_section(struct buffer *out, const struct capture_info *info)
{
	struct buffer body = { 0 };

	put_string(&body, info->host);
	put_string(&body, info->boot_id ? info->boot_id : "");
	put_varint(&body, (uint64_t)info->wall_start);
	put_signed(&body, info->clock_uncertainty);
	put_attributes(&body, info->attributes, info->attribute_count);
	put_varint(out, SECTION_CAPTURE);
	put_bytes(out, body.data, body.size);
	buffer_free(&body);
}
