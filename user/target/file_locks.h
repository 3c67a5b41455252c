/* Who holds a lock on a file, from /proc/locks. All zeros is ready for use. For one thread. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

struct file_locks {
	struct buffer
		text; /* reading it holds up every locker on the machine, so it is kept a while */
	int64_t read_at;
	struct lock_holder {
		pid_t pid;
		char comm[16];
	} found;
};

/* Someone other than `asker` if there is one, or NULL. It lasts until the next call. */
const struct lock_holder *file_locks_find(struct file_locks *locks, uint64_t inode, pid_t asker);

void file_locks_free(struct file_locks *locks);
