#include "target/mounts.h"

#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/map.h"
#include "base/text.h"
#include "target/descriptors.h"
#include "target/offload.h"
#include "target/procfs.h"

#define MOST_MEASURED 32

struct measurement {
	char path[PATH_MAX + 32];
	struct statvfs result;
	bool is_known;
};

static FILE *open_mounts(pid_t pid)
{
	char name[32];

	snprintf(name, sizeof(name), "/proc/%d/mounts", pid);
	return setmntent(name, "re");
}

bool mount_of(pid_t pid, const char *path, struct mount *mount)
{
	FILE *table = *path == '/' ? open_mounts(pid) : NULL;
	char line[4 * PATH_MAX];
	struct mntent entry;

	*mount->point = '\0';
	while (table && getmntent_r(table, &entry, line, sizeof(line))) {
		size_t length = strlen(entry.mnt_dir);

		if (length >= strlen(mount->point) && text_starts_with(path, entry.mnt_dir) &&
		    (length == 1 || !path[length] || path[length] == '/')) {
			text_copy(mount->point, sizeof(mount->point), entry.mnt_dir);
			text_copy(mount->type, sizeof(mount->type), entry.mnt_type);
		}
	}
	if (table)
		endmntent(table);
	return *mount->point;
}

static void measure(void *data)
{
	struct measurement *measurement = data;

	measurement->is_known = statvfs(measurement->path, &measurement->result) == 0;
}

bool mount_measure(pid_t pid, const struct mount *mount, uint64_t *size, uint64_t *available)
{
	static const struct offload_kind kind = { measure };
	struct measurement *measurement = offload_new(
		&kind, hash_bytes(mount->point, strlen(mount->point)), sizeof(*measurement));
	bool is_known;

	snprintf(measurement->path, sizeof(measurement->path), "/proc/%d/root%s", pid,
		 mount->point);
	is_known = offload_run(measurement) && measurement->is_known;
	if (is_known) {
		*size = measurement->result.f_blocks * measurement->result.f_frsize;
		*available = measurement->result.f_bavail * measurement->result.f_frsize;
	}
	offload_free(measurement);
	return is_known;
}

struct fullness {
	pid_t pid;
	char *path;
	unsigned measured;
	bool found;
};

static void consider_path(struct fullness *search, const char *path)
{
	uint64_t size = 0, available = 0;
	struct mount mount;

	search->found = search->measured++ < MOST_MEASURED && mount_of(search->pid, path, &mount) &&
			mount_measure(search->pid, &mount, &size, &available) && size && !available;
	if (search->found)
		text_copy(search->path, PATH_MAX, path);
}

/* The link's own mode says how the file was opened. */
static void consider_descriptor(void *context, pid_t fd)
{
	struct fullness *search = context;
	char link[64], path[PATH_MAX];
	struct stat status;

	snprintf(link, sizeof(link), "/proc/%d/fd/%d", search->pid, fd);
	if (!search->found && lstat(link, &status) == 0 && (status.st_mode & S_IWUSR) &&
	    descriptor_path(search->pid, fd, path, sizeof(path)) && *path == '/' &&
	    (!text_starts_with(path, "/dev/") || text_starts_with(path, "/dev/shm/")))
		consider_path(search, path);
}

bool full_file_of(pid_t pid, char path[PATH_MAX])
{
	struct fullness search = { pid, path };
	char directory[32];

	*path = '\0';
	snprintf(directory, sizeof(directory), "/proc/%d/fd", pid);
	each_numbered(directory, consider_descriptor, &search);
	return search.found;
}

bool full_mount_of(pid_t pid, char path[PATH_MAX])
{
	struct fullness search = { pid, path };
	FILE *table = open_mounts(pid);
	char line[4 * PATH_MAX];
	struct mntent entry;

	*path = '\0';
	while (table && !search.found && getmntent_r(table, &entry, line, sizeof(line))) {
		if (hasmntopt(&entry, MNTOPT_RW) && !text_starts_with(entry.mnt_dir, "/sys") &&
		    !text_starts_with(entry.mnt_dir, "/proc") &&
		    strcmp(entry.mnt_type, "autofs") != 0)
			consider_path(&search, entry.mnt_dir);
	}
	if (table)
		endmntent(table);
	return search.found;
}

void path_complete(pid_t pid, const char *path, char whole[PATH_MAX])
{
	ssize_t length = 0;
	char link[32];

	snprintf(link, sizeof(link), "/proc/%d/cwd", pid);
	if (*path != '/' && !strstr(path, ":[") && !text_starts_with(path, "anon_inode:"))
		length = readlink(link, whole, PATH_MAX - 2);
	if (length > 1)
		whole[length++] = '/';
	length = length < 0 ? 0 : length;
	text_copy(whole + length, PATH_MAX - (size_t)length, path);
}
