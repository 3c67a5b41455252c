/*
 * The definitions of the chunk that is being read. Those of a damaged block leave holes: looking
 * one up gives NULL and sets `missed`, and the rest of the chunk still serves.
 */
#pragma once

#include "trace/catalog.h"
#include "trace/stack_pool.h"

union record {
	const void *object; /* an enum, type, process or thread, in the catalog */
	struct {
		uint32_t offset, size; /* anything else, in the pool; offset 0 is a hole */
	};
};

/* Set the first two members and zero the rest. */
struct read_tables {
	struct catalog *catalog;
	const struct capture_info *capture;
	struct stack_pool *stack_pool; /* needed from the first event on */
	bool only_identities;	       /* may be set: it skips all but processes and threads */
	VEC(union record) tables[TABLE_COUNT]; /* record N is item N - 1 */
	struct buffer pool;
	size_t bytes;
	bool missed;

	/* Hashes of their contents, by id. Each is 0 until it is needed. */
	VEC(uint64_t) text_keys;
	VEC(uint64_t) frame_keys;
	VEC(struct met_stack {
		uint64_t key;
		const struct stack *pooled; /* or NULL */
	})
	stacks;
	uint64_t stack_id; /* the one that was expanded last */
	struct stack stack;
	VEC(struct frame) frames;
};

/* Forgets the chunk and releases the memory. */
void read_tables_reset(struct read_tables *tables);

/* Applies a definitions section, which moves texts. False if it is malformed or over a limit. */
bool read_tables_add(struct read_tables *tables, struct slice in);

const void *lookup_object(struct read_tables *tables, enum table_id which, uint64_t id);

/* Valid until the next call. */
const struct stack *lookup_stack(struct read_tables *tables, uint64_t id);

/* Fills in all but the duration. False if the event cannot be delivered. */
bool lookup_open(struct read_tables *tables, uint64_t id, struct event *event);

static inline const char *lookup_text(struct read_tables *tables, uint64_t id)
{
	if (id - 1 < tables->tables[TABLE_TEXT].count &&
	    tables->tables[TABLE_TEXT].items[id - 1].offset)
		return (const char *)tables->pool.data +
		       tables->tables[TABLE_TEXT].items[id - 1].offset;
	tables->missed = true;
	return NULL;
}

/* Adds to the stored mask the fields of a sort that only a later release knows. */
uint32_t unreadable_fields(const struct event_type *type, uint64_t absent);
