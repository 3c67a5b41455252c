/*
 * The shape of a small, stripped shared library: where its functions are, what the pointers in
 * its data will hold, and which imports its calls lead to. It borrows the binary.
 */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "target/binary.h"

struct linkage {
	const struct binary *binary;
	VEC(uint64_t) functions; /* their starts in order, then the end of the code */
	struct map relocations;
};

/* Returns false if it has no unwind table to give its functions. Free it either way. */
bool linkage_read(struct linkage *linkage, const struct binary *binary);
void linkage_free(struct linkage *linkage);

/* The distance to the next function, or 0 if no function starts at `address`. */
uint64_t linkage_function_size(const struct linkage *linkage, uint64_t address);

/* The library's own function that the pointer at `address` will point to, or 0. */
uint64_t linkage_function_in(const struct linkage *linkage, uint64_t address);

/* The import that the pointer at `address` will point to, or "". */
const char *linkage_import_in(const struct linkage *linkage, uint64_t address);

/* The import that a call to `address` reaches through the procedure linkage table, or "". */
const char *linkage_import_called(const struct linkage *linkage, uint64_t address);
