#include "target/exits.h"

#include <capstone/capstone.h>

#include "target/unwind_table.h"

#define MAX_FUNCTION_BYTES (1 << 20)

struct search {
	csh decoder;
	const struct code_span *parts;
	size_t count;
	struct exits *exits;
};

enum flow {
	FLOW_ON,
	FLOW_RETURN,
	FLOW_JUMP,
	FLOW_BRANCH,
};

/* A jump through a register is taken for a switch, and so counts as going on. */
static enum flow flow_of(csh decoder, const cs_insn *instruction, uint64_t *target)
{
#if defined(__x86_64__)
	const cs_x86_op *last = &instruction->detail->x86.operands[0];
	bool returns = instruction->id == X86_INS_RET, always = instruction->id == X86_INS_JMP;
	bool direct = last->type == X86_OP_IMM;
#else
	const cs_arm64 *detail = &instruction->detail->arm64;
	const cs_arm64_op *last = &detail->operands[MAX(detail->op_count, 1) - 1];
	bool returns = instruction->id == ARM64_INS_RET;
	bool always = instruction->id == ARM64_INS_B && detail->cc == ARM64_CC_INVALID;
	bool direct = last->type == ARM64_OP_IMM && instruction->id != ARM64_INS_BL;
#endif

	if (returns)
		return FLOW_RETURN;
	if (!direct || !cs_insn_group(decoder, instruction, CS_GRP_JUMP))
		return FLOW_ON;
	*target = last->imm;
	return always ? FLOW_JUMP : FLOW_BRANCH;
}

static bool is_inside(const struct search *search, uint64_t address)
{
	for (size_t i = 0; i < search->count; i++) {
		if (address - search->parts[i].address < search->parts[i].size)
			return true;
	}
	return false;
}

static bool search_code(struct search *search, const uint8_t *code, size_t size, uint64_t address)
{
	cs_insn *instruction = cs_malloc(search->decoder);
	bool sound = true;

	while (sound && cs_disasm_iter(search->decoder, &code, &size, &address, instruction)) {
		uint64_t target = 0;
		enum flow flow = flow_of(search->decoder, instruction, &target);

		if (flow == FLOW_RETURN || (flow == FLOW_JUMP && !is_inside(search, target)))
			*vec_add(&search->exits->addresses) = instruction->address;
		/* A probe could not tell whether a conditional tail call is taken. */
		sound = flow != FLOW_BRANCH || is_inside(search, target);
	}
	cs_free(instruction, 1);
	return sound && !size;
}

static bool search_part(struct search *search, const struct binary *binary, struct code_span part)
{
	uint8_t *code;
	bool sound;

	if (!part.size || part.size > MAX_FUNCTION_BYTES ||
	    unwind_table_function_size(binary, part.address) != part.size)
		return false;
	code = xcalloc(part.size, 1);
	sound = binary_read(binary, part.address, code, part.size) == part.size &&
		search_code(search, code, part.size, part.address);
	free(code);
	return sound;
}

bool exits_find(const struct binary *binary, const struct code_span *parts, size_t count,
		struct exits *exits)
{
	struct search search = { .parts = parts, .count = count, .exits = exits };
	bool sound = true;

#if defined(__x86_64__)
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &search.decoder) != CS_ERR_OK)
#else
	if (cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &search.decoder) != CS_ERR_OK)
#endif
		return false;
	cs_option(search.decoder, CS_OPT_DETAIL, CS_OPT_ON);
	for (size_t i = 0; sound && i < count; i++)
		sound = search_part(&search, binary, parts[i]);
	cs_close(&search.decoder);
	if (!sound)
		vec_free(&exits->addresses);
	return exits->addresses.count > 0;
}
