#include "trace/cursor.h"

#include "base/clock.h"

/* A writer's first event ends within a flush or two of the last block of the writer before it. */
#define WRITERS_APART NS_PER_S

static struct slice content_of(const struct cursor *cursor)
{
	return (struct slice){ cursor->content.data, cursor->content.data + cursor->content.size };
}

static bool read_capture(struct cursor *cursor, const struct chunk *chunk)
{
	struct block_walk walk = { chunk->offset, chunk->end };
	struct block block;

	if (!block_next(&walk, unpacker_fd(cursor->unpacker, chunk->file), &block) ||
	    !unpacker_read(cursor->unpacker, chunk->file, &block, &cursor->content))
		return false;
	cursor->status.format_version = block.version;
	for (struct slice in = content_of(cursor); slice_size(&in);) {
		uint64_t tag = take_varint(&in);
		struct slice section = take_bytes(&in);

		if (tag == SECTION_CAPTURE && !catalog_is_full(cursor->tables.catalog)) {
			catalog_capture(cursor->tables.catalog, &section, &cursor->info);
			return !section.bad;
		}
	}
	return false;
}

static void mark_damaged(struct cursor *cursor)
{
	cursor->status.damaged_chunks += !cursor->chunk->damaged;
	cursor->status.complete = false;
	cursor->chunk->damaged = cursor->in_hole = true;
	cursor->exhausted |= catalog_is_full(cursor->tables.catalog);
}

static void survey(struct cursor *cursor)
{
	struct capture_status *status = &cursor->status;
	struct chunk *chunks = cursor->list->chunks.items;
	size_t count = cursor->list->chunks.count, last_checkpoint = 0;
	uint32_t expected = 0;

	status->info = &cursor->info;
	status->path = cursor->unpacker->files->files.items[chunks[0].file].path;
	status->start = status->end = chunks[0].time;
	for (size_t i = 0; i < count; i++) {
		if (i + 1 < count && chunks[i + 1].number == chunks[i].number + 1)
			chunks[i].damaged |= chunks[i].blocks < chunks[i + 1].previous_blocks;
		status->end = MAX(status->end, chunks[i].latest);
		status->file_bytes += chunks[i].end - chunks[i].offset;
		status->damaged_chunks += chunks[i].damaged;
		if (chunks[i].number > expected)
			status->missing_chunks += chunks[i].number - expected;
		expected = chunks[i].number + 1;
		if (chunks[i].flags & BLOCK_CHECKPOINT) {
			/* One chunk to spare, in case the last proves damaged. */
			cursor->tail = last_checkpoint;
			last_checkpoint = i;
		}
	}
	status->finished = chunks[count - 1].flags & BLOCK_FINAL;
	status->complete = status->finished && !status->damaged_chunks && !status->missing_chunks;
}

struct cursor *cursor_new(struct unpacker *unpacker, struct catalog *catalog,
			  struct chunk_list *list)
{
	struct cursor *cursor = xcalloc(1, sizeof(*cursor));

	cursor->unpacker = unpacker;
	cursor->list = list;
	cursor->tables = (struct read_tables){ catalog, &cursor->info };
	vec_for_each(chunk, &list->chunks) {
		if (read_capture(cursor, chunk)) {
			survey(cursor);
			cursor_rewind(cursor);
			return cursor;
		}
		chunk->damaged = true;
	}
	cursor_free(cursor);
	return NULL;
}

static void account_block(struct cursor *cursor)
{
	size_t memory = cursor->content.capacity + read_columns_memory(&cursor->columns);

	cursor->tables.catalog->memory += (uint64_t)memory - cursor->block_memory;
	cursor->block_memory = memory;
}

static void release_chunk(struct cursor *cursor)
{
	read_tables_reset(&cursor->tables);
	read_columns_free(&cursor->columns);
	buffer_free(&cursor->content);
	account_block(cursor);
	cursor->pending_checkpoint = (struct slice){ 0 };
	cursor->chunk = NULL;
}

void cursor_rewind(struct cursor *cursor)
{
	release_chunk(cursor);
	checkpoint_free(&cursor->checkpoint, cursor->tables.catalog);
	cursor->from = INT64_MIN;
	cursor->to = INT64_MAX;
	cursor->next_chunk = 0;
	cursor->bytes_read = 0;
	cursor->ended = cursor->in_hole = false;
	cursor->previous = (struct block){ 0 };
	cursor->whole_until = cursor->list->chunks.items[0].time;
	cursor->event.capture = &cursor->info;
}

void cursor_free(struct cursor *cursor)
{
	cursor_rewind(cursor);
	vec_free(&cursor->status.holes);
	free(cursor);
}

static bool in_tail(const struct cursor *cursor)
{
	return cursor->next_chunk > cursor->tail;
}

/* What is open at the end may have begun at any time, so the tail is read whatever the seek. */
static bool is_wanted(const struct cursor *cursor, int64_t earliest, int64_t latest)
{
	return in_tail(cursor) || (earliest <= cursor->to && latest >= cursor->from);
}

