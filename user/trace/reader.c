#include "trace/reader.h"

#include "trace/cursor.h"

struct pending {
	int64_t end; /* of the cursor's current event, or of the first in its run */
	struct cursor *cursor;
};

struct trace_reader {
	struct trace_files files;
	struct catalog catalog;
	VEC(struct cursor *) cursors;
	VEC(struct pending) heap; /* the event that ends first is on top */
	int64_t run; /* how far the top may get ahead before the heap is put in order */
	bool started;
};

static int compare_cursors(const void *left, const void *right)
{
	const struct capture_info *a = &(*(struct cursor *const *)left)->info;
	const struct capture_info *b = &(*(struct cursor *const *)right)->info;

	return a->wall_start != b->wall_start ? COMPARE(a->wall_start, b->wall_start)
					      : strcmp(a->host, b->host);
}

static void align_captures(struct trace_reader *reader)
{
	vec_sort(&reader->cursors, compare_cursors);
	for (size_t i = 0; i < reader->cursors.count; i++) {
		struct cursor *cursor = reader->cursors.items[i];

		cursor->info.index = (uint32_t)i;
		cursor->shift = cursor->info.wall_start - reader->cursors.items[0]->info.wall_start;
		cursor->status.start += cursor->shift;
		cursor->status.end += cursor->shift;
	}
}

int trace_reader_open(struct trace_reader **reader, const char *const *paths, size_t count,
		      struct error *err)
{
	struct trace_reader *opened = xcalloc(1, sizeof(*opened));
	int result = trace_files_open(&opened->files, paths, count, err);
	struct chunk_list *list;

	*reader = NULL;
	if (result < 0) {
		trace_reader_close(opened);
		return result;
	}
	map_for_each(list, &opened->files.captures) {
		struct cursor *cursor = cursor_new(&opened->files, &opened->catalog, list);

		if (cursor) {
			*vec_add(&opened->cursors) = cursor;
			continue;
		}
		vec_for_each(chunk, &list->chunks)
			opened->files.files.items[chunk->file].lost_capture = true;
	}
	align_captures(opened);
	*reader = opened;
	return 0;
}

void trace_reader_close(struct trace_reader *reader)
{
	if (!reader)
		return;
	vec_for_each(cursor, &reader->cursors)
		cursor_free(*cursor);
	vec_free(&reader->cursors);
	vec_free(&reader->heap);
	catalog_free(&reader->catalog);
	trace_files_close(&reader->files);
	free(reader);
}

void trace_reader_seek(struct trace_reader *reader, int64_t from, int64_t to)
{
	vec_for_each(cursor, &reader->cursors) {
		(*cursor)->from = MAX(from, -LIMIT_TIME) - (*cursor)->shift;
		(*cursor)->to = MAX(to, -LIMIT_TIME) - (*cursor)->shift;
	}
}

void trace_reader_allow_runs(struct trace_reader *reader, int64_t length)
{
	reader->run = length;
}

void trace_reader_preload(struct trace_reader *reader)
{
	vec_for_each(cursor, &reader->cursors)
		cursor_preload(*cursor);
}

void trace_reader_rewind(struct trace_reader *reader)
{
	vec_for_each(cursor, &reader->cursors)
		cursor_rewind(*cursor);
	reader->heap.count = 0;
	reader->started = false;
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

static void start(struct trace_reader *reader)
{
	reader->started = true;
	vec_for_each(cursor, &reader->cursors) {
		if (cursor_next(*cursor))
			*vec_add(&reader->heap) =
				(struct pending){ event_end(&(*cursor)->event), *cursor };
	}
	for (size_t i = reader->heap.count / 2; i--;)
		sift_down(reader->heap.items, reader->heap.count, i);
}

const struct event *trace_reader_next(struct trace_reader *reader)
{
	struct pending *top = reader->heap.items;

	if (!reader->started) {
		start(reader);
	} else if (reader->heap.count) {
		if (!cursor_next(top->cursor))
			*top = top[--reader->heap.count];
		else if (reader->run && event_end(&top->cursor->event) < top->end + reader->run)
			return &top->cursor->event;
		else
			top->end = event_end(&top->cursor->event);
		if (reader->heap.count > 1)
			sift_down(top, reader->heap.count, 0);
	}
	return reader->heap.count ? &reader->heap.items->cursor->event : NULL;
}

double trace_reader_progress(const struct trace_reader *reader)
{
	uint64_t done = 0, total = 0;

	vec_for_each(cursor, &reader->cursors) {
		done += (*cursor)->bytes_read;
		total += (*cursor)->status.file_bytes;
	}
	return done < total && (!reader->started || reader->heap.count)
		       ? (double)done / (double)total
		       : 1;
}

bool trace_reader_exhausted(const struct trace_reader *reader)
{
	vec_for_each(cursor, &reader->cursors) {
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
	return reader->cursors.count;
}

const struct capture_status *trace_reader_capture(const struct trace_reader *reader, size_t index)
{
	return &reader->cursors.items[index]->status;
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
