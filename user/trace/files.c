#include "trace/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/text.h"
#include "trace/foreign.h"

/* Files stay open so that they may be rotated away meanwhile, but descriptors are limited. */
#define FILES_KEPT_OPEN 200

typedef VEC(char *) path_list;

static bool continues(const struct chunk *chunk, const struct block *block, uint32_t last_number)
{
	return chunk->id == block->chunk_id && chunk->time == block->chunk_time &&
	       chunk->number == block->chunk_number && block->number > last_number;
}

static struct chunk *add_chunk(struct trace_files *files, const struct block *block)
{
	struct chunk_list *list =
		map_obtain_id(&files->captures, block->capture_id, sizeof(*list), NULL);
	struct chunk *chunk = vec_add(&list->chunks);

	files->chunk_count++;
	*chunk = (struct chunk){
		.offset = block->offset,
		.time = block->chunk_time,
		.earliest = block->earliest,
		.latest = block->latest,
		.id = block->chunk_id,
		.number = block->chunk_number,
		.previous_blocks = block->previous_blocks,
		.file = (uint32_t)files->files.count - 1,
	};
	return chunk;
}

static int check_block(const struct trace_files *files, const struct block *block, const char *path,
		       struct error *err)
{
	if (block->version > FORMAT_VERSION)
		return error_set(err, ENOTSUP,
				 "%s is in trace format %u, and this Sidelight reads up to %u.\n"
				 "Read it with the release that recorded it, or a later one.",
				 path, block->version, FORMAT_VERSION);
	if (files->chunk_count > LIMIT_CHUNKS || map_count(&files->captures) > LIMIT_CAPTURES)
		return error_set(err, E2BIG,
				 "%s brings the input over %u captures or %u chunks.\n"
				 "Read fewer files at once.",
				 path, LIMIT_CAPTURES, LIMIT_CHUNKS);
	return 0;
}

static int index_file(struct trace_files *files, struct file_status *file, int fd,
		      struct error *err)
{
	struct block_walk walk = { .end = file->bytes };
	struct block block, last = { 0 };
	struct chunk *chunk = NULL;

	while (block_next(&walk, fd, &block)) {
		int result = check_block(files, &block, file->path, err);

		if (result < 0)
			return result;
		if (chunk && block.capture_id == last.capture_id &&
		    continues(chunk, &block, last.number)) {
			chunk->damaged |= block.number != last.number + 1;
		} else {
			chunk = add_chunk(files, &block);
			chunk->damaged = block.number != 0;
		}
		chunk->damaged |= walk.skipped;
		chunk->end = walk.next;
		chunk->blocks = block.number + 1;
		chunk->earliest = MIN(chunk->earliest, block.earliest);
		chunk->latest = MAX(chunk->latest, block.latest);
		chunk->flags |= block.flags;
		last = block;
	}
	file->cut = walk.skipped || !chunk;
	return 0;
}

/* Whether the file lacks only its first header, so that it begins with that block's zstd frame. */
static bool begins_with_payload(int fd, uint64_t first_block_at)
{
	uint8_t *bytes = xcalloc(first_block_at, 1);
	size_t have = read_at(fd, bytes, first_block_at, 0);
	bool is_payload = ZSTD_findFrameCompressedSize(bytes, have) == first_block_at;

	free(bytes);
	return is_payload;
}

static bool looks_like_trace(int fd, uint64_t size, const uint8_t *start, size_t start_size)
{
	/* If the beginning is damaged, a whole block follows within the size of two. */
	struct block_walk walk = { .end = MIN(size, 2 * LIMIT_BLOCK_BYTES) };
	struct block block;

	if (block_has_magic(start, start_size))
		return true;
	/* A compressor stores what it cannot shrink as it is, so blocks show through it too. */
	return block_next(&walk, fd, &block) &&
	       (!is_compressed(start, start_size) || begins_with_payload(fd, block.offset));
}

static bool is_companion(const char *path)
{
	uint8_t start[64];
	size_t have;
	int fd;

	if (!has_companion_name(path))
		return false;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return true;
	have = read_at(fd, start, sizeof(start), 0);
	close(fd);
	return !block_has_magic(start, have);
}

/* A command may have two readers, and needs descriptors of its own. */
static size_t most_kept_open(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? MIN(limit.rlim_cur / 4, FILES_KEPT_OPEN) : 0;
}

