/* The static probe points that a file declares in .note.stapsdt. */
#pragma once

#include "target/binary.h"

/* Addresses are as linked. The strings last only as long as the visit. */
struct usdt_point {
	const char *provider, *name;
	uint64_t address;
	uint64_t semaphore; /* a counter that must be raised for the point to be reached, or 0 */
	/* The first argument: in a register, or in memory at an offset from one. */
	bool has_argument, in_memory;
	uint16_t place; /* of the register in struct pt_regs */
	int16_t offset;
};

void usdt_each(const struct binary *binary,
	       void (*visit)(void *context, const struct usdt_point *point), void *context);
