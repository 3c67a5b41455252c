/* Walks the instructions of a function in a file, for what they jump to and refer to. */
#pragma once

#include "target/binary.h"

struct code_span {
	uint64_t address, size;
};

/* A call through a register counts as going on. */
enum flow {
	FLOW_ON,
	FLOW_RETURN,
	FLOW_JUMP,
	FLOW_BRANCH,
	FLOW_CALL,
	FLOW_COMPUTED_JUMP,
};

/* Addresses are as linked. */
struct instruction {
	uint64_t address;
	enum flow flow;
	uint64_t target; /* of a jump, a branch or a call */
	uint64_t global; /* the variable that it uses, or 0 */
};

/* Returns true if the span decoded to its very end. */
bool decode_each(const struct binary *binary, struct code_span span,
		 void (*visit)(void *context, const struct instruction *instruction),
		 void *context);
