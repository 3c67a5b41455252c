/* Puts into words the exception that BPF copied from a process, which may be garbage. */
#pragma once

#include "base/buffer.h"
#include "python/exception_records.h"
#include "target/python_reader.h"

#define MESSAGE_LIMIT 1024

/* It owns its texts. All zeros is an empty one. */
struct exception {
	char *type, *message;
	struct frame frames[EXCEPTION_FRAMES]; /* innermost first */
	uint32_t frame_count;
	bool truncated;
};

/* `size` is that of the whole record. The message is not yet fit to store. */
void exception_describe(struct exception *exception, struct python_reader *reader,
			const struct exception_record *record, size_t size);

/* That of an OSError or of a message, or 0. Its file name, if it has one, is added to `path`. */
int exception_errno(const struct exception_record *record, struct buffer *path);

/*
 * Workers, pools and launchers pass an exception on as the text of its traceback, in the message of
 * another. Returns whether `message` holds one; of several, this is the first, which led to the
 * rest.
 */
bool exception_find_quoted(struct exception *exception, const char *message);

/* Without what looks like a secret, and at most MESSAGE_LIMIT bytes long. For free(). */
char *message_to_store(const char *message);

void exception_free(struct exception *exception);
