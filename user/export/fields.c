#include "export/fields.h"

#include <string.h>

#include "base/text.h"
#include "export/digits.h"

const struct flag_name flag_names[FLAG_NAME_COUNT] = {
	{ EVENT_OPEN, "open" },
	{ EVENT_END_UNKNOWN, "end_unknown" },
	{ EVENT_START_UNKNOWN, "start_unknown" },
	{ EVENT_NESTED, "nested" },
};

uint32_t argument_fields(const struct event_type *type)
{
	int name = type_field(type, FIELD_NAME), ret = number_field(type, FIELD_RET);
	uint32_t fields = (1U << type->field_count) - 1;

	if (name >= 0 && type->fields[name].type == VALUE_TEXT)
		fields &= ~(1U << name);
	return ret < 0 ? fields : fields & ~(1U << ret);
}

const char *field_text(const struct event *event, int field)
{
	if (!event_has_at(event, field))
		return NULL;
	if (event->type->fields[field].type == VALUE_TEXT)
		return event->values[field].text;
	return enum_name_of(event->type->fields[field].names, event->values[field].i);
}

const char *coverage_shortfall(const struct event *coverage)
{
	const char *state = event_label(coverage, FIELD_STATE);

	return *state && strcmp(state, STATE_LIVE) != 0 && strcmp(state, STATE_ABSENT) != 0 ? state
											    : NULL;
}

void json_field(struct json *json, const char *key, const struct event *event, int field)
{
	enum value_type type = event->type->fields[field].type;
	const char *text = field_text(event, field);
	union value value = event->values[field];

	if (text)
		json_text(json, key, text);
	else if (type == VALUE_HEX)
		json_hex(json, key, value.u);
	else if (type == VALUE_BOOL)
		json_bool(json, key, value.u != 0);
	else if (type == VALUE_UINT)
		json_uint(json, key, value.u);
	else
		json_int(json, key, value.i);
}

void json_fields(struct json *json, const char *key, const struct event *event, uint32_t fields)
{
	json_begin_object(json, key);
	for (fields &= ~event->absent; fields; fields &= fields - 1) {
		int field = __builtin_ctz(fields);

		json_field(json, event->type->fields[field].name, event, field);
	}
	json_end_object(json);
}

void json_stack(struct json *json, const char *key, const struct stack *stack)
{
	json_begin_array(json, key);
	for (uint32_t i = 0; i < stack->frame_count; i++) {
		const struct frame *frame = &stack->frames[i];

		json_begin_object(json, NULL);
		json_text(json, "function", frame->function);
		json_text(json, "file", frame->file);
		json_known(json, "line", frame->line ? (int64_t)frame->line : -1);
		if (frame->python)
			json_null(json, "offset");
		else
			json_hex(json, "offset", frame->offset);
		json_bool(json, "python", frame->python);
		json_end_object(json);
	}
	json_end_array(json);
}

void frame_describe(struct buffer *out, const struct frame *frame)
{
	if (frame->python) {
		buffer_printf(out, "%s (%s:%u)", frame->function, path_basename(frame->file),
			      frame->line);
	} else if (*frame->function) {
		buffer_add_text(out, frame->function);
	} else {
		buffer_add_text(out, *frame->file ? path_basename(frame->file) : "[unknown]");
		buffer_add_text(out, "+");
		digits_add_hex(out, frame->offset);
	}
}

void add_valid_utf8(struct buffer *out, const char *text)
{
	while (*text) {
		size_t valid = 0, length;

		while ((length = utf8_length(text + valid)))
			valid += length;
		buffer_add(out, text, valid);
		text += valid;
		if (*text)
			buffer_printf(out, "\\x%02x", (unsigned char)*text++);
	}
}
