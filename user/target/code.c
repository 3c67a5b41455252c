#include "target/code.h"

#include <capstone/capstone.h>

#include "base/memory.h"
#include "base/text.h"

#define MAX_CODE_BYTES 65536

/* General registers come first, in the order of their encoding, then vector ones. */
#define FIRST_VECTOR 32
#define NO_REGISTER 64

/* One instruction of either machine. */
struct instruction {
	enum {
		DO_NOTHING,
		DO_CONSTANT, /* to = number */
		DO_PAGE,     /* the same, but only the first half of an address */
		DO_ADD,	     /* to = base + number */
		DO_LOAD,     /* to = [base + number] */
		DO_STORE,    /* [base + number] = from */
		DO_CALL,     /* to number, if that is not 0 */
		DO_OTHER,    /* to = some function of from */
	} action;
	int to[2], from[3], base;
	int64_t number;
	uint32_t size;
};

struct value {
	enum code_base base;
	int64_t offset;
	bool marked;
};

struct walk {
	struct value registers[NO_REGISTER + 1];
	code_visitor *visit;
	void *context;
};

static bool is_one_of(const char *mnemonic, const char *const *prefixes)
{
	while (*prefixes && !text_starts_with(mnemonic, *prefixes))
		prefixes++;
	return *prefixes;
}

#if defined(__x86_64__)

#define MACHINE CS_ARCH_X86, CS_MODE_64
#define RESULT_REGISTER 0
#define STACK_REGISTER 4
#define FIRST_ARGUMENT 7
#define SECOND_ARGUMENT 6

static int register_of(unsigned id)
{
	static const x86_reg first[][2] = {
		{ X86_REG_RAX, X86_REG_EAX }, { X86_REG_RCX, X86_REG_ECX },
		{ X86_REG_RDX, X86_REG_EDX }, { X86_REG_RBX, X86_REG_EBX },
		{ X86_REG_RSP, X86_REG_ESP }, { X86_REG_RBP, X86_REG_EBP },
		{ X86_REG_RSI, X86_REG_ESI }, { X86_REG_RDI, X86_REG_EDI },
	};

	for (int i = 0; i < 8; i++) {
		if (id == first[i][0] || id == first[i][1])
			return i;
		if (id - X86_REG_R8 == (unsigned)i || id - X86_REG_R8D == (unsigned)i)
			return 8 + i;
	}
	if (id - X86_REG_XMM0 < 32)
		return FIRST_VECTOR + (int)(id - X86_REG_XMM0);
	return id - X86_REG_YMM0 < 32 ? FIRST_VECTOR + (int)(id - X86_REG_YMM0) : NO_REGISTER;
}

static void decode_memory(const cs_insn *insn, const cs_x86_op *operand, struct instruction *out)
{
	out->base = register_of(operand->mem.base);
	out->number = operand->mem.disp;
	out->size = operand->size;
	if (operand->mem.base == X86_REG_RIP)
		out->number += (int64_t)(insn->address + insn->size);
}

/* In Capstone's order the first operand is the one that is written. */
static void decode(const cs_insn *insn, struct instruction *out)
{
	static const char *const inert[] = { "cmp", "test", "push", "nop", "j", "bt", NULL };
	static const char *const overwriting[] = {
		"mov", "vmov", "lea", "pop", "xor", "pxor", NULL
	};
	const cs_x86 *x86 = &insn->detail->x86;
	const cs_x86_op *first = x86->operands, *last = first + MAX(x86->op_count, 1) - 1;
	bool moves = text_starts_with(insn->mnemonic + (insn->mnemonic[0] == 'v'), "mov");

	if (!x86->op_count || (insn->id != X86_INS_JMP && is_one_of(insn->mnemonic, inert)))
		return;
	if (insn->id == X86_INS_CALL || insn->id == X86_INS_JMP) {
		out->action = first->type == X86_OP_MEM ? DO_LOAD : DO_CALL;
		if (first->type == X86_OP_MEM)
			decode_memory(insn, first, out);
		else if (first->type == X86_OP_IMM)
			out->number = first->imm;
		return;
	}
	for (int i = 1; i < MIN(x86->op_count, 3); i++)
		if (first[i].type == X86_OP_REG)
			out->from[i] = register_of(first[i].reg);
	if (first->type == X86_OP_REG) {
		out->to[0] = register_of(first->reg);
		if (!is_one_of(insn->mnemonic, overwriting) || insn->id == X86_INS_MOVHPS)
			out->from[0] = out->to[0];
	}
	out->action = DO_OTHER;
	if (moves && last->type == X86_OP_IMM) {
		out->action = DO_CONSTANT;
		out->number = last->imm;
	} else if (first->type == X86_OP_MEM) {
		out->action = DO_STORE;
		decode_memory(insn, first, out);
	} else if (last->type == X86_OP_MEM) {
		out->action = insn->id == X86_INS_LEA ? DO_ADD : DO_LOAD;
		decode_memory(insn, last, out);
	} else if (insn->id == X86_INS_MOV) {
		out->action = DO_ADD;
		out->base = out->from[1];
	} else if (insn->id == X86_INS_ADD && last->type == X86_OP_IMM) {
		out->action = DO_ADD;
		out->base = out->to[0];
		out->number = last->imm;
	}
}

