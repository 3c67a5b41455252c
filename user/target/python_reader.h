/*
 * Turns the frames of one CPython process into functions, files and lines. Code objects come from
 * the copies that BPF sent or else from the process's memory, and may be garbage either way.
 */
#pragma once

#include "base/map.h"
#include "stacks/stack_records.h"
#include "trace/event.h"

/* The caller fills in the first four members and zeroes the rest. */
struct python_reader {
	struct python_runtime runtime;
	/* Returns how many bytes there were. */
	size_t (*read)(void *context, uint64_t address, void *to, size_t size);
	void *context;
	bool quick_checks; /* frames bear python_quick_check(), not python_code_check() */

	struct map codes;
	size_t bytes;
};

void python_reader_free(struct python_reader *reader);

/* Whether a thread that sleeps on this address is waiting for the GIL. */
bool python_reader_waits_for_gil(struct python_reader *reader, uint64_t futex);

/* Stands for the thread pointer of the thread that started the interpreter; 0 if there is none. */
uint64_t python_reader_first_thread(struct python_reader *reader);

/* Walks a thread. If it is running, the frames may be from more than one moment. */
void python_reader_walk(struct python_reader *reader, uint64_t thread_pointer,
			struct python_frames *frames);

/* Keeps a code object that BPF copied. `size` is that of the whole record. */
void python_reader_learn(struct python_reader *reader, const struct code_record *record,
			 size_t size);

/* The strings last until the reader is next used. What cannot be read is "" or 0. */
struct frame python_reader_describe(struct python_reader *reader, const struct python_frame *frame);
