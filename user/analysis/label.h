/* Reading fields: those that name something, and those that a loop over all events needs. */
#pragma once

#include "base/dense.h"
#include "trace/event.h"

/* The text of the field at a position, or the name of its number; "" if it has neither. */
static inline const char *label_at(const struct event *event, int at)
{
	const char *name;

	if (!event_has_at(event, at))
		return "";
	if (event->type->fields[at].type == VALUE_TEXT)
		return event->values[at].text;
	name = enum_name_of(event->type->fields[at].names, event->values[at].i);
	return name ? name : "";
}

static inline int64_t integer_at(const struct event *event, int at, int64_t otherwise)
{
	return event_has_at(event, at) && event->type->fields[at].type != VALUE_TEXT
		       ? event->values[at].i
		       : otherwise;
}

struct field_place {
	int8_t at[7];
	bool known;
};

/* Remembers where one list of up to seven fields lies in each type. All zeros is empty. */
struct field_places {
	VEC(struct field_place) by_type;
};

/* `names` ends with NULL. The positions, -1 where there is none, are valid until the next call. */
static inline const int8_t *field_places_of(struct field_places *places,
					    const struct event_type *type, const char *const *names)
{
	struct field_place *place = vec_at(&places->by_type, type->index);

	if (!place->known) {
		for (size_t i = 0; names[i]; i++)
			place->at[i] = (int8_t)event_type_field(type, names[i]);
		place->known = true;
	}
	return place->at;
}

static inline void field_places_free(struct field_places *places)
{
	vec_free(&places->by_type);
}
