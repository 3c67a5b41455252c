/*
 * Finds the instructions by which a function returns. A probe on those sees its end without
 * replacing the return address, which an exception or a switch of stacks would not survive.
 */
#pragma once

#include "base/memory.h"
#include "target/decode.h"

struct exits {
	VEC(uint64_t) addresses;
};

/*
 * `parts` are the function and the pieces that the compiler split off it. Fails, leaving nothing to
 * free, unless each has the bounds that the unwind table gives it and decodes to its very end.
 */
bool exits_find(const struct binary *binary, const struct code_span *parts, size_t count,
		struct exits *exits);
