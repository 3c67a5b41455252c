/* Reading a field that names something. */
#pragma once

#include "trace/event.h"

/* Its text, or the name of its number; "" if it has neither. */
static inline const char *event_label(const struct event *event, const char *field)
{
	int at = event_type_field(event->type, field);
	const char *name;

	if (!event_has(event, at))
		return "";
	if (event->type->fields[at].type == FIELD_TEXT)
		return event->values[at].text;
	name = enum_name_of(event->type->fields[at].names, event->values[at].i);
	return name ? name : "";
}
