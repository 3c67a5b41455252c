#include "probes/abi.h"

#define WORD 8
#define DIM3_SIZE 12

static uint32_t words_for(uint32_t size)
{
	return (size + WORD - 1) / WORD;
}

static struct abi_place in_registers(struct abi_cursor *cursor, uint32_t words)
{
	cursor->registers += words;
	return (struct abi_place){ false, (cursor->registers - words) * WORD };
}

static struct abi_place on_stack(struct abi_cursor *cursor, uint32_t words, uint32_t first_slot)
{
	cursor->stack += words;
	return (struct abi_place){ true, (first_slot + cursor->stack - words) * WORD };
}

/* A struct goes whole into registers or whole onto the stack; a large one always onto the stack. */
static struct abi_place next_x86_64(struct abi_cursor *cursor, const struct api_param *param)
{
	uint32_t words = words_for(param->role == PARAM_DIM3 ? DIM3_SIZE : param->size);

	if (param->role != PARAM_BLOCK && cursor->registers + words <= 6)
		return in_registers(cursor, words);
	return on_stack(cursor, words, 1);
}

/* A large struct is passed by address. After one parameter spills, all that follow do. */
static struct abi_place next_arm64(struct abi_cursor *cursor, const struct api_param *param)
{
	uint32_t words = param->role == PARAM_DIM3 ? words_for(DIM3_SIZE) : 1;

	if (cursor->registers + words <= 8)
		return in_registers(cursor, words);
	cursor->registers = 8;
	return on_stack(cursor, words, 0);
}

struct abi_place abi_next(enum abi abi, struct abi_cursor *cursor, const struct api_param *param)
{
	return abi == ABI_X86_64 ? next_x86_64(cursor, param) : next_arm64(cursor, param);
}

struct abi_place abi_return_address(enum abi abi)
{
	return abi == ABI_X86_64 ? (struct abi_place){ true, 0 }
				 : (struct abi_place){ false, 8 * WORD };
}
