#include "base/buffer.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

void buffer_grow(struct buffer *buffer, size_t more)
{
	buffer->capacity = MAX(MAX(buffer->size + more, 2 * buffer->capacity), 64);
	buffer->data = xrealloc(buffer->data, buffer->capacity, 1);
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
	if (!size)
		return;
	memcpy(buffer_reserve(buffer, size), data, size);
	buffer->size += size;
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
	buffer_add(buffer, text, strlen(text));
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
{
	va_list again;
	int length;

	va_copy(again, args);
	length = vsnprintf(NULL, 0, format, args);
	if (length > 0) {
		size_t room = (size_t)length + 1;

		vsnprintf((char *)buffer_reserve(buffer, room), room, format, again);
		buffer->size += (size_t)length;
	}
	va_end(again);
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	buffer_vprintf(buffer, format, args);
	va_end(args);
}

char *buffer_text(struct buffer *buffer)
{
	*buffer_reserve(buffer, 1) = '\0';
	return (char *)buffer->data;
}

void buffer_free(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}
