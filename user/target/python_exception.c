#include "target/python_exception.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/memory.h"
#include "base/text.h"
#include "target/secrets.h"
#include "target/unicode.h"

#define ELLIPSIS " ... "
#define TRACEBACK_TITLE "Traceback (most recent call last):\n"
#define FRAME_START "File \""
#define FRAME_LINE "\", line "
#define FRAME_FUNCTION ", in "

void exception_free(struct exception *exception)
{
	for (uint32_t i = 0; i < exception->frame_count; i++) {
		free((char *)exception->frames[i].function);
		free((char *)exception->frames[i].file);
	}
	free(exception->type);
	free(exception->message);
	*exception = (struct exception){ 0 };
}

static void add_value(struct buffer *out, const struct python_value *value, const uint8_t *text,
		      size_t room)
{
	size_t width = value->width, size = MIN(value->size, room);

	if (value->kind == VALUE_OF_NUMBER) {
		buffer_printf(out, "%" PRId64, (int64_t)value->number);
	} else if (value->kind == VALUE_OF_OTHER) {
		buffer_printf(out, "<%.*s>", (int)size, (const char *)text);
	} else if (width == 1 || width == 2 || width == 4) {
		size_t head = value->is_cut ? size / 2 : size;

		unicode_to_utf8(out, text, head / width, width);
		buffer_add_text(out, value->is_cut ? "\n" ELLIPSIS "\n" : "");
		unicode_to_utf8(out, text + head, (size - head) / width, width);
	}
}

static bool holds_errno(const struct python_exception *copy)
{
	return copy->first.kind == VALUE_OF_NUMBER && copy->second.kind == VALUE_OF_TEXT;
}

/* Native code quotes strerror() in its message, and shared memory by its name, as in </torch_7>. */
static int errno_in_message(const struct python_exception *copy, struct buffer *path)
{
	static const int numbers[] = { ENOSPC, EDQUOT, EMFILE, ENFILE };
	struct buffer message = { 0 };
	const char *name;
	int number = 0;

	add_value(&message, &copy->first, copy->first_text, sizeof(copy->first_text));
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		number = strstr(buffer_text(&message), strerrordesc_np(numbers[i])) ? numbers[i]
										    : number;
	name = number ? strstr(buffer_text(&message), "</") : NULL;
	if (name && name[2 + strcspn(name + 2, "/>")] == '>')
		buffer_printf(path, "/dev/shm/%.*s", (int)strcspn(name + 2, ">"), name + 2);
	buffer_free(&message);
	return number;
}

int exception_errno(const struct exception_record *record, struct buffer *path)
{
	const struct python_exception *copy = &record->exception;
	int number = (int)copy->first.number;
	const char *meaning = holds_errno(copy) ? strerrordesc_np(number) : NULL;

	if (copy->first.kind == VALUE_OF_TEXT && !copy->first.is_cut)
		return errno_in_message(copy, path);
	/* Any exception may have a number and a text. */
	if (!meaning || copy->second.size != strlen(meaning) ||
	    memcmp(copy->second_text, meaning, copy->second.size) != 0)
		return 0;
	if (copy->file.kind == VALUE_OF_TEXT)
		add_value(path, &copy->file, copy->file_text, sizeof(copy->file_text));
	return number;
}

/* As str() has it, for the exceptions that do not write their own. */
static char *message_of(const char *type, const struct exception_record *record, size_t size)
{
	const struct python_exception *copy = &record->exception;
	bool has_errno = holds_errno(copy);
	struct buffer first = { 0 }, out = { 0 };

	if (size > sizeof(*record))
		add_value(&first, &copy->first, (const uint8_t *)(record + 1),
			  size - sizeof(*record));
	else
		add_value(&first, &copy->first, copy->first_text, sizeof(copy->first_text));
	if (has_errno)
		buffer_printf(&out, "[Errno %s] ", buffer_text(&first));
	else if (strcmp(type, "KeyError") == 0 && copy->first.kind == VALUE_OF_TEXT &&
		 !strchr(buffer_text(&first), '\n'))
		buffer_printf(&out, "'%s'", buffer_text(&first));
	else if (strcmp(buffer_text(&first), "<NoneType>") != 0)
		buffer_add_text(&out, buffer_text(&first));
	if (copy->second.kind && !has_errno)
		buffer_add_text(&out, ", ");
	add_value(&out, &copy->second, copy->second_text, sizeof(copy->second_text));
	if (has_errno && copy->file.kind == VALUE_OF_TEXT) {
		buffer_add_text(&out, ": '");
		add_value(&out, &copy->file, copy->file_text, sizeof(copy->file_text));
		buffer_add_text(&out, "'");
	}
	buffer_free(&first);
	return buffer_text(&out);
}

