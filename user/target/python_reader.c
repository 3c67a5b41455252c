#include "target/python_reader.h"

#include "base/buffer.h"
#include "base/memory.h"
#include "target/unicode.h"

#define MAX_TABLE_BYTES (1 << 20)
#define MAX_KEPT_BYTES (4 << 20)

static bool python_peek(void *memory, void *to, size_t size, uint64_t address)
{
	const struct python_reader *reader = memory;

	return reader->read(reader->context, address, to, size) == size;
}

#include "python/walk.h"

struct code {
	char *name, *file;
	int32_t first_line;
	struct buffer table;
};

/* As much of a string object as was copied, for free(). */
static char *decode_string(const struct python_layout *layout, const uint8_t *object, size_t size)
{
	struct buffer text = { 0 };
	const uint8_t *bits = object + layout->header + PYTHON_STRING_STATE;
	unsigned state =
		bits + 1 < object + size ? (bits[0] | bits[1] << 8) >> layout->state_bits : 0;
	size_t width = PYTHON_STRING_WIDTH(state);
	size_t at = state & PYTHON_STRING_ASCII ? layout->ascii_data : layout->wide_data;
	uint64_t length;

	if (state & PYTHON_STRING_COMPACT && (width == 1 || width == 2 || width == 4) &&
	    at <= size) {
		memcpy(&length, object + layout->header + PYTHON_OBJECT_LENGTH, sizeof(length));
		unicode_to_utf8(&text, object + at, MIN(length, (size - at) / width), width);
	}
	return buffer_text(&text);
}

/* 3.9: pairs of a distance in bytes and the change of line that comes there. */
static int64_t line_from_starts(const struct code *code, int64_t position)
{
	const uint8_t *table = code->table.data;
	int64_t line = code->first_line, start = 0;

	for (size_t at = 0; at + 1 < code->table.size && (start += table[at]) <= position; at += 2)
		line += (int8_t)table[at + 1];
	return line;
}

/* 3.10: pairs of a length in bytes and a change of line. */
static int64_t line_from_pairs(const struct code *code, int64_t position)
{
	const uint8_t *table = code->table.data;
	int64_t line = code->first_line, end = 0;

	for (size_t at = 0; at + 1 < code->table.size; at += 2) {
		bool has_line = table[at + 1] != 0x80;

		end += table[at];
		line += has_line ? (int8_t)table[at + 1] : 0;
		if (2 * position < end)
			return has_line ? line : 0;
	}
	return 0;
}

static int64_t signed_varint(const struct buffer *table, size_t at)
{
	uint32_t value = 0;

	for (unsigned shift = 0; at < table->size && shift < 32; at++, shift += 6) {
		value |= (uint32_t)(table->data[at] & 63) << shift;
		if (!(table->data[at] & 64))
			break;
	}
	return value & 1 ? -(int64_t)(value >> 1) : value >> 1;
}

enum location_form {
	ONE_LINE_FIRST = 10, /* this and the next two: the line moves by 0, 1 or 2 */
	NO_COLUMNS = 13,
	LONG_FORM = 14,
	NO_LOCATION = 15,
};

/* From 3.11 on: entries whose first byte alone has the top bit, with a form and a length. */
static int64_t line_from_locations(const struct code *code, int64_t position)
{
	int64_t line = code->first_line, end = 0;

	for (size_t at = 0; at < code->table.size; at++) {
		uint8_t first = code->table.data[at], form = first >> 3 & 15;

		if (!(first & 0x80))
			continue;
		if (form == NO_COLUMNS || form == LONG_FORM)
			line += signed_varint(&code->table, at + 1);
		else if (form >= ONE_LINE_FIRST && form != NO_LOCATION)
			line += form - ONE_LINE_FIRST;
		end += (first & 7) + 1;
		if (position < end)
			return form == NO_LOCATION ? 0 : line;
	}
	return 0;
}

static void clear_code(struct code *code)
{
	free(code->name);
	free(code->file);
	buffer_free(&code->table);
}

void python_reader_free(struct python_reader *reader)
{
	struct code *code;

	map_for_each(code, &reader->codes)
		clear_code(code);
	map_clear(&reader->codes);
	reader->bytes = 0;
}

