/*
 * A libFuzzer target for the CPython frame reader, which is also the walker that BPF runs.
 *
 * The first byte chooses a version. The rest is the memory of the process, repeated over the low
 * addresses so that small numbers are valid pointers, and also a code record as BPF would send it.
 */
#include <stdlib.h>

#include "base/memory.h"
#include "fuzz.h"
#include "interpreter.h"
#include "target/python_reader.h"

static void describe(struct python_reader *reader, const struct python_frame *frame)
{
	struct frame described = python_reader_describe(reader, frame);
	struct python_code_copy copy;

	/* A character of one byte can take two in UTF-8. */
	if (strlen(described.function) > 2 * sizeof(copy.name) ||
	    strlen(described.file) > 2 * sizeof(copy.file))
		abort();
}

static void take_as_record(struct python_reader *reader, struct memory memory)
{
	size_t size = MAX(memory.size, sizeof(struct code_record));
	struct code_record *record = xcalloc(1, size);

	memcpy(record, memory.bytes, memory.size);
	python_reader_learn(reader, record, size);
	describe(reader, &(struct python_frame){ .code = record->code,
						 .check = record->check,
						 .position = (int32_t)record->head.tid });
	free(record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct memory memory;
	struct python_reader reader = { .read = read_memory, .context = &memory };
	const struct python_layout *layout;
	struct python_frames frames;

	if (size < 2)
		return 0;
	memory = (struct memory){ data + 1, size - 1 };
	layout = layout_chosen_by(data[0]);
	if (!layout)
		return 0;
	reader.runtime.layout = *layout;
	python_reader_walk(&reader, 2048, &frames);
	if (frames.count > PYTHON_DEPTH)
		abort();
	for (size_t i = 0; i < frames.count; i++)
		describe(&reader, &frames.frames[i]);
	take_as_record(&reader, memory);
	python_reader_free(&reader);
	return 0;
}
