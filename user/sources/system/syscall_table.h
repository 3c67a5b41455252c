/* System calls: their names, and which of their arguments are worth recording. */
#pragma once

#include "records.h"
#include "trace/event.h"

enum syscall_shape {
	SHAPE_PLAIN,
	SHAPE_IO,    /* fd, path and bytes */
	SHAPE_FILE,  /* fd and path */
	SHAPE_IOCTL, /* those and the request */
	SHAPE_FUTEX,
	SHAPE_SELECT,
	SHAPE_EPOLL,
	SHAPE_LOCK, /* a file, and who holds it if the call was refused */
};

struct syscall_description {
	enum syscall_shape shape;
	struct syscall_spec spec;
};

/* NULL for a number that this build has no name for. */
const char *syscall_name(int number);
const struct syscall_description *syscall_describe(int number);

/* By result: -2 is "ENOENT". */
extern const struct enum_name syscall_errors[];
extern const struct enum_name futex_operations[];
