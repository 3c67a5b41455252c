#include "sources/ranges/events.h"

#include "target/memory.h"
#include "target/unicode.h"
#include "target/unwind.h"

/* clang-format off */
static const enum type_id family_types[FAMILY_COUNT] = {
	[FAMILY_PUSH_POP]  = TYPE_NVTX_RANGE,
	[FAMILY_START_END] = TYPE_NVTX_RANGE,
	[FAMILY_MARK]      = TYPE_NVTX_MARK,
	[FAMILY_BACKWARD]  = TYPE_BACKWARD,
	[FAMILY_GLOO]      = TYPE_GLOO_COLLECTIVE,
	[FAMILY_GC]        = TYPE_GC,
	[FAMILY_GIL]       = TYPE_GIL_WAIT,
};

static const enum type_id label_types[] = {
	[PART_OTHER]          = TYPE_LABEL,
	[PART_DATALOADER]     = TYPE_DATALOADER,
	[PART_FORWARD]        = TYPE_FORWARD,
	[PART_OPTIMIZER_STEP] = TYPE_OPTIMIZER,
	[PART_ZERO_GRAD]      = TYPE_OPTIMIZER,
};
/* clang-format on */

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

/* A flag that is not set is left out. */
static void set_flag(struct event *event, enum field_id field, bool flag)
{
	if (flag)
		event_set(event, field, true);
}

static void describe_collective(struct event *event, const struct range *range)
{
	event_set_text(event, FIELD_NAME, gloo_operation_name(range->values[0]));
	event_set_text(event, FIELD_BACKEND, "gloo");
	if (range->group.size) {
		event_set(event, FIELD_GROUP, range->group.number);
		event_set(event, FIELD_NRANKS, range->group.size);
		event_set(event, FIELD_COMM_RANK, range->group.rank);
		event_set(event, FIELD_COMM_SIZE, range->group.size);
	}
	if (range->group.id)
		event_set(event, FIELD_COMM, (int64_t)range->group.id);
	event_set(event, FIELD_SEQ, (int64_t)range->values[1]);
	event_set_text(event, FIELD_SEQ_ORIGIN, SEQ_FROM_CREATE);
	set_flag(event, FIELD_ASYNC, true);
	set_flag(event, FIELD_FAILED, range->failed);
}

struct event range_event(const struct range *range, int64_t end)
{
	enum type_id type = range->family == FAMILY_RECORD_FUNCTION ? label_types[range->part]
								    : family_types[range->family];
	struct event event = event_over(schema_type(type), range->start, end);
	int32_t generation = (int32_t)range->values[0];

	event_set_text(&event, FIELD_NAME, range->label);
	if (type == TYPE_NVTX_RANGE) {
		event_set_text(&event, FIELD_STYLE,
			       range->family == FAMILY_PUSH_POP ? "PushPop" : "StartEnd");
		set_flag(&event, FIELD_ASYNC, range->family == FAMILY_START_END);
		set_flag(&event, FIELD_END_GUESSED, range->end_guessed);
	}
	if (type == TYPE_GLOO_COLLECTIVE)
		describe_collective(&event, range);
	/* From 3.13 on, gc_collect_main() may be asked to choose. */
	if (type == TYPE_GC && generation >= 0)
		event_set(&event, FIELD_GENERATION, generation);
	return event;
}

struct event step_event(enum source_id source, int64_t number, int64_t start, int64_t end)
{
	struct event event = event_over(
		schema_type(source == SOURCE_NVTX ? TYPE_NVTX_STEP : TYPE_TORCH_STEP), start, end);

	event_set(&event, FIELD_STEP, number);
	return event;
}

struct event inferred_forward_event(int64_t start, int64_t end)
{
	struct event event = event_over(schema_type(TYPE_INFERRED_FORWARD), start, end);

	event_set(&event, FIELD_INFERRED, true);
	event_set(&event, FIELD_ASYNC, true);
	return event;
}
