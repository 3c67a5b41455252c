#include "trace/reader.h"

#include "trace/cursor.h"
#include "trace/join.h"

struct pending {
	int64_t end; /* of the cursor's current event, or of the first in its run */
	struct cursor *cursor;
};

/* Merges some of a reader's captures. */
struct trace_stream {
	struct trace_reader *reader;
	struct unpacker unpacker;
	struct stack_pool stacks;
	VEC(struct cursor *) cursors;
	VEC(struct pending) heap; /* the event that ends first is on top */
	int64_t run; /* how far the top may get ahead before the heap is put in order */
	bool started;
};

struct trace_reader {
	struct trace_files files;
	struct catalog catalog;
	struct joins joins;
	struct trace_stream all;
	VEC(struct stack_pool) stacks; /* of the other streams, once they are closed */
};

static void stream_init(struct trace_stream *stream, struct trace_reader *reader)
{
	stream->reader = reader;
	unpacker_init(&stream->unpacker, &reader->files);
}

static void stream_take(struct trace_stream *stream, struct cursor *cursor)
{
	cursor->unpacker = &stream->unpacker;
	cursor->tables.stack_pool = &stream->stacks;
}

static void stream_rewind(struct trace_stream *stream)
{
	vec_for_each(cursor, &stream->cursors)
		cursor_rewind(*cursor);
	stream->heap.count = 0;
	stream->started = false;
}

static void stream_free(struct trace_stream *stream)
{
	vec_free(&stream->cursors);
	vec_free(&stream->heap);
	unpacker_free(&stream->unpacker);
}

static int compare_cursors(const void *left, const void *right)
{
	const struct capture_info *a = &(*(struct cursor *const *)left)->info;
	const struct capture_info *b = &(*(struct cursor *const *)right)->info;

	return a->wall_start != b->wall_start ? COMPARE(a->wall_start, b->wall_start)
					      : strcmp(a->host, b->host);
}

static void align_captures(struct trace_reader *reader)
{
	vec_sort(&reader->all.cursors, compare_cursors);
	for (size_t i = 0; i < reader->all.cursors.count; i++) {
		struct cursor *cursor = reader->all.cursors.items[i];

		cursor->info.index = (uint32_t)i;
		cursor->shift =
			cursor->info.wall_start - reader->all.cursors.items[0]->info.wall_start;
		cursor->status.start += cursor->shift;
		cursor->status.end += cursor->shift;
	}
}

static void preload_kind(struct trace_reader *reader, bool imported)
{
	vec_for_each(cursor, &reader->all.cursors) {
		if (capture_is_imported(&(*cursor)->info) == imported)
			cursor_preload(*cursor, true);
	}
}

static void join_imports(struct trace_reader *reader)
{
	size_t imported = 0;

	vec_for_each(cursor, &reader->all.cursors)
		imported += capture_is_imported(&(*cursor)->info);
	if (!imported || imported == reader->all.cursors.count)
		return;
	vec_for_each(cursor, &reader->all.cursors)
		*vec_add(&reader->joins.captures) = &(*cursor)->status;
	preload_kind(reader, false);
	vec_for_each(thread, &reader->catalog.threads)
		joins_offer(&reader->joins, *thread);
	reader->catalog.joins = &reader->joins;
	preload_kind(reader, true);
	vec_for_each(each, &reader->all.cursors) {
		const struct capture_info *recording = (*each)->status.joined;

		if (!recording)
			continue;
		(*each)->info.host = recording->host;
		(*each)->info.boot_id = recording->boot_id;
		(*each)->info.clock_uncertainty = recording->clock_uncertainty;
	}
}

int trace_reader_open(struct trace_reader **reader, const char *const *paths, size_t count,
		      struct error *err)
{
	struct trace_reader *opened = xcalloc(1, sizeof(*opened));
	int result = trace_files_open(&opened->files, paths, count, err);
	struct chunk_list *list;

	*reader = NULL;
	catalog_init(&opened->catalog);
	stream_init(&opened->all, opened);
	if (result < 0) {
		trace_reader_close(opened);
		return result;
	}
	map_for_each(list, &opened->files.captures) {
		struct cursor *cursor = cursor_new(&opened->all.unpacker, &opened->catalog, list);

		if (cursor) {
			stream_take(&opened->all, cursor);
			*vec_add(&opened->all.cursors) = cursor;
			continue;
		}
		vec_for_each(chunk, &list->chunks)
			opened->files.files.items[chunk->file].lost_capture = true;
	}
	align_captures(opened);
	join_imports(opened);
	*reader = opened;
	return 0;
}

void trace_reader_close(struct trace_reader *reader)
{
	if (!reader)
		return;
	vec_for_each(cursor, &reader->all.cursors)
		cursor_free(*cursor);
	stream_free(&reader->all);
	stack_pool_free(&reader->all.stacks);
	vec_for_each(pool, &reader->stacks)
		stack_pool_free(pool);
	vec_free(&reader->stacks);
	joins_free(&reader->joins);
	catalog_free(&reader->catalog);
	trace_files_close(&reader->files);
	free(reader);
}

void trace_reader_seek(struct trace_reader *reader, int64_t from, int64_t to)
{
	vec_for_each(cursor, &reader->all.cursors) {
		(*cursor)->from = MAX(from, -LIMIT_TIME) - (*cursor)->shift;
		(*cursor)->to = MAX(to, -LIMIT_TIME) - (*cursor)->shift;
	}
}

