/*
 * Where an output goes: stdout, a pipe or device, or a file that gets its name only once it is
 * whole. Until then it is a private temporary file beside that name, removed on failure and on a
 * fatal signal. Only a trace replaces a trace. A sink never writes through a link to a file.
 *
 * Only one sink may be open at a time. Append to sink->buffer and call sink_drain() now and then.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

#define SINK_BATCH (128 << 10)

struct sink_options {
	const char *path;	   /* NULL or "-" for stdout */
	bool compress;		   /* with zstd */
	const char *const *inputs; /* files that must not be replaced, under any name */
	size_t input_count;
	bool is_trace; /* then it may have a trace's name, and replace one */
};

struct sink {
	struct buffer buffer;
	uint64_t bytes;	  /* drained so far, before compression */
	const char *name; /* for messages; borrowed from the options */
	char *temporary;  /* NULL when writing to a stream */
	int fd;
	bool is_terminal; /* then even CSV has its invisible characters escaped */
	int failure;	  /* the errno of the first failed write */
	struct ZSTD_CCtx_s *zstd;
};

int sink_open(struct sink *sink, const struct sink_options *options, struct error *err);

void sink_flush(struct sink *sink);

/* Writes the buffer if it is large. False after a failure, which sink_commit() describes. */
static inline bool sink_drain(struct sink *sink)
{
	if (sink->buffer.size >= SINK_BATCH)
		sink_flush(sink);
	return !sink->failure;
}

/* Each of these closes the sink, whatever the outcome. */
int sink_commit(struct sink *sink, struct error *err);
void sink_discard(struct sink *sink);
