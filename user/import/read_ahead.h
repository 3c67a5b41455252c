/* Reads a file, plain or in gzip, in a thread of its own and a few pieces ahead of its one caller.
 */
#pragma once

#include <stdint.h>
#include <zlib.h>

struct read_ahead;

/* The file is its own until read_ahead_free(). */
struct read_ahead *read_ahead_new(gzFile file);

/* As gzread(), and not to be called after 0 or less. The piece lasts until the next call. */
int read_ahead_next(struct read_ahead *ahead, const uint8_t **piece);

void read_ahead_free(struct read_ahead *ahead);
