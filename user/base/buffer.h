/* A growable run of bytes. All zeros is an empty buffer; the holder calls buffer_free(). */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct buffer {
	uint8_t *data;
	size_t size, capacity;
};

void buffer_grow(struct buffer *buffer, size_t more);

/* Returns room for `more` bytes at the end. The caller adds what it wrote to buffer->size. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t more)
{
	if (!buffer->data || buffer->capacity - buffer->size < more)
		buffer_grow(buffer, more);
	return buffer->data + buffer->size;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list args) PRINTF_LIKE(2, 0);

/* The contents as a string, valid until the buffer next changes. */
char *buffer_text(struct buffer *buffer) __attribute__((returns_nonnull));

void buffer_free(struct buffer *buffer);
