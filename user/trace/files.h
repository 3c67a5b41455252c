/*
 * The files of a reader, and where in them the chunks of each capture lie. It is made from block
 * headers alone and once, so a file that is still growing reads the same on every pass.
 */
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "trace/block.h"
#include "trace/format.h"
#include "trace/reader.h"

#define LIMIT_CAPTURES 65536
#define LIMIT_CHUNKS (1U << 22)

struct chunk {
	uint64_t offset, end;
	int64_t time, earliest, latest;
	uint32_t id, number, file;
	uint32_t blocks, previous_blocks;
	uint16_t flags; /* of all its blocks */
	bool damaged;
};

struct chunk_list {
	VEC(struct chunk) chunks; /* in order of time, without copies */
};

struct trace_files {
	VEC(struct file_status) files;
	VEC(int) fds;	     /* -1 for a file that is opened again when needed */
	struct map captures; /* capture id -> struct chunk_list */
	size_t chunk_count;
};

/* `files` starts zeroed, and is to be closed whatever this returns. */
int trace_files_open(struct trace_files *files, const char *const *paths, size_t count,
		     struct error *err);
void trace_files_close(struct trace_files *files);
