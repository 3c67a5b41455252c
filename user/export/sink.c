#include "export/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "base/memory.h"
#include "base/text.h"

static const int fatal_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGPIPE, SIGTERM, SIGXCPU };
static const char *volatile unfinished_path;

static void remove_unfinished(int number)
{
	if (unfinished_path)
		unlink(unfinished_path);
	raise(number);
}

static void remove_on_signals(const char *path)
{
	struct sigaction action = { .sa_handler = remove_unfinished, .sa_flags = SA_RESETHAND };

	unfinished_path = path;
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++) {
		struct sigaction old;

		if (sigaction(fatal_signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(fatal_signals[i], &action, NULL);
	}
	/* A file size limit then fails the write, like a full disk. */
	signal(SIGXFSZ, SIG_IGN);
}

static bool is_input(const struct stat *file, const struct sink_options *options)
{
	for (size_t i = 0; i < options->input_count; i++) {
		struct stat input;

		if (stat(options->inputs[i], &input) == 0 && input.st_dev == file->st_dev &&
		    input.st_ino == file->st_ino)
			return true;
	}
	return false;
}

static int refuse(const char *path, const char *reason, struct error *err)
{
	error_set(err, EINVAL, "will not write to '%s': %s.", path, reason);
	error_advise(err, "Choose another name for the output.");
	return -EINVAL;
}

static int open_temporary(struct sink *sink, const char *path, struct error *err)
{
	const char *base = path_basename(path);

	sink->temporary = xasprintf("%.*s.%.200s.XXXXXX", (int)(base - path), path, base);
	sink->fd = mkstemp(sink->temporary);
	if (sink->fd < 0) {
		int code = errno;

		free(sink->temporary);
		sink->temporary = NULL;
		return error_set_errno(err, code, "cannot create '%s'", path);
	}
	remove_on_signals(sink->temporary);
	return 0;
}

static int open_path(struct sink *sink, const struct sink_options *options, struct error *err)
{
	const char *path = options->path;
	struct stat entry, file;
	bool is_stream;

	if (!options->is_trace && text_ends_with(path, ".sltrace"))
		return refuse(path, "that is the name of a trace", err);
	if (lstat(path, &entry) != 0)
		return open_temporary(sink, path, err);
	is_stream = stat(path, &file) == 0 && (S_ISFIFO(file.st_mode) || S_ISCHR(file.st_mode));
	/* /dev/fd/63 and its like are links; one that another user left is a trap. */
	if (is_stream && (entry.st_uid == 0 || entry.st_uid == geteuid())) {
		sink->fd = open(path, O_WRONLY | O_NOCTTY);
		return sink->fd < 0 ? error_set_errno(err, errno, "cannot open '%s'", path) : 0;
	}
	if (S_ISLNK(entry.st_mode))
		return refuse(path, "it is a symbolic link", err);
	if (!S_ISREG(entry.st_mode))
		return refuse(path, S_ISDIR(entry.st_mode) ? "it is a directory" : "it is no file",
			      err);
	if (is_input(&entry, options))
		return refuse(path, "it is one of the traces being read", err);
	return open_temporary(sink, path, err);
}

int sink_open(struct sink *sink, const struct sink_options *options, struct error *err)
{
	const char *path = options->path;

	*sink = (struct sink){ .name = "standard output", .fd = STDOUT_FILENO };
	if (path && strcmp(path, "-") != 0 && strcmp(path, "/dev/stdout") != 0) {
		int ret = open_path(sink, options, err);

		if (ret)
			return ret;
		sink->name = path;
	}
	sink->is_terminal = isatty(sink->fd);
	if (options->compress) {
		sink->zstd = ZSTD_createCCtx();
		if (!sink->zstd)
			out_of_memory();
		ZSTD_CCtx_setParameter(sink->zstd, ZSTD_c_checksumFlag, 1);
	}
	return 0;
}

static void write_all(struct sink *sink, const uint8_t *data, size_t size)
{
	while (size && !sink->failure) {
		ssize_t written = write(sink->fd, data, size);

		if (written >= 0) {
			data += written;
			size -= (size_t)written;
		} else if (errno != EINTR) {
			sink->failure = errno;
		}
	}
}

static void write_compressed(struct sink *sink, bool last)
{
	ZSTD_inBuffer in = { sink->buffer.data, sink->buffer.size, 0 };
	uint8_t block[32 << 10];
	size_t left;

	do {
		ZSTD_outBuffer out = { block, sizeof(block), 0 };

		left = ZSTD_compressStream2(sink->zstd, &out, &in,
					    last ? ZSTD_e_end : ZSTD_e_continue);
		if (ZSTD_isError(left))
			out_of_memory();
		write_all(sink, block, out.pos);
	} while (last ? left != 0 : in.pos < in.size);
}

static void write_escaped(struct sink *sink)
{
	struct buffer shown = { 0 };

	text_escape_lines(&shown, buffer_text(&sink->buffer));
	write_all(sink, shown.data, shown.size);
	buffer_free(&shown);
}

static void write_buffer(struct sink *sink, bool last)
{
	if (sink->zstd)
		write_compressed(sink, last);
	else if (sink->is_terminal)
		write_escaped(sink);
	else
		write_all(sink, sink->buffer.data, sink->buffer.size);
	sink->bytes += sink->buffer.size;
	sink->buffer.size = 0;
}

void sink_flush(struct sink *sink)
{
	write_buffer(sink, false);
}

static void release(struct sink *sink)
{
	unfinished_path = NULL;
	free(sink->temporary);
	ZSTD_freeCCtx(sink->zstd);
	buffer_free(&sink->buffer);
}

int sink_commit(struct sink *sink, struct error *err)
{
	write_buffer(sink, true);
	/* Network file systems report a full disk as late as this. */
	if (sink->fd != STDOUT_FILENO && close(sink->fd) != 0 && !sink->failure)
		sink->failure = errno;
	if (sink->temporary && !sink->failure && rename(sink->temporary, sink->name) != 0)
		sink->failure = errno;
	if (sink->temporary && sink->failure)
		unlink(sink->temporary);
	release(sink);
	if (sink->failure)
		return error_set_errno(err, sink->failure, "cannot write to %s", sink->name);
	return 0;
}

void sink_discard(struct sink *sink)
{
	if (sink->fd != STDOUT_FILENO)
		close(sink->fd);
	if (sink->temporary)
		unlink(sink->temporary);
	release(sink);
}