static bool next_chunk(struct cursor *cursor)
{
	release_chunk(cursor);
	while (cursor->next_chunk < cursor->list->chunks.count) {
		struct chunk *chunk = &cursor->list->chunks.items[cursor->next_chunk++];

		if (is_wanted(cursor, chunk->earliest, chunk->latest)) {
			cursor->chunk = chunk;
			cursor->walk = (struct block_walk){ chunk->offset, chunk->end };
			return true;
		}
		cursor->bytes_read += chunk->end - chunk->offset;
		cursor->previous = (struct block){ 0 };
		cursor->whole_until = chunk->latest;
	}
	return false;
}

static bool load_block(struct cursor *cursor, const struct block *block)
{
	struct slice in, events = { 0 }, checkpoint = { 0 };

	read_columns_clear(&cursor->columns);
	if (catalog_is_full(cursor->tables.catalog) ||
	    !unpacker_read(cursor->unpacker, cursor->chunk->file, block, &cursor->content))
		return false;
	for (in = content_of(cursor); slice_size(&in);) {
		uint64_t tag = take_varint(&in);
		struct slice section = take_bytes(&in);

		if (in.bad ||
		    (tag == SECTION_DEFINITIONS && !read_tables_add(&cursor->tables, section)))
			return false;
		if (tag == SECTION_EVENTS && !cursor->tables.only_identities &&
		    is_wanted(cursor, block->earliest, block->latest))
			events = section;
		if (tag == SECTION_CHECKPOINT && in_tail(cursor))
			checkpoint = section;
	}
	cursor->pending_checkpoint = checkpoint;
	return !events.at || read_columns_start(&cursor->columns, &cursor->tables, events);
}

/* Each writer of a capture numbers its chunks from 0, so between two only the time can tell. */
static bool follows(const struct block *block, const struct block *previous)
{
	if (!previous->version)
		return block->number == 0;
	if (block->number)
		return block->chunk_id == previous->chunk_id &&
		       block->number == previous->number + 1;
	if (block->chunk_number)
		return block->chunk_number == previous->chunk_number + 1 &&
		       block->previous_blocks == previous->number + 1;
	return block->chunk_time - previous->latest <= WRITERS_APART;
}

static void note_hole(struct cursor *cursor)
{
	if (cursor->in_hole)
		spans_add(&cursor->status.holes, cursor->whole_until + cursor->shift,
			  MAX(cursor->block_end, cursor->whole_until) + cursor->shift);
	cursor->in_hole = false;
	cursor->whole_until = cursor->block_end;
}

static void end_block(struct cursor *cursor)
{
	bool whole = !cursor->columns.bad;

	if (cursor->pending_checkpoint.at)
		whole &= checkpoint_load(&cursor->checkpoint, &cursor->tables,
					 cursor->pending_checkpoint, cursor->block_end);
	cursor->pending_checkpoint = (struct slice){ 0 };
	if (!whole || cursor->tables.missed)
		mark_damaged(cursor);
	note_hole(cursor);
}

static bool next_block(struct cursor *cursor)
{
	struct block block;

	if (cursor->chunk)
		end_block(cursor);
	while (cursor->chunk || next_chunk(cursor)) {
		bool found = block_next(&cursor->walk,
					unpacker_fd(cursor->unpacker, cursor->chunk->file), &block);

		if ((found && !load_block(cursor, &block)) || cursor->walk.skipped)
			mark_damaged(cursor);
		if (found) {
			cursor->in_hole |= !follows(&block, &cursor->previous);
			cursor->previous = block;
			cursor->block_end = block.latest;
			cursor->bytes_read += cursor->walk.next - block.offset;
			account_block(cursor);
			return true;
		}
		release_chunk(cursor);
	}
	spans_tidy(&cursor->status.holes);
	return false;
}

void cursor_preload(struct cursor *cursor, bool only_identities)
{
	int64_t from = cursor->from, to = cursor->to;

	cursor->tables.only_identities = only_identities;
	while (next_block(cursor))
		cursor->pending_checkpoint = (struct slice){ 0 };
	cursor->tables.only_identities = false;
	cursor_rewind(cursor);
	cursor->from = from;
	cursor->to = to;
}

static bool next_open(struct cursor *cursor)
{
	const struct event *open = checkpoint_next(&cursor->checkpoint);

	cursor->ended = true;
	if (!open)
		return false;
	cursor->event = *open;
	cursor->event.ts += cursor->shift;
	return true;
}

bool cursor_next(struct cursor *cursor)
{
	struct checkpoint *checkpoint = &cursor->checkpoint;

	while (!read_columns_next(&cursor->columns, &cursor->tables, &cursor->event)) {
		if (cursor->ended || !next_block(cursor)) {
			cursor->status.omitted_open = checkpoint->omitted;
			return next_open(cursor);
		}
	}
	if (checkpoint->held.count && cursor->event.ts <= checkpoint->latest_start)
		checkpoint_finish(checkpoint, &cursor->event);
	cursor->event.ts += cursor->shift;
	return true;
}
