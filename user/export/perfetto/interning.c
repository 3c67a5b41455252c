#include "export/perfetto/interning.h"

#include "base/memory.h"
#include "base/text.h"
#include "export/fields.h"
#include "export/perfetto/proto.h"

#define ENTRY_OVERHEAD 112

/* If the key is new, *entry is a started entry for the caller to fill and end; otherwise 0. */
static uint64_t obtain(struct interning *interning, enum interned_table table, const void *key,
		       size_t size, size_t *entry)
{
	bool added;
	uint64_t *id = map_obtain(&interning->tables[table], key, size, sizeof(*id), &added);

	*entry = 0;
	if (added) {
		*id = map_count(&interning->tables[table]);
		interning->held_bytes += size + ENTRY_OVERHEAD;
		*entry = proto_begin(&interning->pending, table);
		proto_varint(&interning->pending, INTERNED_IID, *id);
	}
	return *id;
}

uint64_t intern_text(struct interning *interning, enum interned_table table, const char *text)
{
	size_t entry;
	uint64_t id = obtain(interning, table, text, strlen(text), &entry);

	if (entry) {
		proto_string(&interning->pending, INTERNED_TEXT, text);
		proto_end(&interning->pending, entry);
	}
	return id;
}

/* Interns a message whose fields are all integers, by its own bytes. */
static uint64_t intern_message(struct interning *interning, enum interned_table table,
			       struct buffer *body)
{
	size_t entry;
	uint64_t id = obtain(interning, table, buffer_text(body), body->size, &entry);

	if (entry) {
		buffer_add(&interning->pending, body->data, body->size);
		proto_end(&interning->pending, entry);
	}
	body->size = 0;
	return id;
}

static uint64_t intern_frame(struct interning *interning, const struct frame *frame,
			     struct buffer *scratch)
{
	uint64_t name, mapping;

	frame_describe(scratch, frame);
	name = intern_text(interning, INTERNED_FUNCTION_NAMES, buffer_text(scratch));
	scratch->size = 0;
	proto_varint(scratch, MAPPING_PATH_IDS,
		     intern_text(interning, INTERNED_MAPPING_PATHS, path_basename(frame->file)));
	mapping = intern_message(interning, INTERNED_MAPPINGS, scratch);

	proto_varint(scratch, FRAME_FUNCTION_NAME_ID, name);
	proto_varint(scratch, FRAME_MAPPING_ID, mapping);
	proto_varint(scratch, FRAME_REL_PC, frame->offset);
	if (frame->python) {
		proto_varint(scratch, FRAME_SOURCE_PATH_IID,
			     intern_text(interning, INTERNED_SOURCE_PATHS, frame->file));
		proto_varint(scratch, FRAME_LINE_NUMBER, frame->line);
	}
	return intern_message(interning, INTERNED_FRAMES, scratch);
}

static uint64_t hash_stack(const struct stack *stack)
{
	uint64_t hash = stack->truncated;

	for (uint32_t i = 0; i < stack->frame_count; i++) {
		const struct frame *frame = &stack->frames[i];
		uint64_t parts[] = {
			hash,
			hash_bytes(frame->function, strlen(frame->function)),
			hash_bytes(frame->file, strlen(frame->file)),
			frame->offset,
			frame->line,
		};

		hash = hash_bytes(parts, sizeof(parts));
	}
	return hash;
}

uint64_t intern_stack(struct interning *interning, const struct stack *stack)
{
	static const struct frame truncated = { .function = "[truncated]", .file = "" };
	uint64_t hash = hash_stack(stack), id;
	const uint64_t *known = map_find_id(&interning->tables[INTERNED_CALLSTACKS], hash);
	struct buffer body = { 0 }, scratch = { 0 };
	size_t entry;

	if (known)
		return *known;
	if (stack->truncated)
		proto_varint(&body, CALLSTACK_FRAME_IDS,
			     intern_frame(interning, &truncated, &scratch));
	for (uint32_t i = stack->frame_count; i-- > 0;)
		proto_varint(&body, CALLSTACK_FRAME_IDS,
			     intern_frame(interning, &stack->frames[i], &scratch));
	id = obtain(interning, INTERNED_CALLSTACKS, &hash, sizeof(hash), &entry);
	buffer_add(&interning->pending, body.data, body.size);
	proto_end(&interning->pending, entry);
	buffer_free(&body);
	buffer_free(&scratch);
	return id;
}

void interning_clear(struct interning *interning)
{
	for (size_t i = 0; i < ARRAY_SIZE(interning->tables); i++)
		map_clear(&interning->tables[i]);
	buffer_free(&interning->pending);
	interning->held_bytes = 0;
}
