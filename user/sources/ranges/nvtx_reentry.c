#include "sources/ranges/nvtx_reentry.h"

#include "base/memory.h"

#define POINTER_WITHIN 32 /* bytes of the function's start */

static void note_global(void *context, const struct instruction *instruction)
{
	uint64_t *first = context;

	if (!*first)
		*first = instruction->global;
}

/* The first variable that the code at `address` uses, or 0. */
static uint64_t pointer_of(const struct binary *binary, uint64_t address)
{
	uint64_t pointer = 0;

	decode_each(binary, (struct code_span){ address, POINTER_WITHIN }, note_global, &pointer);
	return pointer;
}

struct search {
	const struct binary *binary;
	struct code_span stub;
	uint64_t pointer;
	bool calls_again;
};

/* Each translation unit has a copy of the function, so one is known by its pointer. */
static void note_call(void *context, const struct instruction *instruction)
{
	struct search *search = context;

	if ((instruction->flow == FLOW_CALL || instruction->flow == FLOW_JUMP) &&
	    instruction->target - search->stub.address >= search->stub.size)
		search->calls_again |=
			pointer_of(search->binary, instruction->target) == search->pointer;
}

struct range_reentry nvtx_reentry_of(const struct binary *binary, uint64_t function,
				     struct code_span stub)
{
	struct search search = { binary, stub, pointer_of(binary, function), !stub.size };
	uint64_t text, size;

	decode_each(binary, stub, note_call, &search);
	if (!search.pointer || !search.calls_again ||
	    !binary_section(binary, ".text", &text, &size))
		return (struct range_reentry){ 0 };
	return (struct range_reentry){ (int32_t)(search.pointer - function),
				       (int32_t)(text - function), (uint32_t)size };
}
