/* Where each calling convention puts a function's parameters. */
#pragma once

#include "probes/api.h"

enum abi {
	ABI_X86_64,
	ABI_ARM64,
};

#if defined(__x86_64__)
#define ABI_NATIVE ABI_X86_64
#else
#define ABI_NATIVE ABI_ARM64
#endif

struct abi_place {
	bool on_stack;
	uint32_t offset; /* in bytes: from the stack pointer on entry, or into the registers */
};

/* Zeroed for the first parameter. */
struct abi_cursor {
	uint32_t registers, stack;
};

struct abi_place abi_next(enum abi abi, struct abi_cursor *cursor, const struct api_param *param);
struct abi_place abi_return_address(enum abi abi);
