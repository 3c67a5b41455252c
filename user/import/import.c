#include "import/import.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "import/formats.h"
#include "import/structure.h"
#include "trace/block.h"
#include "trace/foreign.h"

#define SQLITE_MAGIC "SQLite format 3"
#define DEEPEST_DIRECTORY 8
#define PIECE (256 << 10)
#define WHAT_IS_READ                                                                               \
	"It reads the JSON of torch.profiler and the SQLite exports of nsys, plain or in gzip."

static bool has_profilers_name(const char *path)
{
	static const char *const suffixes[] = { ".json", ".json.gz", ".sqlite", ".sqlite.gz" };

	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		if (text_ends_with(path, suffixes[i]))
			return !has_companion_name(path);
	}
	return false;
}

static int is_shown(const struct dirent *entry)
{
	return *entry->d_name != '.';
}

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded. */
static int list_directory(const char *path, int depth, import_paths *paths, struct error *err)
{
	struct dirent **entries;
	int count = scandir(path, &entries, is_shown, alphasort), rc = 0;

	if (count < 0)
		return error_set_errno(err, errno, "cannot open %s", path);
	for (int i = 0; i < count; i++) {
		char *name = xasprintf("%s%s%s", path, text_ends_with(path, "/") ? "" : "/",
				       entries[i]->d_name);
		struct stat status;

		if (lstat(name, &status) == 0 && S_ISDIR(status.st_mode))
			rc = rc == 0 && depth < DEEPEST_DIRECTORY
				     ? list_directory(name, depth + 1, paths, err)
				     : rc;
		else if (has_profilers_name(name))
			*vec_add(paths) = xstrdup(name);
		free(name);
		free(entries[i]);
	}
	free(entries);
	return rc;
}

int import_list(const char *path, import_paths *paths, struct error *err)
{
	size_t before = paths->count;
	struct stat status;
	int rc;

	if (stat(path, &status) < 0)
		return error_set_errno(err, errno, "cannot open %s", path);
	if (!S_ISDIR(status.st_mode)) {
		*vec_add(paths) = xstrdup(path);
		return 0;
	}
	rc = list_directory(path, 0, paths, err);
	if (rc == 0 && paths->count == before)
		return error_set(
			err, ENOENT,
			"the directory %s holds no *.json, *.json.gz, *.sqlite or *.sqlite.gz file.\n"
			"Name the files themselves if they are called otherwise. A *.nsys-rep needs 'nsys export --type sqlite' first.",
			path);
	return rc;
}

static int unpack(struct timeline *timeline, gzFile file, FILE *copy)
{
	uint8_t *piece = xcalloc(PIECE, 1);
	uint64_t total = 0;
	int size, code;

	while ((size = gzread(file, piece, PIECE)) > 0 &&
	       (total += (uint64_t)size) <= MOST_FILE_BYTES &&
	       fwrite(piece, (size_t)size, 1, copy) == 1)
		;
	free(piece);
	gzerror(file, &code);
	if (code != Z_OK)
		timeline_note_damage(timeline, "its compressed data is cut off or damaged");
	if (total > MOST_FILE_BYTES)
		timeline->too_big = "32 GiB";
	return ferror(copy) || fflush(copy) != 0 ? -errno : 0;
}

/* SQLite needs a file in which it can seek. */
static int read_packed_database(struct timeline *timeline, gzFile file, const char *path,
				struct error *err)
{
	const char *directory = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
	char *name = xasprintf("%s/sidelight-XXXXXX", directory);
	int fd = mkstemp(name);
	FILE *copy = fd < 0 ? NULL : fdopen(fd, "w");
	int rc = copy ? unpack(timeline, file, copy) : -errno;

	if (rc < 0) {
		error_set_errno(err, -rc, "cannot unpack %s in %s", path, directory);
		error_advise(err, "Set TMPDIR to a directory with room, or unpack it first.");
	} else if (!timeline->too_big) {
		rc = nsys_read(timeline, name, path, err);
	}
	if (copy)
		fclose(copy);
	if (fd >= 0)
		unlink(name);
	free(name);
	return rc;
}

static int refuse(const char *path, const uint8_t *start, size_t size, struct error *err)
{
	if (!size)
		return error_set(
			err, ENODATA,
			"%s is empty.\nThe profiler was stopped before it wrote anything, or the disk was full.",
			path);
	if (block_has_magic(start, size))
		return error_set(
			err, EINVAL,
			"%s is a Sidelight trace already.\nGive it to a reader, beside the imported one: 'sidelight report A B'.",
			path);
	if (explain_unimportable(path, start, size, err) < 0)
		return -EINVAL;
	return error_set(err, EINVAL, "%s is no file that 'sidelight import' knows.\n" WHAT_IS_READ,
			 path);
}

