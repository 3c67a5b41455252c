/*
 * A table row, worked out: the spec that tells BPF what to copy, the event's type, and how the
 * copied words become its fields. A plan points into itself, so it must not move.
 */
#pragma once

#include "base/error.h"
#include "probes/api.h"

enum slot_kind {
	SLOT_ABSENT,
	SLOT_WORDS,
	SLOT_CONSTANT,
	SLOT_RESULT,
	SLOT_TEXT,
};

/* One value, or one factor of a value. */
struct plan_slot {
	enum slot_kind kind;
	uint8_t value; /* its position in event.values */
	uint8_t size;
	uint8_t fetches; /* the fetches that it depends on, one bit each */
	bool is_signed, multiplies, needs_return, needs_success;
	int32_t at; /* a byte offset into the words, or the constant */
};

struct call_plan {
	const struct api_table *table;
	const struct api_function *function;
	struct api_library library;
	struct call_spec spec;
	bool stepped; /* as in struct site; it decides what a call costs */
	struct event_type type;
	struct field fields[EVENT_MAX_FIELDS];
	uint8_t places[PRIVATE_FIELD(API_PRIVATE_FIELDS)]; /* as a type's; private ones come last */
	uint32_t value_count;
	struct plan_slot slots[EVENT_MAX_FIELDS + API_MAX_PARAMS];
	uint32_t slot_count;
	char name[64];
};

/* Fails only for a row that asks for more than a record can hold. `source` is a literal. */
int plan_build(struct call_plan *plan, const char *source, const struct api_table *table,
	       const struct api_function *function, const struct api_library *library,
	       struct error *err);

/* Fills in the type and the values. `text` is the record's string, or NULL. */
void plan_decode(const struct call_plan *plan, const struct call_record *record, const char *text,
		 struct event *event);

/* The position in event.values of a field, private or not, or -1. */
static inline int plan_field(const struct call_plan *plan, int field)
{
	return plan->places[field] - 1;
}
