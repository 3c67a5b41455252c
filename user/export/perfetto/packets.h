/* Writes TrackEvent packets, with interned names, arguments and stacks. */
#pragma once

#include "export/fields.h"
#include "export/perfetto/interning.h"
#include "export/perfetto/nesting.h"

/* The ids that every event of a type needs, found once. */
struct type_ids {
	uint32_t name, category;
	struct field_ids {
		uint32_t name;
		uint32_t enum_name; /* of enum_value, which the field last had; 0 if none yet */
		int64_t enum_value;
	} fields[EVENT_MAX_FIELDS];
};

struct packets {
	struct buffer *out;
	struct interning interning;
	VEC(struct type_ids) types;
};

/* A slice, or an instant if its span is empty. */
struct slice {
	uint64_t track;
	struct extent span;
	const char *name;	   /* NULL for the event's own */
	const struct event *event; /* gives arguments, flags and a stack; may be NULL */
	uint64_t flow;		   /* 0 for none */
};

/* Writes the first packet of the sequence. */
void packets_begin(struct packets *packets, struct buffer *out);
void packets_free(struct packets *packets);

void packets_add_slice(struct packets *packets, const struct slice *slice);
/* Its two halves, which may be written in either order. */
void packets_begin_slice(struct packets *packets, const struct slice *slice);
void packets_end_slice(struct packets *packets, const struct slice *slice);

void packets_add_count(struct packets *packets, uint64_t track, int64_t time, int64_t value);
void packets_add_rate(struct packets *packets, uint64_t track, int64_t time, double value);