static int read_by_content(struct timeline *timeline, gzFile file, const char *path,
			   struct error *err)
{
	char start[64] = "";
	int size = gzread(file, start, sizeof(start) - 1);

	if (size < 0 || gzrewind(file) < 0)
		return error_set(err, ENODATA, "cannot read %s: its compressed data is damaged.",
				 path);
	if (strcmp(start, SQLITE_MAGIC) == 0)
		return gzdirect(file) ? nsys_read(timeline, path, path, err)
				      : read_packed_database(timeline, file, path, err);
	if (start[strspn(start, " \t\r\n")] == '{')
		return kineto_read(timeline, file, path, err);
	return refuse(path, (const uint8_t *)start, (size_t)size, err);
}

static int read_file(struct timeline *timeline, const char *path, struct error *err)
{
	/* Without O_NONBLOCK, a named pipe would hang here instead of being refused. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), rc = 0;
	struct stat status;
	gzFile file;

	if (fd < 0)
		return error_set_errno(err, errno, "cannot open %s", path);
	if (!(file = gzdopen(fd, "r")))
		out_of_memory();
	gzbuffer(file, PIECE / 2);
	if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
		rc = error_set(err, ESPIPE, "%s is not a regular file.\nSave it to a file first.",
			       path);
	else if ((uint64_t)status.st_size > MOST_FILE_BYTES)
		timeline->too_big = "32 GiB";
	else
		rc = read_by_content(timeline, file, path, err);
	gzclose(file);
	return rc;
}

static void arrange(struct timeline *timeline)
{
	timeline_sort(timeline);
	find_steps(timeline);
	find_collectives(timeline);
	timeline_join_launches(timeline);
	join_collectives(timeline);
}

static int check(const struct timeline *timeline, const char *path, struct error *err)
{
	if (timeline->too_big)
		return error_set(
			err, E2BIG,
			"%s passes the limit of %s.\nProfile less at a time, into several files.",
			path, timeline->too_big);
	if (timeline->spans.count)
		return 0;
	if (timeline->damage)
		return error_set(err, ENODATA, "%s has no whole event: %s.", path,
				 timeline->damage);
	return error_set(
		err, EINVAL,
		"%s has no GPU events, and no call or range that %s would write.\n" WHAT_IS_READ,
		path, timeline->format);
}

static void account(const struct timeline *timeline, const char *path, struct import_totals *totals)
{
	uint64_t on_gpu = 0, kernels = 0;

	vec_for_each(span, &timeline->spans) {
		on_gpu += is_on_gpu(span);
		kernels += span->kind == SPAN_KERNEL;
		totals->steps += span->kind == SPAN_STEP;
	}
	totals->files++;
	totals->events += timeline->spans.count;
	totals->kernels += kernels;
	totals->transfers += on_gpu - kernels;
	totals->ranks_from_devices |=
		timeline->rank_from && strcmp(timeline->rank_from, RANK_FROM_DEVICE) == 0;
	if (timeline->damage)
		log_warning("%s is not whole: %s.\nIts %s whole events were imported.", path,
			    timeline->damage, format_count(timeline->spans.count).text);
	if (!on_gpu)
		log_warning(
			"%s has no GPU events, so only its host's were imported.%s", path,
			timeline->damage
				? ""
				: "\nProfile with ProfilerActivity.CUDA, or with nsys's '-t cuda', on a machine where CUPTI works.");
	if (timeline->untimely)
		log_warning("%s has %s %s, which the trace leaves out.", path,
			    format_count(timeline->untimely).text,
			    timeline->untimely == 1 ? "event with an impossible time"
						    : "events with impossible times");
}

int import_file(struct import_output *output, const char *path, struct import_totals *totals,
		struct error *err)
{
	struct timeline timeline = { .rank = -1, .world_size = -1 };
	int rc = read_file(&timeline, path, err);

	if (rc == 0 && !timeline.too_big)
		arrange(&timeline);
	if (rc == 0)
		rc = check(&timeline, path, err);
	if (rc == 0)
		rc = capture_write(output, &timeline, path, err);
	if (rc == 0)
		account(&timeline, path, totals);
	else if (rc > 0)
		log_note("%s is a copy of an earlier file, and was left out.", path);
	timeline_free(&timeline);
	return MIN(rc, 0);
}