#else

#define MACHINE CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN
#define RESULT_REGISTER 0
#define STACK_REGISTER 31
#define FIRST_ARGUMENT 0
#define SECOND_ARGUMENT 1

static const struct {
	unsigned id, count;
	int number;
	uint32_t size;
} banks[] = {
	{ ARM64_REG_X0, 29, 0, 8 },
	{ ARM64_REG_X29, 1, 29, 8 },
	{ ARM64_REG_X30, 1, 30, 8 },
	{ ARM64_REG_SP, 1, STACK_REGISTER, 8 },
	{ ARM64_REG_W0, 31, 0, 4 },
	{ ARM64_REG_D0, 32, FIRST_VECTOR, 8 },
	{ ARM64_REG_Q0, 32, FIRST_VECTOR, 16 },
	{ ARM64_REG_V0, 32, FIRST_VECTOR, 16 },
};

/* Adds the register's width to `size`. */
static int register_of(unsigned id, uint32_t *size)
{
	for (size_t i = 0; i < ARRAY_SIZE(banks); i++) {
		if (id - banks[i].id < banks[i].count) {
			*size += banks[i].size;
			return banks[i].number + (int)(id - banks[i].id);
		}
	}
	return NO_REGISTER;
}

static int64_t immediate(const cs_arm64_op *operand)
{
	return (int64_t)((uint64_t)operand->imm << operand->shift.value);
}

static void decode_transfer(const cs_insn *insn, struct instruction *out)
{
	const cs_arm64 *arm = &insn->detail->arm64;
	int *registers = insn->mnemonic[0] == 'l' ? out->to : out->from;
	uint32_t ignored = 0;

	for (int i = 0; i < MIN(arm->op_count, 3); i++) {
		const cs_arm64_op *operand = &arm->operands[i];

		if (operand->type == ARM64_OP_MEM) {
			out->action = insn->mnemonic[0] == 'l' ? DO_LOAD : DO_STORE;
			out->base = register_of(operand->mem.base, &ignored);
			out->from[2] = register_of(operand->mem.index, &ignored);
			out->number = operand->mem.disp;
			return;
		}
		if (operand->type == ARM64_OP_REG && i < 2)
			registers[i] = register_of(operand->reg, &out->size);
	}
}

static void decode(const cs_insn *insn, struct instruction *out)
{
	static const char *const inert[] = { "cmp", "cmn", "ccm", "tst", "cb",
					     "tb",  "b.",  "ret", NULL };
	static const char *const transfers[] = { "ld", "st", NULL };
	const cs_arm64 *arm = &insn->detail->arm64;
	const cs_arm64_op *first = arm->operands, *last = first + MAX(arm->op_count, 1) - 1;

	if (!arm->op_count || is_one_of(insn->mnemonic, inert))
		return;
	if (is_one_of(insn->mnemonic, transfers))
		return decode_transfer(insn, out);
	if (last->type == ARM64_OP_IMM)
		out->number = immediate(last);
	for (int i = 0; i < MIN(arm->op_count, 3); i++)
		if (first[i].type == ARM64_OP_REG)
			*(i ? &out->from[i] : &out->to[0]) = register_of(first[i].reg, &out->size);
	out->base = out->from[1];
	switch (insn->id) {
	case ARM64_INS_B:
	case ARM64_INS_BL:
	case ARM64_INS_BR:
	case ARM64_INS_BLR:
		out->action = DO_CALL;
		break;
	case ARM64_INS_ADRP:
		out->action = DO_PAGE;
		break;
	case ARM64_INS_ADR:
	case ARM64_INS_MOVZ:
		out->action = DO_CONSTANT;
		break;
	case ARM64_INS_ADD:
		out->action = last->type == ARM64_OP_IMM ? DO_ADD : DO_OTHER;
		break;
	case ARM64_INS_MOV:
	case ARM64_INS_INS:
		out->action = out->to[0] < FIRST_VECTOR ? DO_ADD : DO_OTHER;
		if (first->vector_index >= 0)
			out->from[0] = out->to[0];
		break;
	default:
		out->action = DO_OTHER;
	}
}

