/* How the parts of an event are spelled, so that every format spells them alike. */
#pragma once

#include "base/dense.h"
#include "export/json.h"
#include "trace/event.h"

struct flag_name {
	enum event_flag flag;
	const char *name;
};

#define FLAG_NAME_COUNT 4
extern const struct flag_name flag_names[FLAG_NAME_COUNT];

/* The position of a field if it is a number, or -1. */
static inline int number_field(const struct event_type *type, enum field_id field)
{
	int at = type_field(type, field);

	return at >= 0 && type->fields[at].type != VALUE_TEXT ? at : -1;
}

/* A bit for each field but the name and the result. */
uint32_t argument_fields(const struct event_type *type);

/* A text field's value or an enum's name. NULL if it is a number, or absent. */
const char *field_text(const struct event *event, int field);

/* The state of a coverage event if it means that something was missed, or else NULL. */
const char *coverage_shortfall(const struct event *coverage);

void json_field(struct json *json, const char *key, const struct event *event, int field);

/* An object of those of `fields`, a bit for each, that are present. */
void json_fields(struct json *json, const char *key, const struct event *event, uint32_t fields);

/* An array of frames, innermost first. */
void json_stack(struct json *json, const char *key, const struct stack *stack);

/* "step (train.py:88)", "cuInit", or "libcuda.so.1+0x1f00" for code without a name. */
void frame_describe(struct buffer *out, const struct frame *frame);

/* For binary formats, where controls do no harm: only what is not UTF-8 becomes \xNN. */
void add_valid_utf8(struct buffer *out, const char *text);
