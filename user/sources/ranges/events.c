#include "sources/ranges/events.h"

#include "target/memory.h"
#include "target/unicode.h"
#include "target/unwind.h"

static const struct field label_fields[] = { { "name", VALUE_TEXT } };
static const struct field nvtx_fields[] = {
	{ "name", VALUE_TEXT },
	{ "style", VALUE_TEXT },
	{ "async", VALUE_BOOL },
	{ "end_guessed", VALUE_BOOL },
};
static const struct field collective_fields[] = {
	{ "name", VALUE_TEXT },	 { "backend", VALUE_TEXT }, { "group", VALUE_INT },
	{ "nranks", VALUE_INT }, { "seq", VALUE_UINT },	    { "seq_origin", VALUE_TEXT },
	{ "async", VALUE_BOOL }, { "failed", VALUE_BOOL },
};
static const struct field gc_fields[] = { { "generation", VALUE_INT } };
static const struct field step_fields[] = { { "step", VALUE_INT } };
static const struct field inferred_fields[] = { { "inferred", VALUE_BOOL },
						{ "async", VALUE_BOOL } };

/* clang-format off */
static const struct event_type family_types[FAMILY_COUNT] = {
	[FAMILY_PUSH_POP]  = { KIND_RANGE, "nvtx_range", "nvtx", "user", EVENT_FIELDS(nvtx_fields) },
	[FAMILY_START_END] = { KIND_RANGE, "nvtx_range", "nvtx", "user", EVENT_FIELDS(nvtx_fields) },
	[FAMILY_MARK]      = { KIND_RANGE, "nvtx_mark", "nvtx", "mark", EVENT_FIELDS(label_fields) },
	[FAMILY_BACKWARD]  = { KIND_RANGE, "backward", "torch", "backward" },
	[FAMILY_GLOO]      = { KIND_RANGE, "collective", "torch", "collective", EVENT_FIELDS(collective_fields) },
	[FAMILY_GC]        = { KIND_RANGE, "gc", "python", "gc", EVENT_FIELDS(gc_fields) },
	[FAMILY_GIL]       = { KIND_RANGE, "gil_wait", "python-gil", "gil" },
};

#define LABELLED(category) { KIND_RANGE, "record_function", "torch", category, EVENT_FIELDS(label_fields) }
static const struct event_type label_types[] = {
	[PART_OTHER]          = LABELLED("user"),
	[PART_DATALOADER]     = LABELLED("dataloader"),
	[PART_FORWARD]        = LABELLED("forward"),
	[PART_OPTIMIZER_STEP] = LABELLED("optimizer"),
	[PART_ZERO_GRAD]      = LABELLED("optimizer"),
};

static const struct event_type torch_step_type = { KIND_RANGE, "step", "torch", "step", EVENT_FIELDS(step_fields) };
static const struct event_type nvtx_step_type  = { KIND_RANGE, "step", "nvtx", "step", EVENT_FIELDS(step_fields) };
static const struct event_type inferred_type   = { KIND_RANGE, "forward", "torch", "forward", EVENT_FIELDS(inferred_fields) };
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

static struct event make_event(const struct event_type *type, const struct traced_thread *thread,
			       int64_t start, int64_t end)
{
	return (struct event){
		.type = type, .thread = &thread->thread, .ts = start, .dur = end - start
	};
}

/* Fields are filled in the order of their table. */
struct filler {
	struct event *event;
	unsigned next;
};

static void put(struct filler *filler, bool known, union value value)
{
	filler->event->values[filler->next] = known ? value : (union value){ 0 };
	filler->event->absent |= (uint32_t)!known << filler->next++;
}

static void put_text(struct filler *filler, const char *text)
{
	put(filler, text != NULL, (union value){ .text = text });
}

static void put_flag(struct filler *filler, bool flag)
{
	put(filler, flag, (union value){ .u = 1 });
}

static void put_collective(struct filler *filler, const struct range *range)
{
	put_text(filler, gloo_operation_name(range->values[0]));
	put_text(filler, "gloo");
	put(filler, range->ranks, (union value){ .i = range->group });
	put(filler, range->ranks, (union value){ .i = range->ranks });
	put(filler, true, (union value){ .u = range->values[1] });
	put_text(filler, "create");
	put_flag(filler, true);
	put_flag(filler, range->failed);
}

struct event range_event(const struct range *range, int64_t end)
{
	struct event event =
		make_event(range->family == FAMILY_RECORD_FUNCTION ? &label_types[range->part]
								   : &family_types[range->family],
			   range->thread, range->start, end);
	struct filler filler = { &event };
	int32_t generation = (int32_t)range->values[0];

	switch (range->family) {
	case FAMILY_PUSH_POP:
	case FAMILY_START_END:
		put_text(&filler, range->label);
		put_text(&filler, range->family == FAMILY_PUSH_POP ? "PushPop" : "StartEnd");
		put_flag(&filler, range->family == FAMILY_START_END);
		put_flag(&filler, range->end_guessed);
		break;
	case FAMILY_MARK:
	case FAMILY_RECORD_FUNCTION:
		put_text(&filler, range->label);
		break;
	case FAMILY_GLOO:
		put_collective(&filler, range);
		break;
	case FAMILY_GC:
		/* From 3.13 on, gc_collect_main() may be asked to choose. */
		put(&filler, generation >= 0, (union value){ .i = generation });
		break;
	default:
		break;
	}
	return event;
}

struct event step_event(const struct traced_thread *thread, enum source_id source, int64_t number,
			int64_t start, int64_t end)
{
	struct event event = make_event(source == SOURCE_NVTX ? &nvtx_step_type : &torch_step_type,
					thread, start, end);

	event.values[0].i = number;
	return event;
}

struct event inferred_forward_event(const struct traced_thread *thread, int64_t start, int64_t end)
{
	struct event event = make_event(&inferred_type, thread, start, end);

	event.values[0].u = event.values[1].u = true;
	return event;
}
