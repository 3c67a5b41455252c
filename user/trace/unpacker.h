/* What one thread needs to get at the contents of a reader's blocks. */
#pragma once

#include <zstd.h>

#include "trace/files.h"

struct unpacker {
	const struct trace_files *files;
	int spare_fd;
	uint32_t spare_file;
	struct buffer packed;
	ZSTD_DCtx *zstd;

	bool keeps; /* may be set: blocks that are to be read again stay unpacked, as far as they
		       fit */
	struct map kept_places; /* a file and an offset -> where in `kept`, a size_t */
	struct buffer kept;
};

void unpacker_init(struct unpacker *unpacker, const struct trace_files *files);
void unpacker_free(struct unpacker *unpacker);

/* Valid until the next call; -1, on which every read fails, if the file has gone. */
int unpacker_fd(struct unpacker *unpacker, uint32_t file);

/* Replaces `content` with the block's. False if it is damaged or over the limit. */
bool unpacker_read(struct unpacker *unpacker, uint32_t file, const struct block *block,
		   struct buffer *content);

/* Drops the blocks that it has kept. */
void unpacker_forget(struct unpacker *unpacker);
