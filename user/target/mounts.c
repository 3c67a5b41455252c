#include "target/mounts.h"

#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/map.h"
#include "base/text.h"
#include "target/offload.h"

struct measurement {
	char path[PATH_MAX + 32];
	struct statvfs result;
	bool is_known;
};

bool mount_of(pid_t pid, const char *path, struct mount *mount)
{
	char name[32], line[4 * PATH_MAX];
	struct mntent entry;
	FILE *table;

	snprintf(name, sizeof(name), "/proc/%d/mounts", pid);
	table = *path == '/' ? setmntent(name, "re") : NULL;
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
