#include "import/load.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "import/formats.h"
#include "import/structure.h"
#include "trace/block.h"
#include "trace/foreign.h"

#define SQLITE_MAGIC "SQLite format 3"
#define PIECE (256 << 10)
#define WHAT_IS_READ                                                                               \
	"It reads the JSON of torch.profiler and the SQLite exports of nsys, plain or in gzip."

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

int timeline_load(struct timeline *timeline, const char *path, struct error *err)
{
	int rc;

	*timeline = (struct timeline){ .rank = -1, .world_size = -1 };
	if ((rc = read_file(timeline, path, err)) < 0)
		return rc;
	if (!timeline->too_big)
		arrange(timeline);
	return check(timeline, path, err);
}