void exception_describe(struct exception *exception, struct python_reader *reader,
			const struct exception_record *record, size_t size)
{
	const struct python_exception *copy = &record->exception;

	exception->type = xasprintf("%.*s", (int)sizeof(copy->type), copy->type);
	exception->message = message_of(exception->type, record, size);
	exception->frame_count = (uint32_t)MIN(copy->depth, EXCEPTION_FRAMES);
	exception->truncated = copy->depth > EXCEPTION_FRAMES;
	for (uint32_t i = 0; i < exception->frame_count; i++) {
		struct frame *frame = &exception->frames[i];

		*frame = python_reader_describe(
			reader, &copy->frames[(copy->depth - 1 - i) % EXCEPTION_FRAMES]);
		frame->function = xstrdup(frame->function);
		frame->file = xstrdup(frame->file);
	}
}

/* A line such as: File "train.py", line 7, in main */
static void take_frame(struct exception *exception, const char *line, size_t length)
{
	const char *end = line + length, *file = line + strlen(FRAME_START);
	const char *number = memmem(file, (size_t)(end - file), FRAME_LINE, strlen(FRAME_LINE));
	const char *name = number ? memmem(number + 1, (size_t)(end - number - 1), FRAME_FUNCTION,
					   strlen(FRAME_FUNCTION))
				  : NULL;
	struct frame *frames = exception->frames;

	if (!name)
		return;
	name += strlen(FRAME_FUNCTION);
	if (exception->frame_count == EXCEPTION_FRAMES) {
		struct frame *outermost = &frames[--exception->frame_count];

		exception->truncated = true;
		/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not follow the memmove(). */
		free((char *)outermost->function);
		free((char *)outermost->file);
		/* NOLINTEND(clang-analyzer-unix.Malloc) */
	}
	memmove(frames + 1, frames, exception->frame_count++ * sizeof(*frames));
	*frames = (struct frame){ .function = xasprintf("%.*s", (int)(end - name), name),
				  .file = xasprintf("%.*s", (int)(number - file), file),
				  .line = (uint32_t)strtoul(number + strlen(FRAME_LINE), NULL, 10),
				  .python = true };
}

/* "torch.Error: text", up to the empty line or the quotes that end it. */
static void take_ending(struct exception *exception, const char *line)
{
	size_t length = strcspn(line, ":\n");
	const char *dot = memrchr(line, '.', length), *type = dot ? dot + 1 : line;
	const char *message = line + length + strspn(line + length, ": "),
		   *end = strstr(message, "\n\n");
	const char *quotes = strstr(message, "\n\"\"\"");

	end = quotes && (!end || quotes < end) ? quotes : end;
	exception->type =
		xasprintf("%.*s", (int)MIN(line + length - type, EXCEPTION_TYPE_SIZE), type);
	length = end ? (size_t)(end - message) : strlen(message);
	exception->message =
		xasprintf("%.*s", (int)(length - (length && message[length - 1] == '\n')), message);
}

bool exception_find_quoted(struct exception *exception, const char *message)
{
	const char *line = strstr(message, TRACEBACK_TITLE);

	for (line = line ? line + strlen(TRACEBACK_TITLE) : ""; *line;) {
		size_t indent = strspn(line, " "), length = strcspn(line, "\n");

		if (text_starts_with(line, ELLIPSIS)) {
			line += length + (line[length] != '\0');
			length = strcspn(line, "\n"); /* which begins in the middle */
		} else if (text_starts_with(line + indent, FRAME_START)) {
			take_frame(exception, line + indent, length - indent);
		} else if (!indent && length && exception->frame_count) {
			struct exception inner = { 0 };

			/* It may have been passed on before. */
			if (text_starts_with(line + length + (line[length] != '\0'), "Original ") &&
			    exception_find_quoted(&inner, line)) {
				exception_free(exception);
				*exception = inner;
			} else {
				take_ending(exception, line);
			}
			return true;
		}
		line += length + (line[length] != '\0');
	}
	exception_free(exception);
	return false;
}

char *message_to_store(const char *message)
{
	char *text = text_without_secrets(message);
	size_t size = MESSAGE_LIMIT - strlen("...");

	if (strlen(text) <= MESSAGE_LIMIT)
		return text;
	while (size && (text[size] & 0xc0) == 0x80)
		size--;
	memcpy(text + size, "...", sizeof("..."));
	return text;
}
