#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

PRINTF_LIKE(2, 0) static void append(struct error *err, const char *format, va_list args)
{
	size_t used = strlen(err->text);

	vsnprintf(err->text + used, sizeof(err->text) - used, format, args);
}

static void append_text(struct error *err, const char *text)
{
	size_t used = strlen(err->text);

	text_copy(err->text + used, sizeof(err->text) - used, text);
}

int error_set(struct error *err, int code, const char *format, ...)
{
	va_list args;

	if (err) {
		va_start(args, format);
		vsnprintf(err->text, sizeof(err->text), format, args);
		va_end(args);
	}
	return -code;
}

int error_set_errno(struct error *err, int code, const char *format, ...)
{
	va_list args;

	if (err) {
		va_start(args, format);
		vsnprintf(err->text, sizeof(err->text), format, args);
		va_end(args);
		append_text(err, ": ");
		append_text(err, strerror(code));
	}
	return -code;
}

void error_advise(struct error *err, const char *format, ...)
{
	va_list args;

	if (!err)
		return;
	append_text(err, "\n");
	va_start(args, format);
	append(err, format, args);
	va_end(args);
}

/* One write per message, so that it is not interleaved with a job that shares the terminal. */
PRINTF_LIKE(2, 0) static void log_message(const char *prefix, const char *format, va_list args)
{
	struct buffer raw = { 0 }, shown = { 0 };

	buffer_vprintf(&raw, format, args);
	buffer_add_text(&shown, prefix);
	for (char *line = buffer_text(&raw), *next; line; line = next) {
		next = strchr(line, '\n');
		if (next)
			*next++ = '\0';
		text_escape(&shown, line);
		buffer_add_text(&shown, next ? "\n  " : "\n");
	}
	fputs(buffer_text(&shown), stderr);
	buffer_free(&raw);
	buffer_free(&shown);
}

void log_note(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_message("sidelight: ", format, args);
	va_end(args);
}

void log_warning(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	log_message("sidelight: warning: ", format, args);
	va_end(args);
}
