/*
 * The numbers, limits and byte codings of the trace file, shared by its writer and its reader.
 * docs/format.md is the specification. Every number here is in files: append only.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/buffer.h"
#include "trace/event.h"

#define FORMAT_VERSION 1

enum section_tag {
	SECTION_CAPTURE = 1,
	SECTION_DEFINITIONS,
	SECTION_EVENTS,
	SECTION_CHECKPOINT,
};

/* A record refers only to tables that come before its own. */
enum table_id {
	TABLE_TEXT,
	TABLE_ENUM,
	TABLE_TYPE,
	TABLE_PROCESS,
	TABLE_THREAD,
	TABLE_FRAME,
	TABLE_STACK,
	TABLE_OPEN,
	TABLE_COUNT,
};

/* The columns of one event type. */
enum {
	COLUMN_LEAD,
	COLUMN_SPAN,
	COLUMN_STACK,
	COLUMN_FIELDS,
};

#define FRAME_PYTHON 1
#define STACK_TRUNCATED 1

#define LIMIT_BLOCK_BYTES (16U << 20)
#define LIMIT_TABLE_BYTES (64U << 20) /* all the definitions of a chunk */
#define LIMIT_RECORD_COST 8	      /* what a record counts for, on top of its size */
#define LIMIT_LANES 8192
#define LIMIT_FIELDS 64
#define LIMIT_OPEN_EVENTS (1U << 18)
#define LIMIT_TEXT 16384
#define LIMIT_FRAME_TEXT 4096
#define LIMIT_FRAMES 512
#define LIMIT_ATTRIBUTES 128
#define LIMIT_ENUM_NAMES 4096
#define LIMIT_TIME (INT64_C(1) << 58) /* nine years either way: sums of times cannot overflow */
#define LIMIT_WALL_TIME (INT64_C(1) << 62)

#define VARINT_MAX 10

static inline bool time_is_valid(int64_t time)
{
	return time >= -LIMIT_TIME && time <= LIMIT_TIME;
}

static inline uint64_t zigzag(uint64_t value)
{
	return value << 1 ^ (0 - (value >> 63));
}

static inline uint64_t unzigzag(uint64_t value)
{
	return value >> 1 ^ (0 - (value & 1));
}

static inline void put_varint(struct buffer *out, uint64_t value)
{
	uint8_t *at = buffer_reserve(out, VARINT_MAX);

	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	out->size = (size_t)(at - out->data);
}

static inline void put_signed(struct buffer *out, int64_t value)
{
	put_varint(out, zigzag((uint64_t)value));
}

static inline void put_bytes(struct buffer *out, const void *data, size_t size)
{
	put_varint(out, size);
	buffer_add(out, data, size);
}

static inline void put_string(struct buffer *out, const char *text)
{
	put_bytes(out, text, strnlen(text, LIMIT_TEXT));
}

/* Untrusted bytes. Reading past the end gives zeros and sets `bad`, so check once, afterwards. */
struct slice {
	const uint8_t *at, *end;
	bool bad;
};

static inline size_t slice_size(const struct slice *in)
{
	return (size_t)(in->end - in->at);
}

static inline uint64_t slice_fail(struct slice *in)
{
	in->bad = true;
	in->at = in->end;
	return 0;
}

static inline uint64_t take_varint(struct slice *in)
{
	uint64_t value = 0;

	for (unsigned shift = 0; shift < 64 && in->at < in->end; shift += 7) {
		uint8_t byte = *in->at++;

		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value;
	}
	return slice_fail(in);
}

static inline int64_t take_signed(struct slice *in)
{
	return (int64_t)unzigzag(take_varint(in));
}

static inline size_t take_count(struct slice *in, size_t limit)
{
	uint64_t count = take_varint(in);

	return (size_t)(count <= limit ? count : slice_fail(in));
}

static inline struct slice take_slice(struct slice *in, uint64_t size)
{
	struct slice part = { in->at, in->at, size > slice_size(in) };

	if (part.bad)
		slice_fail(in);
	else
		part.end = in->at += size;
	return part;
}

static inline struct slice take_bytes(struct slice *in)
{
	return take_slice(in, take_varint(in));
}