static struct code *add_code(struct python_reader *reader, uint64_t address, uint32_t check,
			     const struct python_code_copy *copy, size_t table_size)
{
	const struct python_layout *layout = &reader->runtime.layout;
	uint64_t key[] = { address, check };
	struct code *code;

	if (reader->bytes > MAX_KEPT_BYTES)
		python_reader_free(reader);
	code = map_obtain(&reader->codes, key, sizeof(key), sizeof(*code), NULL);
	clear_code(code);
	*code = (struct code){
		.name = decode_string(layout, copy->name, MIN(copy->name_size, sizeof(copy->name))),
		.file = decode_string(layout, copy->file, MIN(copy->file_size, sizeof(copy->file))),
		.first_line = copy->first_line,
	};
	reader->bytes += sizeof(*copy) + table_size;
	return code;
}

void python_reader_learn(struct python_reader *reader, const struct code_record *record,
			 size_t size)
{
	size_t table_size = MIN(record->table_size, size - sizeof(*record));
	struct code *code =
		add_code(reader, record->code, record->check, &record->copy, table_size);

	buffer_add(&code->table, record + 1, table_size);
}

static bool is_same_code(struct python_reader *reader, const struct python_frame *frame)
{
	const struct python_layout *layout = &reader->runtime.layout;
	uint64_t code = frame->code;

	if (!reader->quick_checks)
		return frame->check == python_code_check(reader, layout, code);
	return frame->check ==
	       python_quick_check(python_word(reader, code + layout->code_name),
				  python_word(reader, code + layout->code_file),
				  python_word(reader, code + layout->code_table),
				  python_int(reader, code + layout->code_first_line));
}

/* Reads the code object from the process, if it is still the same one. */
static struct code *read_code(struct python_reader *reader, const struct python_frame *frame)
{
	const struct python_layout *layout = &reader->runtime.layout;
	struct python_code_copy copy;
	uint64_t table, size;
	struct code *code;

	if (!is_same_code(reader, frame))
		return NULL;
	table = python_word(reader, frame->code + layout->code_table) + layout->header;
	size = MIN(python_word(reader, table + PYTHON_OBJECT_LENGTH), MAX_TABLE_BYTES);
	python_copy_code(reader, layout, frame->code, &copy);
	/* If the process has ended meanwhile, this must not replace what BPF sent. */
	if (!is_same_code(reader, frame))
		return NULL;
	code = add_code(reader, frame->code, frame->check, &copy, size);
	code->table.size = reader->read(reader->context, table + PYTHON_BYTES_DATA,
					buffer_reserve(&code->table, size), size);
	return code;
}

struct frame python_reader_describe(struct python_reader *reader, const struct python_frame *frame)
{
	uint64_t key[] = { frame->code, frame->check };
	struct code *code = map_find(&reader->codes, key, sizeof(key)), *read = NULL;
	int64_t line;

	/* BPF cannot copy a huge table, nor pages that the process has never touched. */
	if (!code || !code->table.size || !*code->name || !*code->file)
		read = read_code(reader, frame);
	code = read ? read : code;
	if (!code)
		return (struct frame){ .function = "", .file = "", .python = true };
	if (frame->position < 0)
		line = code->first_line;
	else if (reader->runtime.layout.code_body)
		line = line_from_locations(code, frame->position);
	else if (reader->runtime.layout.entry == PYTHON_ENTRY_NAMED)
		line = line_from_starts(code, frame->position);
	else
		line = line_from_pairs(code, frame->position);
	return (struct frame){ .function = code->name,
			       .file = code->file,
			       .line = line > 0 && line <= INT32_MAX ? line : 0,
			       .python = true };
}

bool python_reader_waits_for_gil(struct python_reader *reader, uint64_t futex)
{
	uint64_t gil = python_gil(reader, &reader->runtime);

	return gil && futex - gil < PYTHON_GIL_SIZE;
}

/* The interpreter lists its threads from the newest to the oldest. */
uint64_t python_reader_first_thread(struct python_reader *reader)
{
	struct python_cursor cursor;
	uint64_t oldest = 0;

	python_begin(reader, &reader->runtime, 0, &cursor);
	for (int i = 0; cursor.state && i < PYTHON_STEPS; i++) {
		oldest = cursor.state;
		cursor.state = python_word(reader, oldest + PYTHON_THREAD_NEXT);
	}
	return oldest && !cursor.state
		       ? python_word(reader, oldest + reader->runtime.layout.thread_id)
		       : 0;
}

void python_reader_walk(struct python_reader *reader, uint64_t thread_pointer,
			struct python_frames *frames)
{
	struct python_cursor cursor;

	frames->count = frames->truncated = 0;
	python_begin(reader, &reader->runtime, thread_pointer, &cursor);
	for (int i = 0; i < PYTHON_STEPS && python_step(reader, &reader->runtime, &cursor, frames);)
		i++;
	frames->holds_gil = python_found_holder(reader, &reader->runtime, &cursor);
}
