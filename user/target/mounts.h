/* The file system that a path of another process is on. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct mount {
	char point[PATH_MAX], type[64];
};

/* It goes by the path's text alone, and so cannot hang. False if the process has gone. */
bool mount_of(pid_t pid, const char *path, struct mount *mount);

/* Asks the file system, and gives up as offload.h says. */
bool mount_measure(pid_t pid, const struct mount *mount, uint64_t *size, uint64_t *available);

/* A file that it has open for writing, or else any mount that it could write, with no room left. */
bool full_file_of(pid_t pid, char path[PATH_MAX]);
bool full_mount_of(pid_t pid, char path[PATH_MAX]);

/* Makes a path absolute by the process's working directory, if that can be read. */
void path_complete(pid_t pid, const char *path, char whole[PATH_MAX]);
