#include "target/maps.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/text.h"
#include "target/memory.h"
#include "target/procfs.h"

#define MAPS_LIMIT ((size_t)256 << 20)
#define DELETED " (deleted)"

void drop_deleted_mark(char *path)
{
	if (text_ends_with(path, DELETED))
		path[strlen(path) - strlen(DELETED)] = '\0';
}

bool mapping_parse(char *line, struct mapping *mapping)
{
	unsigned major_number, minor_number;
	char permissions[5];
	int path_at = 0;

	line[strcspn(line, "\n")] = '\0';
	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &mapping->start, &mapping->end, permissions, &mapping->offset, &major_number,
		   &minor_number, &mapping->inode, &path_at) != 7)
		return false;
	drop_deleted_mark(line + path_at);
	mapping->device = makedev(major_number, minor_number);
	mapping->path = line + path_at;
	return strchr(permissions, 'x') && mapping->inode && mapping->start < mapping->end;
}

int maps_each(pid_t pid, void (*visit)(void *context, const struct mapping *mapping), void *context)
{
	struct buffer text = { 0 };
	struct mapping mapping;
	int rc = target_read_file(&text, MAPS_LIMIT, pid, "maps");

	for (char *rest = buffer_text(&text), *line; (line = strsep(&rest, "\n"));) {
		if (mapping_parse(line, &mapping))
			visit(context, &mapping);
	}
	buffer_free(&text);
	return rc;
}

int open_regular(const char *path)
{
	int handle = open(path, O_PATH | O_CLOEXEC), fd = -EINVAL;
	struct stat status;
	char again[32];

	if (handle < 0)
		return -errno;
	if (fstat(handle, &status) == 0 && S_ISREG(status.st_mode)) {
		/* O_NONBLOCK, or whoever holds a lease on the file could keep us waiting. */
		snprintf(again, sizeof(again), "/proc/self/fd/%d", handle);
		fd = open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		fd = fd < 0 ? -errno : fd;
	}
	close(handle);
	return fd;
}

static bool has_inode(int fd, uint64_t inode)
{
	struct stat status;

	return fstat(fd, &status) == 0 && status.st_ino == inode;
}

/* The process may have mapped something else there since, so the file is checked. */
static int open_range(pid_t pid, uint64_t start, uint64_t end, const struct mapping *wanted)
{
	char link[80], target[PATH_MAX] = "";
	int fd;

	snprintf(link, sizeof(link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);
	fd = open_regular(link);
	if (fd < 0 || has_inode(fd, wanted->inode))
		return fd;
	/* On an overlay, the mapping and stat() can disagree on the inode. */
	if (readlink(link, target, sizeof(target) - 1) > 0)
		drop_deleted_mark(target);
	if (strcmp(target, wanted->path) == 0)
		return fd;
	close(fd);
	return -ENOENT;
}

struct search {
	uint64_t address, start, end;
};

static void find_range(void *context, const struct mapping *mapping)
{
	struct search *search = context;

	if (mapping->start <= search->address && search->address < mapping->end) {
		search->start = mapping->start;
		search->end = mapping->end;
	}
}

static int open_by_name(const char *root, const struct mapping *mapping)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s%s", root, mapping->path);
	fd = open_regular(path);
	if (fd < 0 || has_inode(fd, mapping->inode))
		return fd;
	close(fd);
	return -ENOENT;
}

int mapping_open(pid_t pid, const struct mapping *mapping)
{
	struct search search = { .address = mapping->start };
	int fd = open_range(pid, mapping->start, mapping->end, mapping), first = fd;
	char root[32];

	if (fd == -ENOENT || fd == -ESRCH) {
		pid = living_thread(pid);
		fd = first = open_range(pid, mapping->start, mapping->end, mapping);
	}
	/* The dynamic loader splits a library's first mapping as it lays the others over it. */
	if (fd == -ENOENT && maps_each(pid, find_range, &search) == 0 && search.end)
		fd = open_range(pid, search.start, search.end, mapping);
	/* The process has gone, or the tracer may not use map_files: the name may still serve. */
	snprintf(root, sizeof(root), "/proc/%d/root", pid);
	if (fd < 0)
		fd = open_by_name(root, mapping);
	if (fd < 0)
		fd = open_by_name("", mapping);
	return fd < 0 && fd != -EMFILE ? first : fd;
}
