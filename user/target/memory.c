#include "target/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/memory.h"

size_t target_read(pid_t pid, uint64_t address, void *to, size_t size)
{
	struct iovec local = { to, size }, remote = { (void *)(uintptr_t)address, size };
	ssize_t got = process_vm_readv(pid, &local, 1, &remote, 1, 0);

	return got > 0 ? (size_t)got : 0;
}

bool target_read_text(pid_t pid, uint64_t address, char *to, size_t size)
{
	size_t got = target_read(pid, address, to, size - 1);

	to[got] = '\0';
	return got > 0;
}

int read_small_file(struct buffer *out, size_t limit, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;
	int fd, rc = 0;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);

	out->size = 0;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0)
		return -errno;
	while (out->size < limit) {
		size_t want = MIN(limit - out->size, 16384);
		ssize_t got = read(fd, buffer_reserve(out, want), want);

		if (got <= 0) {
			rc = got < 0 ? -errno : 0;
			break;
		}
		out->size += (size_t)got;
	}
	close(fd);
	return rc;
}
