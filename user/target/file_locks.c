#include "target/file_locks.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "target/memory.h"
#include "target/procfs.h"

#define KEPT_FOR NS_PER_S
#define TEXT_LIMIT (1 << 20)

const struct lock_holder *file_locks_find(struct file_locks *locks, uint64_t inode, pid_t asker)
{
	struct task_stat stat = { 0 };
	char place[32];

	if (!locks->read_at || clock_now() - locks->read_at > KEPT_FOR) {
		read_small_file(&locks->text, TEXT_LIMIT, "/proc/locks");
		locks->read_at = clock_now();
	}
	locks->found = (struct lock_holder){ 0 };
	snprintf(place, sizeof(place), ":%" PRIu64 " ", inode);
	/* "1: FLOCK  ADVISORY  WRITE 77 fe:00:1234 0 EOF". One that waits has "->" after its
	 * number. */
	for (const char *line = buffer_text(&locks->text), *end; (end = strchr(line, '\n'));
	     line = end + 1) {
		const char *file = memmem(line, (size_t)(end - line), place, strlen(place));
		const char *pid = file ? memrchr(line, ' ', (size_t)(file - line)) : NULL;

		pid = pid ? memrchr(line, ' ', (size_t)(pid - line)) : NULL;
		if (pid && !memmem(line, (size_t)(end - line), "->", 2) &&
		    (locks->found.pid <= 0 || locks->found.pid == asker))
			locks->found.pid = (pid_t)strtol(pid, NULL, 10);
	}
	if (locks->found.pid <= 0)
		return NULL;
	task_stat_read(locks->found.pid, 0, &stat);
	text_copy(locks->found.comm, sizeof(locks->found.comm), stat.comm);
	return &locks->found;
}

void file_locks_free(struct file_locks *locks)
{
	buffer_free(&locks->text);
}
