/*
 * Protocol Buffers, as far as writing needs. nanopb measures every nested message in a pass of its
 * own, which is too slow here; this writes once, and moves a message that outgrew its length byte.
 */
#pragma once

#include <string.h>

#include "base/buffer.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_FIXED64 = 1,
	WIRE_BYTES = 2
};

#define PROTO_MAX_VARINT 10

static inline uint8_t *proto_put_varint(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at = (uint8_t)value;
	return at + 1;
}

static inline void proto_tag_and_varint(struct buffer *out, uint32_t tag, uint64_t value)
{
	uint8_t *at = buffer_reserve(out, 2 * PROTO_MAX_VARINT);

	out->size = (size_t)(proto_put_varint(proto_put_varint(at, tag), value) - out->data);
}

/* Also for signed integers, enums and booleans. */
static inline void proto_varint(struct buffer *out, uint32_t field, uint64_t value)
{
	proto_tag_and_varint(out, field << 3 | WIRE_VARINT, value);
}

/* Starts a nested message or a string. Pass the result to proto_end(). */
static inline size_t proto_begin(struct buffer *out, uint32_t field)
{
	proto_tag_and_varint(out, field << 3 | WIRE_BYTES, 0);
	return out->size;
}

void proto_end_long(struct buffer *out, size_t start);

static inline void proto_end(struct buffer *out, size_t start)
{
	if (out->size - start < 0x80)
		out->data[start - 1] = (uint8_t)(out->size - start);
	else
		proto_end_long(out, start);
}

void proto_fixed64(struct buffer *out, uint32_t field, uint64_t value);
void proto_double(struct buffer *out, uint32_t field, double value);

/* A byte that is not UTF-8, which parsers refuse, becomes the four characters \xNN. */
void proto_string(struct buffer *out, uint32_t field, const char *text);
