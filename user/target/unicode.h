/* Text that a process keeps as code points of fixed width: Python's strings, and wchar_t. */
#pragma once

#include "base/buffer.h"

/* Appends up to `count` characters of `width` bytes each, ending early at a NUL. */
void unicode_to_utf8(struct buffer *out, const void *text, size_t count, size_t width);
