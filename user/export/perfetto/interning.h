/*
 * Gives strings and stacks small ids, and collects the InternedData that defines the new ones for
 * the packet that first uses them. All zeros is a fresh state.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "export/perfetto/schema.h"
#include "trace/event.h"

struct interning {
	struct map tables[INTERNED_TABLE_LIMIT];
	struct buffer pending; /* the body of an InternedData; the user empties it */
	size_t held_bytes;
};

uint64_t intern_text(struct interning *interning, enum interned_table table, const char *text);
uint64_t intern_stack(struct interning *interning, const struct stack *stack);

/* Forgets every id and frees all memory. */
void interning_clear(struct interning *interning);
