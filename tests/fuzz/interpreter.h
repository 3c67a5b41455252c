/* An interpreter's memory, made of a fuzzer's input. */
#pragma once

#include "base/memory.h"
#include "target/python_build.h"

#define FIRST_MINOR 9
#define VERSIONS 7
#define MAPPED_BYTES (1 << 16)

struct memory {
	const uint8_t *bytes;
	size_t size;
};

static inline size_t read_memory(void *context, uint64_t address, void *to, size_t size)
{
	const struct memory *memory = context;
	size_t got = address < MAPPED_BYTES ? MIN(size, MAPPED_BYTES - address) : 0;

	for (size_t done = 0, part; done < got; done += part) {
		size_t at = (address + done) % memory->size;

		part = MIN(got - done, memory->size - at);
		memcpy((char *)to + done, memory->bytes + at, part);
	}
	return got;
}

static inline const struct python_layout *layout_chosen_by(uint8_t byte)
{
	return python_layout_of(FIRST_MINOR + byte % VERSIONS, byte & 0x80);
}