static int add_file(struct trace_files *files, const char *path, struct error *err)
{
	/* Without O_NONBLOCK, a named pipe would hang here instead of being refused. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), result;
	struct file_status *file;
	struct stat status;
	uint8_t start[64];
	size_t have;

	if (fd < 0)
		return explain_unopened(path, errno, err);
	*vec_add(&files->fds) = fd;
	file = vec_add(&files->files);
	file->path = xstrdup(path);
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		return error_set(err, ESPIPE,
				 "%s is not a regular file, and reading a trace needs to seek.\n"
				 "Save it to a file first.",
				 path);
	file->bytes = (uint64_t)status.st_size;
	have = read_at(fd, start, sizeof(start), 0);
	if (have && !looks_like_trace(fd, file->bytes, start, have))
		return explain_foreign(path, start, have, err);
	result = index_file(files, file, fd, err);
	if (files->fds.count > most_kept_open()) {
		close(fd);
		files->fds.items[files->fds.count - 1] = -1;
	}
	return result;
}

static int is_trace_name(const struct dirent *entry)
{
	char *name = unpacked_name(entry->d_name);
	bool is_trace = text_ends_with(name, TRACE_SUFFIX);

	free(name);
	return is_trace;
}

static bool has_unpacked_copy(const char *path)
{
	char *name = unpacked_name(path);
	bool exists = access(name, F_OK) == 0;

	free(name);
	return exists;
}

/* Traces that were compressed again may be archives, so they do not keep others from being read. */
static int report_compressed(const path_list *paths, bool found_others, struct error *err)
{
	struct error problem;
	int result = explain_compressed_name(paths->items[0], &problem);

	if (paths->count > 1)
		error_advise(&problem, "That directory has %zu compressed traces in all.",
			     paths->count);
	if (!found_others)
		return error_set(err, -result, "%s", problem.text);
	log_warning("%s\nOnly the other traces of that directory were read.", problem.text);
	return 0;
}

static int add_directory(struct trace_files *files, const char *path, struct error *err)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_trace_name, alphasort), result = 0;
	size_t before = files->files.count;
	path_list compressed = { 0 };

	if (count < 0)
		return explain_unopened(path, errno, err);
	for (int i = 0; i < count; i++) {
		char *name = xasprintf("%s%s%s", path, text_ends_with(path, "/") ? "" : "/",
				       entries[i]->d_name);

		if (result == 0 && !is_companion(name)) {
			if (text_ends_with(name, TRACE_SUFFIX))
				result = add_file(files, name, err);
			else if (!has_unpacked_copy(name))
				*vec_add(&compressed) = xstrdup(name);
		}
		free(name);
		free(entries[i]);
	}
	free(entries);
	if (result == 0 && compressed.count)
		result = report_compressed(&compressed, files->files.count > before, err);
	else if (result == 0 && files->files.count == before)
		result = error_set(
			err, ENOENT,
			"the directory %s holds no *.sltrace file.\n"
			"Name the traces themselves if they are called otherwise.\n"
			"For files of torch.profiler or nsys, run 'sidelight import' first.",
			path);
	vec_for_each(name, &compressed)
		free(*name);
	vec_free(&compressed);
	return result;
}

static int add_path(struct trace_files *files, const char *path, struct error *err)
{
	struct stat status;

	if (stat(path, &status) < 0)
		return explain_unopened(path, errno, err);
	if (S_ISDIR(status.st_mode))
		return add_directory(files, path, err);
	/* A list from find(1) has them too. */
	return is_companion(path) ? 0 : add_file(files, path, err);
}

static int compare_chunks(const void *left, const void *right)
{
	const struct chunk *a = left, *b = right;

	if (a->time != b->time)
		return COMPARE(a->time, b->time);
	if (a->number != b->number)
		return COMPARE(a->number, b->number);
	if (a->latest != b->latest)
		return COMPARE(a->latest, b->latest);
	return a->file != b->file ? COMPARE(a->file, b->file) : COMPARE(a->offset, b->offset);
}

static bool is_better_copy(const struct chunk *a, const struct chunk *b)
{
	return a->end - a->offset != b->end - b->offset ? a->end - a->offset > b->end - b->offset
							: b->damaged;
}

/* The same chunk may come twice, as when a trace and an earlier copy of it share a directory. */
static void drop_copies(struct chunk_list *list)
{
	struct map seen = { 0 };
	size_t kept = 0;

	vec_for_each(chunk, &list->chunks) {
		const uint64_t key[] = { (uint64_t)chunk->time, chunk->number, chunk->id };
		bool added;
		size_t *place = map_obtain(&seen, key, sizeof(key), sizeof(*place), &added);

		if (added)
			*place = kept++;
		if (added || is_better_copy(chunk, &list->chunks.items[*place]))
			list->chunks.items[*place] = *chunk;
	}
	list->chunks.count = kept;
	map_clear(&seen);
}

int trace_files_open(struct trace_files *files, const char *const *paths, size_t count,
		     struct error *err)
{
	struct chunk_list *list;
	uint64_t bytes = 0;

	for (size_t i = 0; i < count; i++) {
		int result = add_path(files, paths[i], err);

		if (result < 0)
			return result;
	}
	if (count && !files->files.count)
		return explain_companion(paths[0], err);
	vec_for_each(file, &files->files)
		bytes += file->bytes;
	if (files->files.count && !bytes)
		return explain_foreign(files->files.items[0].path, NULL, 0, err);
	map_for_each(list, &files->captures) {
		drop_copies(list);
		vec_sort(&list->chunks, compare_chunks);
	}
	return 0;
}

void trace_files_close(struct trace_files *files)
{
	struct chunk_list *list;

	vec_for_each(file, &files->files)
		free((char *)file->path);
	vec_for_each(fd, &files->fds) {
		if (*fd >= 0)
			close(*fd);
	}
	map_for_each(list, &files->captures)
		vec_free(&list->chunks);
	map_clear(&files->captures);
	vec_free(&files->files);
	vec_free(&files->fds);
}