void trace_reader_allow_runs(struct trace_reader *reader, int64_t length)
{
	reader->all.run = length;
}

void trace_reader_preload(struct trace_reader *reader)
{
	vec_for_each(cursor, &reader->all.cursors)
		cursor_preload(*cursor, false);
}

void trace_reader_rewind(struct trace_reader *reader)
{
	stream_rewind(&reader->all);
}

static bool precedes(const struct pending *a, const struct pending *b)
{
	return a->end != b->end ? a->end < b->end : a->cursor->info.index < b->cursor->info.index;
}

static void sift_down(struct pending *heap, size_t count, size_t at)
{
	struct pending moved = heap[at];

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && precedes(&heap[child + 1], &heap[child]);
		if (!precedes(&heap[child], &moved))
			break;
		heap[at] = heap[child];
	}
	heap[at] = moved;
}

static bool advance_joined(const struct joins *joins, struct cursor *cursor)
{
	struct event *event = &cursor->event;

	while (cursor_next(cursor)) {
		event->capture = event->thread ? event->thread->process->capture : &cursor->info;
		if (joins_keep(joins, event, &cursor->info))
			return true;
	}
	return false;
}

static inline bool advance(const struct trace_stream *stream, struct cursor *cursor)
{
	const struct joins *joins = stream->reader->catalog.joins;

	return joins ? advance_joined(joins, cursor) : cursor_next(cursor);
}

static void start(struct trace_stream *stream)
{
	stream->started = true;
	vec_for_each(cursor, &stream->cursors) {
		if (advance(stream, *cursor))
			*vec_add(&stream->heap) =
				(struct pending){ event_end(&(*cursor)->event), *cursor };
	}
	for (size_t i = stream->heap.count / 2; i--;)
		sift_down(stream->heap.items, stream->heap.count, i);
}

const struct event *trace_stream_next(struct trace_stream *stream)
{
	struct pending *top = stream->heap.items;

	if (!stream->started) {
		start(stream);
	} else if (stream->heap.count) {
		if (!advance(stream, top->cursor))
			*top = top[--stream->heap.count];
		else if (stream->run && event_end(&top->cursor->event) < top->end + stream->run)
			return &top->cursor->event;
		else
			top->end = event_end(&top->cursor->event);
		if (stream->heap.count > 1)
			sift_down(top, stream->heap.count, 0);
	}
	return stream->heap.count ? &stream->heap.items->cursor->event : NULL;
}

const struct event *trace_reader_next(struct trace_reader *reader)
{
	return trace_stream_next(&reader->all);
}

struct trace_stream *trace_stream_open(struct trace_reader *reader)
{
	struct trace_stream *stream = xcalloc(1, sizeof(*stream));

	stream_init(stream, reader);
	return stream;
}

void trace_stream_choose(struct trace_stream *stream, const uint32_t *captures, size_t count)
{
	struct trace_stream *all = &stream->reader->all;

	stream_rewind(stream);
	vec_for_each(cursor, &stream->cursors)
		stream_take(all, *cursor);
	stream->cursors.count = 0;
	unpacker_forget(&stream->unpacker);
	stream->unpacker.keeps = true;
	for (size_t i = 0; i < count; i++) {
		struct cursor *cursor = all->cursors.items[captures[i]];

		cursor_rewind(cursor);
		stream_take(stream, cursor);
		*vec_add(&stream->cursors) = cursor;
		cursor_preload(cursor, true);
	}
	stream->unpacker.keeps = false;
}

void trace_stream_close(struct trace_stream *stream)
{
	struct trace_reader *reader = stream->reader;

	trace_stream_choose(stream, NULL, 0);
	pthread_mutex_lock(&reader->catalog.lock);
	*vec_add(&reader->stacks) = stream->stacks;
	pthread_mutex_unlock(&reader->catalog.lock);
	stream_free(stream);
	free(stream);
}

double trace_reader_progress(const struct trace_reader *reader)
{
	uint64_t done = 0, total = 0;

	vec_for_each(cursor, &reader->all.cursors) {
		done += (*cursor)->bytes_read;
		total += (*cursor)->status.file_bytes;
	}
	return done < total && (!reader->all.started || reader->all.heap.count)
		       ? (double)done / (double)total
		       : 1;
}

bool trace_reader_exhausted(const struct trace_reader *reader)
{
	vec_for_each(cursor, &reader->all.cursors) {
		if ((*cursor)->exhausted)
			return true;
	}
	return false;
}

size_t trace_reader_file_count(const struct trace_reader *reader)
{
	return reader->files.files.count;
}

const struct file_status *trace_reader_file(const struct trace_reader *reader, size_t index)
{
	return &reader->files.files.items[index];
}

size_t trace_reader_capture_count(const struct trace_reader *reader)
{
	return reader->all.cursors.count;
}

const struct capture_status *trace_reader_capture(const struct trace_reader *reader, size_t index)
{
	return &reader->all.cursors.items[index]->status;
}

size_t trace_reader_process_count(const struct trace_reader *reader)
{
	return reader->catalog.processes.count;
}

const struct process *trace_reader_process(const struct trace_reader *reader, size_t index)
{
	return reader->catalog.processes.items[index];
}

size_t trace_reader_thread_count(const struct trace_reader *reader)
{
	return reader->catalog.threads.count;
}

const struct thread *trace_reader_thread(const struct trace_reader *reader, size_t index)
{
	return reader->catalog.threads.items[index];
}
