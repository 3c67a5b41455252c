/*
 * Which files a command will run code from, so that they can be probed before its first call. A
 * wrong guess costs a little time; a file that is missed is found when it is mapped.
 */
#pragma once

#include <stdbool.h>

#include "target/binary.h"

struct prediction {
	/* Opens a file, or returns NULL. The binary must stay valid during the prediction. */
	struct binary *(*open)(void *context, const char *path);
	/* Whether a library with this file name is worth it although nothing links it. */
	bool (*wanted)(void *context, const char *name, bool in_system_directory);
	void *context;
};

/* Opens each likely file at least once. `path` and `argv` may be NULL, for the system's alone. */
void predict_files(const struct prediction *prediction, const char *path, char *const *argv);

/* Searches PATH as execvp() does. Returns a path for free(), or NULL. */
char *find_program(const char *name);
