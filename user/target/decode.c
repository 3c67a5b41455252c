#include "target/decode.h"

#include <capstone/capstone.h>

#include "base/memory.h"

#define MAX_SPAN_BYTES (1 << 20)

struct decoder {
	csh handle;
	uint64_t page; /* arm64 builds an address over several instructions */
};

#if defined(__x86_64__)
#define ARCHITECTURE CS_ARCH_X86, CS_MODE_64

static void describe(struct decoder *decoder, const cs_insn *from, struct instruction *to)
{
	const cs_x86 *detail = &from->detail->x86;

	for (const cs_x86_op *each = detail->operands; each < detail->operands + detail->op_count;
	     each++) {
		if (each->type == X86_OP_MEM && each->mem.base == X86_REG_RIP)
			to->global = from->address + from->size + each->mem.disp;
	}
	if (from->id == X86_INS_RET)
		to->flow = FLOW_RETURN;
	if (from->id == X86_INS_JMP)
		to->flow = FLOW_COMPUTED_JUMP;
	if (!detail->op_count || detail->operands[0].type != X86_OP_IMM)
		return;
	to->target = detail->operands[0].imm;
	if (from->id == X86_INS_CALL)
		to->flow = FLOW_CALL;
	else if (cs_insn_group(decoder->handle, from, CS_GRP_JUMP))
		to->flow = from->id == X86_INS_JMP ? FLOW_JUMP : FLOW_BRANCH;
}
#else
#define ARCHITECTURE CS_ARCH_ARM64, CS_MODE_ARM

static void describe(struct decoder *decoder, const cs_insn *from, struct instruction *to)
{
	const cs_arm64 *detail = &from->detail->arm64;
	const cs_arm64_op *last = &detail->operands[MAX(detail->op_count, 1) - 1];

	if (from->id == ARM64_INS_LDR && last->type == ARM64_OP_MEM && decoder->page)
		to->global = decoder->page + last->mem.disp;
	if (from->id == ARM64_INS_RET)
		to->flow = FLOW_RETURN;
	if (from->id == ARM64_INS_BR)
		to->flow = FLOW_COMPUTED_JUMP;
	if (last->type != ARM64_OP_IMM)
		return;
	to->target = last->imm;
	if (from->id == ARM64_INS_ADRP)
		decoder->page = last->imm;
	else if (from->id == ARM64_INS_ADD && decoder->page)
		decoder->page += last->imm;
	else if (from->id == ARM64_INS_BL)
		to->flow = FLOW_CALL;
	else if (from->id == ARM64_INS_B && detail->cc == ARM64_CC_INVALID)
		to->flow = FLOW_JUMP;
	else if (cs_insn_group(decoder->handle, from, CS_GRP_JUMP))
		to->flow = FLOW_BRANCH;
}
#endif

bool decode_each(const struct binary *binary, struct code_span span,
		 void (*visit)(void *context, const struct instruction *instruction), void *context)
{
	struct decoder decoder = { 0 };
	const uint8_t *next;
	cs_insn *decoded;
	uint8_t *code;
	size_t left;
	bool whole;

	if (!span.size || span.size > MAX_SPAN_BYTES ||
	    cs_open(ARCHITECTURE, &decoder.handle) != CS_ERR_OK)
		return false;
	cs_option(decoder.handle, CS_OPT_DETAIL, CS_OPT_ON);
	decoded = cs_malloc(decoder.handle);
	next = code = xcalloc(span.size, 1);
	left = binary_read(binary, span.address, code, span.size);
	whole = left == span.size;
	while (cs_disasm_iter(decoder.handle, &next, &left, &span.address, decoded)) {
		struct instruction instruction = { .address = decoded->address };

		describe(&decoder, decoded, &instruction);
		visit(context, &instruction);
	}
	free(code);
	cs_free(decoded, 1);
	cs_close(&decoder.handle);
	return whole && !left;
}
