/*
 * Files that are not traces: how to tell them, and what to do instead. Each explain_ function
 * returns -errno. `start` is the beginning of the file.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

#define TRACE_SUFFIX ".sltrace"

int explain_unopened(const char *path, int code, struct error *err);
int explain_foreign(const char *path, const uint8_t *start, size_t size, struct error *err);

/* The same if it is a kind of file that can be named, and otherwise 0. */
int explain_unimportable(const char *path, const uint8_t *start, size_t size, struct error *err);

bool is_compressed(const uint8_t *start, size_t size);
/* The path without a compressor's suffix, if it has one, for free(). */
char *unpacked_name(const char *path);
/* For a path that has such a suffix. */
int explain_compressed_name(const char *path, struct error *err);

/* A companion is what a program leaves beside a file, under its name: macOS's ._x, Emacs's .#x. */
bool has_companion_name(const char *path);
int explain_companion(const char *path, struct error *err);