#endif

static bool report(const struct walk *walk, struct code_step step)
{
	return walk->visit(walk->context, &step);
}

/* Reports what the instruction does, and returns the value that it leaves in its registers. */
static struct value evaluate(const struct walk *walk, const struct instruction *in)
{
	const struct value *base = &walk->registers[in->base];
	const struct value *first = &walk->registers[FIRST_ARGUMENT];
	const struct value *second = &walk->registers[SECOND_ARGUMENT];
	int64_t sum = (int64_t)((uint64_t)base->offset + (uint64_t)in->number);
	bool marked = false;

	for (size_t i = 0; i < ARRAY_SIZE(in->from); i++)
		marked |= walk->registers[in->from[i]].marked;
	switch (in->action) {
	case DO_PAGE:
		return (struct value){ BASE_ABSOLUTE, in->number };
	case DO_CONSTANT:
	case DO_ADD:
		marked = base->marked;
		if (base->base == BASE_ABSOLUTE && (in->number || !marked))
			marked = report(walk, (struct code_step){ CODE_CONSTANT, .value = sum });
		return (struct value){ base->base, sum, marked };
	case DO_LOAD:
		marked |= report(walk, (struct code_step){ CODE_LOAD, base->base, sum, in->size });
		return (struct value){ .marked = marked || base->marked };
	case DO_STORE:
		report(walk, (struct code_step){ CODE_STORE, base->base, sum, in->size, marked });
		return (struct value){ 0 };
	case DO_CALL:
		sum = second->base == BASE_ABSOLUTE ? second->offset : 0;
		report(walk,
		       (struct code_step){
			       CODE_CALL, .value = in->number, .second_argument = (uint64_t)sum,
			       .first_offset = first->base == BASE_POINTER ? first->offset : 0 });
		return (struct value){ 0 };
	default:
		return (struct value){ .marked = marked };
	}
}

static void execute(struct walk *walk, const cs_insn *insn)
{
	struct instruction in = {
		.to = { NO_REGISTER, NO_REGISTER },
		.from = { NO_REGISTER, NO_REGISTER, NO_REGISTER },
		.base = NO_REGISTER,
	};

	decode(insn, &in);
	if (in.action == DO_NOTHING)
		return;
	if (in.action == DO_CALL)
		in.to[0] = RESULT_REGISTER;
	walk->registers[NO_REGISTER] = (struct value){ BASE_ABSOLUTE };
	walk->registers[STACK_REGISTER] = (struct value){ BASE_STACK };
	walk->registers[in.to[1]] = walk->registers[in.to[0]] = evaluate(walk, &in);
}

void code_walk(const struct binary *binary, uint64_t address, uint64_t size, code_visitor *visit,
	       void *context)
{
	struct walk walk = { .visit = visit, .context = context };
	uint8_t *bytes = xcalloc(MIN(size, MAX_CODE_BYTES) + 1, 1);
	size_t left = binary_read(binary, address, bytes, MIN(size, MAX_CODE_BYTES));
	const uint8_t *at = bytes;
	cs_insn *insn;
	csh decoder;

	if (cs_open(MACHINE, &decoder) == CS_ERR_OK) {
		cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
		cs_option(decoder, CS_OPT_SKIPDATA, CS_OPT_ON);
		insn = cs_malloc(decoder);
		while (cs_disasm_iter(decoder, &at, &left, &address, insn))
			if (insn->id)
				execute(&walk, insn);
		cs_free(insn, 1);
		cs_close(&decoder);
	}
	free(bytes);
}
