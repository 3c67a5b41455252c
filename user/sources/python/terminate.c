#include "sources/python/terminate.h"

#include "target/unwind_table.h"

#define MOST_PIECES 2
#define MOST_CALLS 32

struct handler {
	const struct binary *binary;
	struct code_span pieces[MOST_PIECES];
	size_t count;
	address_list *calls;
};

static void note_instruction(void *context, const struct instruction *instruction)
{
	struct handler *handler = context;
	const struct code_span *first = handler->pieces;

	if (instruction->flow == FLOW_CALL && handler->calls->count < MOST_CALLS)
		*vec_add(handler->calls) = instruction->address;
	if ((instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH) &&
	    instruction->target - first->address >= first->size && handler->count < MOST_PIECES)
		handler->pieces[handler->count++] =
			unwind_table_function(handler->binary, instruction->target);
}

void terminate_find_calls(const struct binary *binary, uint64_t handler, address_list *calls)
{
	struct handler found = { binary, { unwind_table_function(binary, handler) }, 1, calls };
	size_t known = calls->count;

	for (size_t i = 0; i < found.count; i++) {
		/* A probe that is not at the start of an instruction would break the program. */
		if (!decode_each(binary, found.pieces[i], note_instruction, &found))
			calls->count = known;
		known = calls->count;
	}
}
