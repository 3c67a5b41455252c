/* Reads the events of one capture in order, through whichever files its chunks lie in. */
#pragma once

#include "trace/checkpoint.h"
#include "trace/read_columns.h"
#include "trace/unpacker.h"

struct cursor {
	struct event event; /* the current one */
	struct capture_info info;
	struct capture_status status;
	int64_t shift;	  /* from the capture's time to the merged time line */
	int64_t from, to; /* in the capture's time */
	uint64_t bytes_read;
	bool exhausted;

	struct unpacker *unpacker; /* of the stream that reads it, like its tables' stacks */
	struct chunk_list *list;
	size_t next_chunk;
	size_t tail; /* the first chunk whose checkpoints may turn out to be the last */
	struct chunk *chunk;
	struct block_walk walk;
	struct buffer content;
	size_t block_memory;
	struct slice pending_checkpoint; /* it follows the events of its block */
	int64_t block_end;
	struct block previous; /* the block before this one; all zeros if none was read */
	int64_t whole_until;   /* the end of the block before this one */
	bool in_hole;	       /* something is missing since then */
	struct read_tables tables;
	struct read_columns columns;
	struct checkpoint checkpoint;
	bool ended;
};

/* NULL if no chunk says what the capture is. */
struct cursor *cursor_new(struct unpacker *unpacker, struct catalog *catalog,
			  struct chunk_list *list);
void cursor_free(struct cursor *cursor);

/* Goes back to the start, and releases what reading held. */
void cursor_rewind(struct cursor *cursor);

/* From the start: applies the definitions, or those of processes and threads, and goes back. */
void cursor_preload(struct cursor *cursor, bool only_identities);

/* Moves to the next event. False at the end. */
bool cursor_next(struct cursor *cursor);
