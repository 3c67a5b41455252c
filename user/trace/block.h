/*
 * The outer layer of a trace file: a block is a header, which says enough to order and skip it,
 * and one zstd frame. This module codes headers and finds them again, also after damage.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BLOCK_HEADER_SIZE 80

enum block_flag {
	BLOCK_CHECKPOINT = 1 << 0,
	BLOCK_FINAL = 1 << 1,
};

struct block {
	uint16_t version, flags;
	uint64_t capture_id;
	int64_t chunk_time;	  /* when the chunk began */
	uint32_t chunk_id;	  /* tells apart chunks that began at the same time */
	uint32_t chunk_number;	  /* from 0 for each writer */
	uint32_t number;	  /* from 0 in each chunk */
	int64_t earliest, latest; /* no finished event starts before or ends after */
	uint32_t packed_size, size;
	uint32_t previous_blocks; /* how many the writer's chunk before this one has */

	uint64_t offset, payload; /* of the header and of the frame; set by block_next() */
};

void block_encode(const struct block *block, uint8_t header[BLOCK_HEADER_SIZE]);

/* Whether a file that begins so is a trace, even if it ends within its first header. */
bool block_has_magic(const uint8_t *bytes, size_t size);

/* Walks the blocks that lie wholly within [next, end) of a file. Set those two; zero the rest. */
struct block_walk {
	uint64_t next, end;
	uint64_t rescan; /* where to search from if no block is at `next` */
	bool skipped;	 /* the last step did not find its block, or the end, where expected */
};

bool block_next(struct block_walk *walk, int fd, struct block *block);

/* pread() until done. Returns how much there was. */
size_t read_at(int fd, void *data, size_t size, uint64_t offset);
