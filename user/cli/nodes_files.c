#include "cli/nodes_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/record.h"
#include "monitor/segments.h"
#include "remote/channel.h"

#define NAME_ATTEMPTS 10000
#define COPY_SIZE 65536

int node_files_create(struct node_files *files, const char *path, bool force, struct error *err)
{
	struct account owner;
	struct stat status;
	int fd = -EEXIST;

	account_of_invoker(&owner);
	for (int attempt = 1; attempt <= (path ? 1 : NAME_ATTEMPTS) && fd == -EEXIST; attempt++) {
		free(files->path);
		files->path = path ? xstrdup(path) : xasprintf("sidelight%d.sltrace", attempt);
		fd = output_create(files->path, force && path, &owner, err);
	}
	account_free(&owner);
	files->output = fd;
	if (fd < 0)
		return fd;
	*err->text = '\0';
	files->is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
	return 0;
}

int node_files_prepare(struct node_files *files, size_t nodes, struct error *err)
{
	const char *temporary = getenv("TMPDIR");
	int rc;

	if (nodes == 1 && files->is_file)
		return 0;
	files->directory = files->is_file ? xasprintf("%s.parts-XXXXXX", files->path)
					  : xasprintf("%s/sidelight-XXXXXX",
						      temporary && *temporary ? temporary : "/tmp");
	if (!mkdtemp(files->directory)) {
		rc = error_set_errno(err, errno, "cannot make the directory %s", files->directory);
		free(files->directory);
		files->directory = NULL;
		return rc;
	}
	files->folder = open(files->directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	for (size_t i = 0; i < nodes; i++)
		*vec_add(&files->parts) = -1;
	return 0;
}

static struct formatted part_name(size_t node)
{
	struct formatted name;

	snprintf(name.text, sizeof(name.text), "%zu.sltrace", node);
	return name;
}

void node_files_add(struct node_files *files, size_t node, const void *data, size_t size)
{
	int *fd = files->directory ? &files->parts.items[node] : &files->output, rc;

	if (*files->failure.text)
		return;
	if (*fd < 0)
		*fd = openat(files->folder, part_name(node).text,
			     O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	rc = *fd < 0 ? -errno : write_fully(*fd, data, size);
	if (rc < 0)
		error_set_errno(&files->failure, -rc, "cannot write to %s",
				node_files_source(files));
	else
		files->bytes += size;
}

char *node_files_source(const struct node_files *files)
{
	return files->directory ? files->directory : files->path;
}

size_t node_files_node_of(const struct node_files *files, const char *path)
{
	return files->directory
		       ? MIN(strtoul(path_basename(path), NULL, 10), files->parts.count - 1)
		       : 0;
}

static void forget_parts(struct node_files *files, bool remove)
{
	if (!files->directory)
		return;
	vec_for_each(part, &files->parts) {
		if (remove && *part >= 0)
			unlinkat(files->folder, part_name((size_t)(part - files->parts.items)).text,
				 0);
		close_once(part);
	}
	if (remove)
		rmdir(files->directory);
	close_once(&files->folder);
	vec_free(&files->parts);
	free(files->directory);
	files->directory = NULL;
}

/* Only whole blocks: the rest of one that was cut short would be taken from the next part. */
static int copy_part(int part, int output)
{
	struct block_walk walk = { .end = (uint64_t)lseek(part, 0, SEEK_END) };
	uint64_t end = 0;
	struct block block;
	char piece[COPY_SIZE];
	int rc = 0;

	while (block_next(&walk, part, &block))
		end = walk.next;
	for (uint64_t at = 0; at < end && rc == 0; at += sizeof(piece)) {
		size_t size = MIN(end - at, sizeof(piece));

		rc = read_at(part, piece, size, at) == size ? write_fully(output, piece, size)
							    : -EIO;
	}
	return rc;
}

int node_files_join(struct node_files *files, struct error *err)
{
	int rc = 0;

	vec_for_each(part, &files->parts)
		rc = rc < 0 || *part < 0 ? rc : copy_part(*part, files->output);
	if (close(files->output) != 0 && rc == 0)
		rc = -errno;
	files->output = -1;
	if (rc < 0)
		error_set_errno(err, -rc, "cannot write all of %s", files->path);
	if (rc < 0 && files->directory)
		error_advise(err, "The nodes' traces are kept in %s, which report reads as it is.",
			     files->directory);
	if (rc < 0 || files->is_file)
		forget_parts(files, rc == 0);
	return rc;
}

void node_files_close(struct node_files *files, bool keep)
{
	forget_parts(files, true);
	if (files->is_file && !keep)
		unlink(files->path);
	if (files->path)
		close_once(&files->output);
	free(files->path);
	*files = (struct node_files){ 0 };
}
