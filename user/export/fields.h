/* How the parts of an event are spelled, so that every format spells them alike. */
#pragma once

#include "base/memory.h"
#include "export/json.h"
#include "trace/event.h"

struct flag_name {
	enum event_flag flag;
	const char *name;
};

#define FLAG_NAME_COUNT 4
extern const struct flag_name flag_names[FLAG_NAME_COUNT];

/* Where a type keeps its special fields, or -1. */
struct layout {
	bool known;
	int name, ret, bytes;
	uint32_t arguments; /* a bit for each field but the name and the result */
};

/* The layouts of one reader's types. All zeros is empty; free it with vec_free(). */
struct layouts {
	struct layout *items;
	size_t count, capacity;
};

const struct layout *layout_of(struct layouts *layouts, const struct event_type *type);

/* Evaluates to the item at `index` of a VEC, after adding zeroed items up to it. */
#define vec_reach(vec, index)                                                                      \
	({                                                                                         \
		while ((vec)->count <= (index))                                                    \
			(void)vec_add(vec);                                                        \
		&(vec)->items[index];                                                              \
	})

static inline const char *layout_name(const struct layout *layout, const struct event *event)
{
	return event_has_at(event, layout->name) ? event->values[layout->name].text
						 : event->type->name;
}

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
