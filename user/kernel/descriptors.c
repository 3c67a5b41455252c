#include "kernel/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"

#define PLENTY (1 << 20)
#define BESIDE_THE_RINGS 96

static uint64_t current_limit(void)
{
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);
	return limit.rlim_cur;
}

uint64_t descriptors_raise_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		struct rlimit more = { MAX(limit.rlim_max, PLENTY), MAX(limit.rlim_max, PLENTY) };

		limit.rlim_cur = limit.rlim_max;
		if (setrlimit(RLIMIT_NOFILE, &more) != 0)
			setrlimit(RLIMIT_NOFILE, &limit);
	}
	return current_limit();
}

uint64_t descriptors_needed(void)
{
	return BESIDE_THE_RINGS + (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
}

uint64_t descriptors_free(uint64_t enough)
{
	VEC(int) taken = { 0 };
	uint64_t count;
	int fd;

	while (taken.count < enough && (fd = open("/", O_PATH | O_CLOEXEC)) >= 0)
		*vec_add(&taken) = fd;
	vec_for_each(each, &taken)
		close(*each);
	count = taken.count;
	vec_free(&taken);
	return count;
}

bool is_out_of_descriptors(int error)
{
	return abs(error) == EMFILE || abs(error) == ENFILE;
}

struct descriptor_shortage descriptor_shortage(void)
{
	struct descriptor_shortage shortage;

	snprintf(shortage.text, sizeof(shortage.text),
		 "too many open files: the tracer may have only %" PRIu64
		 " file descriptors; raise that with 'ulimit -n 65536'",
		 current_limit());
	return shortage;
}
