/* What a process has open, as far as /proc shows it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/buffer.h"

/* Its RLIMIT_NOFILE, or NOT_SHOWN. */
uint64_t descriptor_limit_of(pid_t pid);

/* What most of them are, such as "98% /data/shards/", kept in `text`. NULL if it has none. */
const char *most_open_by(pid_t pid, struct buffer *text);

/* The path of one, or of what stands for it, as "pipe:[7]". False if there is none. */
bool descriptor_path(pid_t pid, int fd, char *path, size_t size);
