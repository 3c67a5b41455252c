/* Creating the trace file, as root, in a directory that others may control. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cli/record.h"

/* A FIFO that another user left would hand them the trace. */
static bool is_stream(const struct stat *status)
{
	return S_ISCHR(status->st_mode) ||
	       (S_ISFIFO(status->st_mode) && (status->st_uid == 0 || status->st_uid == geteuid()));
}

void occupy_standard_descriptors(void)
{
	int fd;

	while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		continue;
	close(fd);
}

static int already_exists(const char *path, struct error *err)
{
	return error_set(err, EEXIST,
			 "%s already exists.\nUse -f to replace it, or -o for another name.", path);
}

int output_check(const char *path, bool force, struct error *err)
{
	struct stat status;
	char *directory;
	int rc = 0;

	if (lstat(path, &status) == 0) {
		if (S_ISDIR(status.st_mode))
			return error_set(
				err, EISDIR,
				"cannot write %s: it is a directory.\nGive -o the name of a file.",
				path);
		if (!force)
			return already_exists(path, err);
		if (!S_ISREG(status.st_mode) && !is_stream(&status))
			return error_set(
				err, ELOOP,
				"cannot write %s: it is a symbolic link or a special file.\nGive -o the name of an ordinary file.",
				path);
		if (is_stream(&status))
			return 0;
	}
	directory = xasprintf("%.*s.", (int)(path_basename(path) - path), path);
	if (faccessat(AT_FDCWD, directory, W_OK, AT_EACCESS) != 0) {
		rc = error_set_errno(err, errno, "cannot write %s", path);
		error_advise(err, "Give -o a file in a directory that exists and is writable.");
	}
	free(directory);
	return rc;
}

static int open_stream(const char *path)
{
	/* Without O_NONBLOCK, a FIFO that nobody reads would keep us waiting. */
	int fd = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 || (fstat(fd, &status) == 0 && is_stream(&status) && fcntl(fd, F_SETFL, 0) == 0))
		return fd;
	close(fd);
	errno = EEXIST;
	return -1;
}

int output_create(const char *path, bool force, const struct account *owner, struct error *err)
{
	int fd = output_check(path, force, err);
	struct stat status;

	if (fd < 0)
		return fd;
	if (lstat(path, &status) == 0 && is_stream(&status)) {
		fd = open_stream(path);
	} else {
		/*
		 * A new file, never the old one truncated: that might be a hard link to anything.
		 */
		if (force)
			unlink(path);
		fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		if (fd >= 0 && owner->known && fchown(fd, owner->uid, owner->gid) != 0)
			log_warning("%s stays root's: its file system refuses to change the owner.",
				    path);
	}
	if (fd < 0 && errno == EEXIST)
		return already_exists(path, err);
	return fd < 0 ? error_set_errno(err, errno, "cannot write %s", path) : fd;
}
