#include "target/prologue.h"

#include <capstone/capstone.h>

#include "base/memory.h"

#define ANY (-1)

struct pattern {
	size_t size;
	int bytes[10];
};

static const struct pattern harmless[] = {
	{ 4, { 0xf3, 0x0f, 0x1e, 0xfa } },				/* endbr64 */
	{ 10, { 0x81, 0x3d, ANY, ANY, ANY, ANY, ANY, ANY, ANY, ANY } }, /* cmpl $imm32, x(%rip) */
	{ 7, { 0x83, 0x3d, ANY, ANY, ANY, ANY, ANY } },			/* cmpl $imm8, x(%rip) */
};

static size_t harmless_size(const uint8_t *code, size_t size)
{
	for (const struct pattern *pattern = harmless; pattern < harmless + ARRAY_SIZE(harmless);
	     pattern++) {
		size_t i = 0;

		while (i < MIN(size, pattern->size) &&
		       (pattern->bytes[i] == ANY || pattern->bytes[i] == code[i]))
			i++;
		if (i == pattern->size)
			return i;
	}
	return 0;
}

bool is_emulated_x86(const uint8_t *code, size_t size)
{
	if (size < 2)
		return false;
	if ((code[0] & 0xf8) == 0x50 || (code[0] == 0x41 && (code[1] & 0xf8) == 0x50))
		return true; /* push */
	if ((code[0] & 0xf0) == 0x70 || (code[0] == 0x0f && (code[1] & 0xf0) == 0x80))
		return true; /* a conditional jump */
	return code[0] == 0xe9 || code[0] == 0xeb;
}

size_t prologue_skip_x86(const uint8_t *code, size_t size)
{
	size_t at = 0, step;

	while ((step = harmless_size(code + at, size - at)))
		at += step;
	return is_emulated_x86(code + at, size - at) ? at : 0;
}

static bool is_unread(unsigned id, unsigned read_arguments)
{
	static const x86_reg registers[][2] = {
		{ X86_REG_RDI, X86_REG_EDI }, { X86_REG_RSI, X86_REG_ESI },
		{ X86_REG_RDX, X86_REG_EDX }, { X86_REG_RCX, X86_REG_ECX },
		{ X86_REG_R8, X86_REG_R8D },  { X86_REG_R9, X86_REG_R9D },
		{ X86_REG_RAX, X86_REG_EAX },
	};

	for (size_t i = 0; i < ARRAY_SIZE(registers); i++) {
		if (id == registers[i][0] || id == registers[i][1])
			return !(read_arguments >> i & 1);
	}
	return false;
}

static bool changes_nothing_read(const cs_insn *instruction, unsigned read_arguments)
{
	const cs_x86_op *written = instruction->detail->x86.operands;

	switch (instruction->id) {
	case X86_INS_ENDBR64:
	case X86_INS_TEST:
	case X86_INS_CMP:
		return true;
	case X86_INS_MOV:
	case X86_INS_MOVZX:
	case X86_INS_LEA:
		return written->type == X86_OP_REG && is_unread(written->reg, read_arguments);
	default:
		return false;
	}
}

size_t prologue_skip_unread_x86(const uint8_t *code, size_t size, unsigned read_arguments)
{
	cs_insn *instructions = NULL;
	size_t count, at = 0;
	csh decoder;

	if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) != CS_ERR_OK)
		return 0;
	cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
	count = cs_disasm(decoder, code, size, 0, 0, &instructions);
	for (size_t i = 0; i < count && changes_nothing_read(&instructions[i], read_arguments); i++)
		at += instructions[i].size;
	cs_free(instructions, count);
	cs_close(&decoder);
	return is_emulated_x86(code + at, size - at) ? at : 0;
}
