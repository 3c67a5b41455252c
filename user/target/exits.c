#include "target/exits.h"

#include "target/unwind_table.h"

struct search {
	const struct binary *binary;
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

struct side_trip {
	const struct search *search;
	struct code_span piece;
	bool leaves;
};

static void note_leaving(void *context, const struct instruction *instruction)
{
	struct side_trip *trip = context;

	if (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH)
		trip->leaves |= !is_inside(trip->search, instruction->target) &&
				instruction->target - trip->piece.address >= trip->piece.size;
	trip->leaves |= instruction->flow == FLOW_RETURN || instruction->flow == FLOW_COMPUTED_JUMP;
}

/* In a stripped file, a piece that was split off has no name. Most come back, or end in a trap. */
static bool is_side_trip(const struct search *search, uint64_t target)
{
	struct side_trip trip = { search, unwind_table_function(search->binary, target) };

	return trip.piece.size && decode_each(search->binary, trip.piece, note_leaving, &trip) &&
	       !trip.leaves;
}

static void note_exit(void *context, const struct instruction *instruction)
{
	struct search *search = context;
	bool leaves = (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH) &&
		      !is_inside(search, instruction->target) &&
		      !is_side_trip(search, instruction->target);

	if (instruction->flow == FLOW_RETURN || (instruction->flow == FLOW_JUMP && leaves))
		*vec_add(&search->exits->addresses) = instruction->address;
	/* A probe could not tell whether a conditional tail call is taken. */
	if (instruction->flow == FLOW_BRANCH && leaves)
		search->sound = false;
}

bool exits_find(const struct binary *binary, const struct code_span *parts, size_t count,
		struct exits *exits)
{
	struct search search = { binary, parts, count, exits, true };

	for (size_t i = 0; search.sound && i < count; i++) {
		if (unwind_table_function_size(binary, parts[i].address) != parts[i].size ||
		    !decode_each(binary, parts[i], note_exit, &search))
			search.sound = false;
	}
	if (!search.sound)
		vec_free(&exits->addresses);
	return exits->addresses.count > 0;
}
