/* Explains why a path cannot be read as a trace, and what to do instead. Both return -errno. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

int explain_unopened(const char *path, int code, struct error *err);

/* `start` is the beginning of the file. */
int explain_foreign(const char *path, const uint8_t *start, size_t size, struct error *err);
