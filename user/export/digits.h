/* Integers as text, several times faster than printf, for exporters that write millions. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

void digits_add_int(struct buffer *out, int64_t value);
void digits_add_uint(struct buffer *out, uint64_t value);
void digits_add_hex(struct buffer *out, uint64_t value); /* with 0x */
