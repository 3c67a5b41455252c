/* A program that the coordinator runs, such as ssh, with pipes to its three standard streams. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct child {
	pid_t pid;
	int input, output, errors; /* the caller's to close; none blocks */
};

/*
 * Runs argv[0] from PATH, or `program` if that is given. The child has a session of its own, so it
 * gets no Ctrl-C and can ask nothing at the terminal. It gets SIGTERM when the calling thread ends.
 * A program that cannot be run says so on its standard error.
 */
int child_start(struct child *child, const char *program, char *const *argv, struct error *err);
