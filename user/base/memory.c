#include "base/memory.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"

_Noreturn void out_of_memory(void)
{
	fputs("sidelight: out of memory\n", stderr);
	abort();
}

static void *checked(void *memory)
{
	if (!memory)
		out_of_memory();
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xrealloc(void *old, size_t count, size_t size)
{
	if (size && count > SIZE_MAX / size)
		out_of_memory();
	return checked(realloc(old, MAX(count * size, 1)));
}

void *xmemdup(const void *data, size_t size)
{
	void *copy = xrealloc(NULL, size, 1);

	return size ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text)
{
	return xmemdup(text, strlen(text) + 1);
}

char *xasprintf(const char *format, ...)
{
	struct buffer text = { 0 };
	va_list args;

	va_start(args, format);
	buffer_vprintf(&text, format, args);
	va_end(args);
	return buffer_text(&text);
}
