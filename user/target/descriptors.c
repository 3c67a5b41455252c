#include "target/descriptors.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/map.h"
#include "base/memory.h"
#include "target/memory.h"
#include "target/procfs.h"

#define MOST_READ 256
#define LIMITS_SIZE 8192

typedef VEC(int) number_list;

struct kind {
	size_t count;
	char example[PATH_MAX];
	bool varies;
};

uint64_t descriptor_limit_of(pid_t pid)
{
	struct buffer text = { 0 };
	uint64_t limit;

	read_small_file(&text, LIMITS_SIZE, "/proc/%d/limits", pid);
	limit = labelled_number(buffer_text(&text), "\nMax open files");
	buffer_free(&text);
	return limit;
}

bool descriptor_path(pid_t pid, int fd, char *path, size_t size)
{
	char link[64];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/%d/fd/%d", pid, fd);
	length = readlink(link, path, size - 1);
	path[MAX(length, 0)] = '\0';
	return length > 0;
}

static void note_number(void *context, pid_t number)
{
	*vec_add((number_list *)context) = number;
}

/* Files go by their directory, and sockets and pipes by that word. */
static struct kind *count_kind(struct map *kinds, const char *path)
{
	size_t length = *path == '/' ? (size_t)(strrchr(path, '/') + 1 - path) : strcspn(path, "[");
	struct kind *kind = map_obtain(kinds, path, length - (*path != '/' && path[length]),
				       sizeof(*kind), NULL);

	if (!kind->count++)
		snprintf(kind->example, sizeof(kind->example), "%s", path);
	kind->varies |= strcmp(kind->example, path) != 0;
	return kind;
}

const char *most_open_by(pid_t pid, struct buffer *text)
{
	const struct kind *most = NULL;
	number_list numbers = { 0 };
	struct map kinds = { 0 };
	char path[PATH_MAX];
	size_t read = 0;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	each_numbered(path, note_number, &numbers);
	/* An odd stride, so that descriptors that come in pairs are both met. */
	for (size_t i = 0; i < numbers.count; i += numbers.count / MOST_READ | 1) {
		const struct kind *kind = descriptor_path(pid, numbers.items[i], path, sizeof(path))
						  ? count_kind(&kinds, path)
						  : NULL;

		read += kind != NULL;
		most = kind && (!most || kind->count > most->count) ? kind : most;
	}
	text->size = 0;
	if (most)
		buffer_printf(text, "%zu%% %s", 100 * most->count / read,
			      most->varies ? (const char *)map_key(most) : most->example);
	vec_free(&numbers);
	map_clear(&kinds);
	return text->size ? buffer_text(text) : NULL;
}
