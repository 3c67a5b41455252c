#include "sources/wall/frames.h"

#define MOST_PLACES 65536

void frame_names_clear(struct frame_names *names)
{
	map_clear(&names->places);
	map_clear(&names->texts);
	names->generation++;
}

static struct frame name_frame(struct frame_names *names, struct python_reader *reader,
			       uint64_t image, const struct wall_frame *raw)
{
	const struct {
		uint64_t image;
		struct wall_frame frame;
	} key = { image, *raw };
	bool added;
	struct frame *frame = map_obtain(&names->places, &key, sizeof(key), sizeof(*frame), &added);

	if (added) {
		*frame = python_reader_describe(
			reader, &(struct python_frame){ .code = raw->code,
							.check = raw->check,
							.position = raw->position });
		frame->function = map_intern(&names->texts, frame->function);
		frame->file = map_intern(&names->texts, frame->file);
	}
	return *frame;
}

/* Python's own code runs only under the GIL. Without it, the library says whose work this is. */
static const struct binary *library_at_work(const struct traced_process *process,
					    const struct wall_record *record)
{
	uint64_t linked;

	if (record->head.detail == WALL_BLOCKED || record->gil == WALL_GIL_HELD || !record->count)
		return NULL;
	return process_locate(process, record->address, &linked);
}

/* Texts are interned, so their addresses stand for them. */
static uint64_t key_of(const struct stack *stack, uint64_t generation)
{
	const uint64_t odd = 0x9e3779b97f4a7c15;
	uint64_t key = 2 * generation + stack->truncated;

	for (uint32_t i = 0; i < stack->frame_count; i++) {
		key = ((key >> 29) ^ key ^ (uintptr_t)stack->frames[i].function) * odd;
		key = ((key >> 29) ^ key ^ (uintptr_t)stack->frames[i].file) * odd;
		key = ((key >> 29) ^ key ^ stack->frames[i].line) * odd;
	}
	return key;
}

struct stack frame_names_resolve(struct frame_names *names, struct python_reader *reader,
				 const struct traced_process *process,
				 const struct wall_record *record)
{
	const struct binary *library = library_at_work(process, record);
	struct stack stack = { names->frames, .truncated = record->truncated };

	if (map_count(&names->places) > MOST_PLACES)
		frame_names_clear(names);
	if (library)
		names->frames[stack.frame_count++] =
			(struct frame){ map_intern(&names->texts, FUNCTION_NATIVE),
					map_intern(&names->texts, binary_path(library)) };
	for (size_t i = 0; i < MIN(record->count, PYTHON_DEPTH); i++)
		names->frames[stack.frame_count++] =
			name_frame(names, reader, process->image, &record->frames[i]);
	stack.key = key_of(&stack, names->generation);
	return stack;
}
