#include "target/exits.h"

#include "target/unwind_table.h"

struct search {
	const struct code_span *parts;
	size_t count;
	struct exits *exits;
	bool sound;
};

static bool is_inside(const struct search *search, uint64_t address)
{
	for (size_t i = 0; i < search->count; i++) {
		if (address - search->parts[i].address < search->parts[i].size)
			return true;
	}
	return false;
}

static void note_exit(void *context, const struct instruction *instruction)
{
	struct search *search = context;
	bool leaves = !is_inside(search, instruction->target);

	if (instruction->flow == FLOW_RETURN || (instruction->flow == FLOW_JUMP && leaves))
		*vec_add(&search->exits->addresses) = instruction->address;
	/* A probe could not tell whether a conditional tail call is taken. */
	if (instruction->flow == FLOW_BRANCH && leaves)
		search->sound = false;
}

bool exits_find(const struct binary *binary, const struct code_span *parts, size_t count,
		struct exits *exits)
{
	struct search search = { parts, count, exits, true };

	for (size_t i = 0; search.sound && i < count; i++) {
		if (unwind_table_function_size(binary, parts[i].address) != parts[i].size ||
		    !decode_each(binary, parts[i], note_exit, &search))
			search.sound = false;
	}
	if (!search.sound)
		vec_free(&exits->addresses);
	return exits->addresses.count > 0;
}
