/*
 * A libFuzzer target for exceptions: the walker that BPF runs, and the text that is made of its
 * copy.
 *
 * The first byte chooses a version. The rest is the memory of the process, repeated over the low
 * addresses so that small numbers are valid pointers. It is also taken as a record, and as a
 * message.
 */
#include <stdlib.h>

#include "base/memory.h"
#include "fuzz.h"
#include "interpreter.h"
#include "target/python_exception.h"

#define THREAD_STATE 2048

static bool python_peek(void *memory, void *to, size_t size, uint64_t address)
{
	return read_memory(memory, address, to, size) == size;
}

#include "python/walk.h"

#include "python/exception_walk.h"

static void check_message(const char *message)
{
	struct exception quoted = { 0 };
	char *stored = message_to_store(message);

	if (strlen(stored) > MESSAGE_LIMIT)
		abort();
	if (exception_find_quoted(&quoted, message) && quoted.frame_count > EXCEPTION_FRAMES)
		abort();
	exception_free(&quoted);
	free(stored);
}

static void describe(struct python_reader *reader, const struct exception_record *record,
		     size_t size)
{
	struct exception exception = { 0 };

	exception_describe(&exception, reader, record, size);
	if (exception.frame_count > EXCEPTION_FRAMES ||
	    strlen(exception.type) > EXCEPTION_TYPE_SIZE)
		abort();
	check_message(exception.message);
	exception_free(&exception);
}

static void copy(struct python_reader *reader, struct raised *raised)
{
	struct exception_record *record = xcalloc(1, sizeof(*record) + EXCEPTION_TEXT_SIZE);
	const struct python_layout *layout = &reader->runtime.layout;
	struct python_exception *out = &record->exception;
	void *memory = reader->context;
	__u64 objects[3];
	bool is_long;

	python_add_passed_frame(memory, &reader->runtime, out,
				python_frame_in(memory, layout, THREAD_STATE));
	for (int i = 0; i < 2 * EXCEPTION_FRAMES &&
			python_follow_traceback(memory, &reader->runtime, raised, out);
	     i++)
		;
	python_copy_type_name(memory, layout, raised->type, out->type);
	python_find_arguments(memory, layout, raised, objects);
	python_copy_value(memory, layout, objects[0], &out->first, out->first_text,
			  sizeof(out->first_text));
	python_copy_value(memory, layout, objects[1], &out->second, out->second_text,
			  sizeof(out->second_text));
	python_copy_value(memory, layout, objects[2], &out->file, out->file_text,
			  sizeof(out->file_text));
	is_long = out->first.is_cut;
	if (is_long)
		python_copy_text(memory, layout, objects[0], &out->first, (__u8 *)(record + 1),
				 EXCEPTION_TEXT_SIZE);
	describe(reader, record, sizeof(*record) + (is_long ? EXCEPTION_TEXT_SIZE : 0));
	free(record);
}

static void take_as_text(struct python_reader *reader, struct memory memory)
{
	size_t size = MAX(memory.size, sizeof(struct exception_record));
	char *bytes = xcalloc(1, size + 1);

	memcpy(bytes, memory.bytes, memory.size);
	describe(reader, (const struct exception_record *)bytes, size);
	check_message(bytes);
	free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct memory memory = { data + 1, size - 1 };
	struct python_reader reader = { .read = read_memory, .context = &memory };
	const struct python_layout *layout = size < 2 ? NULL : layout_chosen_by(data[0]);
	struct raised raised;

	if (!layout)
		return 0;
	reader.runtime.layout = *layout;
	reader.runtime.code_type = python_word(&memory, 0);
	raised = python_raised_in(&memory, layout, THREAD_STATE);
	for (int i = 0; i < EXCEPTION_LINKS; i++) {
		copy(&reader, &raised);
		if (python_follow_cause(&memory, layout, &raised) == LINK_PASSING)
			break;
	}
	take_as_text(&reader, memory);
	python_reader_free(&reader);
	return 0;
}
