/* The executable file mappings of a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct mapping {
	uint64_t start, end, offset;
	uint64_t device, inode;
	const char *path; /* in the process's own mount namespace */
};

/* Parses a line of /proc/PID/maps in place. Returns false unless it maps a file's code. */
bool mapping_parse(char *line, struct mapping *mapping);

/* The kernel adds a mark to the path of a file that has been unlinked. */
void drop_deleted_mark(char *path);

/* Visits each, in order of address. Returns a negative errno if the process is gone or stuck. */
int maps_each(pid_t pid, void (*visit)(void *context, const struct mapping *mapping),
	      void *context);

/*
 * Opens the very file that is mapped, even if it is deleted, replaced or in a container. Returns a
 * descriptor of a regular file, or a negative errno.
 */
int mapping_open(pid_t pid, const struct mapping *mapping);

/* Opens `path` for reading only if it is a regular file, so as never to block or wake a device. */
int open_regular(const char *path);
