/*
 * Reads what a function does with pointers, for x86-64 and arm64, so that structure offsets and
 * function tables can be found in stripped code. The walk is one pass in order of address that
 * ignores branches: treat what it finds as a candidate, and check it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "target/binary.h"

enum code_action {
	CODE_CONSTANT, /* forms the number or address `value` */
	CODE_LOAD,
	CODE_STORE,
	CODE_CALL, /* calls or jumps to the address `value` */
};

enum code_base {
	BASE_POINTER, /* `value` is an offset from some pointer */
	BASE_ABSOLUTE,
	BASE_STACK,
};

struct code_step {
	enum code_action action;
	enum code_base base; /* of a load or a store */
	int64_t value;
	uint32_t size;		  /* of a load or a store */
	bool marked;		  /* a store: what it writes comes from a marked value */
	uint64_t second_argument; /* a call: that argument if it is a constant, or 0 */
	int64_t first_offset;	  /* a call: how far its first argument is past some pointer */
};

/* Returning true marks the result of a constant or a load, and all that is made from it. */
typedef bool code_visitor(void *context, const struct code_step *step);

/* Walks up to 64 KiB from a linked address. */
void code_walk(const struct binary *binary, uint64_t address, uint64_t size, code_visitor *visit,
	       void *context);
