/* A program that the coordinator runs, such as ssh, with pipes to its three standard streams. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct child_command {
	char *const *argv;
	const char *program; /* NULL to find argv[0] in PATH */
	uid_t uid;	     /* if not 0, the caller is root, and the child is to be this user */
	gid_t gid;
};

struct child {
	pid_t pid;
	int input, output, errors; /* the caller's to close; none blocks */
};

/*
 * The child has a session of its own, so it gets no Ctrl-C and can ask nothing at the terminal. It
 * gets SIGTERM when the calling thread ends. If it cannot be run, it says so on its standard error.
 */
int child_start(struct child *child, const struct child_command *command, struct error *err);
