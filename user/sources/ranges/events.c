#include "sources/ranges/events.h"

#include "target/memory.h"
#include "target/unicode.h"
#include "target/unwind.h"

/* BPF cannot read a literal whose page was never touched. It is still in the file. */
static size_t read_untouched(const struct traced_process *process, uint64_t address, char *to,
			     size_t size)
{
	size_t got = target_read(process->process.pid, address, to, size);

	for (size_t i = 0; !got && i < process->mappings.count; i++) {
		const struct traced_mapping *mapping = &process->mappings.items[i];
		uint64_t bias;

		if (mapping->binary &&
		    mapping_bias(mapping->binary, mapping->start, mapping->offset, &bias))
			got = binary_read(mapping->binary, address - bias, to, size);
	}
	return got;
}

char *range_label(const struct range_record *record, const struct traced_process *process)
{
	char text[RANGE_TEXT_SIZE] = "";
	struct buffer wide = { 0 };

	if (!record->text_kind || !record->text_address)
		return NULL;
	if (record->text_copied)
		memcpy(text, record + 1, sizeof(text));
	else if (!read_untouched(process, record->text_address, text, sizeof(text)))
		return NULL;
	if (record->text_kind == RANGE_TEXT_WIDE) {
		unicode_to_utf8(&wide, text, sizeof(text) / sizeof(wchar_t), sizeof(wchar_t));
		return buffer_text(&wide);
	}
	text[sizeof(text) - 1] = '\0';
	return xstrdup(text);
}

struct event range_event(const struct range *range, int64_t end)
{
	const struct range_family *family = range->family;
	enum type_id type =
		family->types_by_part ? family->types_by_part[range->part] : family->type;
	struct event event = event_over(schema_type(type), range->start, end);

	event_set_text(&event, FIELD_NAME, range->label);
	if (family->describe)
		family->describe(&event, range);
	return event;
}

struct event step_event(enum type_id type, int64_t number, int64_t start, int64_t end)
{
	struct event event = event_over(schema_type(type), start, end);

	event_set_number(&event, FIELD_STEP, number);
	return event;
}

struct event inferred_forward_event(int64_t start, int64_t end)
{
	struct event event = event_over(schema_type(TYPE_INFERRED_FORWARD), start, end);

	event_set_number(&event, FIELD_INFERRED, true);
	event_set_number(&event, FIELD_ASYNC, true);
	return event;
}
