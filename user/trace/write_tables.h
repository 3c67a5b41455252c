/*
 * The writer's definitions: texts, types, threads, stacks and open events, each given a number
 * and written once in a chunk. All zeros is an empty set, and so is one that was just reset.
 */
#pragma once

#include "base/map.h"
#include "trace/format.h"

#define TEXT_CACHE_SLOTS 1024

struct write_tables {
	struct table_out {
		struct map ids;	       /* record -> its number */
		struct buffer pending; /* the records that no block holds yet */
		uint32_t written;
	} tables[TABLE_COUNT];
	struct map types, threads, stacks; /* short cuts that spare encoding the record again */
	const uint32_t *text_cache[TEXT_CACHE_SLOTS];
	size_t bytes, pending_bytes;
};

void write_tables_reset(struct write_tables *tables);

/* Each returns the record's number, from 1; a NULL thread or stack is 0. */
uint32_t define_text(struct write_tables *tables, const char *text);
uint32_t define_type(struct write_tables *tables, const struct event_type *type);
uint32_t define_thread(struct write_tables *tables, const struct thread *thread);
uint32_t define_stack(struct write_tables *tables, const struct stack *stack);
uint32_t define_open(struct write_tables *tables, const struct event *event, int64_t ts);

/* Appends the sections for all that was defined since the last call. */
void write_tables_emit(struct write_tables *tables, struct buffer *out);

void put_capture_section(struct buffer *out, const struct capture_info *info);

/* The event's `absent`, without bits for fields that its type lacks. */
static inline uint32_t absent_fields(const struct event *event)
{
	return event->absent & ((1U << event->type->field_count) - 1);
}
