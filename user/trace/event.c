#include "trace/event.h"

#include <string.h>

#include "base/memory.h"

static bool has_text(const struct event *event, int field)
{
	return event_has_at(event, field) && event->type->fields[field].type == VALUE_TEXT;
}

const char *event_name(const struct event *event)
{
	return event_text(event, FIELD_NAME, event->type->name);
}

const char *event_number_label(const struct event *event, int at)
{
	const char *name = enum_name_of(event->type->fields[at].names, event->values[at].i);

	return name ? name : "";
}

static void store(struct event *event, enum field_id field, union value value, bool known)
{
	int at = type_field(event->type, field);

	if (at < 0)
		return;
	event->values[at] = value;
	event->absent = (event->absent & ~(1U << at)) | (uint32_t)!known << at;
}

void event_set_number(struct event *event, enum field_id field, int64_t value)
{
	store(event, field, (union value){ .i = value }, true);
}

void event_set_text(struct event *event, enum field_id field, const char *text)
{
	store(event, field, (union value){ .text = text }, text);
}

void event_unset(struct event *event, enum field_id field)
{
	store(event, field, (union value){ 0 }, false);
}

const char *attribute_find(const struct attribute *attributes, size_t count, const char *key)
{
	for (size_t i = 0; i < count; i++) {
		if (strcmp(attributes[i].key, key) == 0)
			return attributes[i].value;
	}
	return NULL;
}

const char *process_role(const struct process *process)
{
	const char *role =
		attribute_find(process->attributes, process->attribute_count, ATTRIBUTE_ROLE);

	return role ? role : "";
}

bool process_is_worker(const struct process *process)
{
	return strcmp(process_role(process), ROLE_WORKER) == 0;
}

struct clone {
	struct event event;
	struct stack stack;
	struct frame frames[]; /* the strings follow */
};

static const char *keep_text(char **pool, const char *text)
{
	const char *copy = *pool;

	*pool = stpcpy(*pool, text) + 1;
	return copy;
}

struct event *event_clone(const struct event *event)
{
	bool copies_stack = event->stack && event->stack->lasting != event->stack;
	size_t frame_count = copies_stack ? event->stack->frame_count : 0;
	size_t size = sizeof(struct clone) + frame_count * sizeof(struct frame);
	struct clone *clone;
	char *pool;

	for (int i = 0; i < (int)event->type->field_count; i++)
		size += has_text(event, i) ? strlen(event->values[i].text) + 1 : 0;
	for (size_t i = 0; i < frame_count; i++) {
		const struct frame *frame = &event->stack->frames[i];

		size += strlen(frame->function) + strlen(frame->file) + 2;
	}

	clone = xcalloc(1, size);
	pool = (char *)(clone->frames + frame_count);
	clone->event = *event;
	for (int i = 0; i < (int)event->type->field_count; i++) {
		if (has_text(event, i))
			clone->event.values[i].text = keep_text(&pool, event->values[i].text);
	}
	if (!copies_stack)
		return &clone->event;
	clone->stack = *event->stack;
	clone->stack.frames = clone->frames;
	clone->event.stack = &clone->stack;
	for (size_t i = 0; i < frame_count; i++) {
		clone->frames[i] = event->stack->frames[i];
		clone->frames[i].function = keep_text(&pool, clone->frames[i].function);
		clone->frames[i].file = keep_text(&pool, clone->frames[i].file);
	}
	return &clone->event;
}

bool frame_is_installed(const struct frame *frame)
{
	static const char *const places[] = { "/site-packages/", "/dist-packages/", "/lib/python3",
					      "<frozen " };

	for (size_t i = 0; frame->python && i < ARRAY_SIZE(places); i++) {
		if (strstr(frame->file, places[i]))
			return true;
	}
	return false;
}
