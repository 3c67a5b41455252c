/* Makes stacks of one process from copies: native and Python frames, merged and named. */
#pragma once

#include "target/python_build.h"
#include "target/python_reader.h"
#include "target/unwind.h"

struct stack_reader {
	pid_t pid;
	struct unwinder *unwinder;
	const struct binary *interpreter; /* NULL unless Python frames can be read */
	struct python_reader python;
};

/* A reader must stay where it is. `tables` is as for unwinder_new(). */
void stack_reader_init(struct stack_reader *reader, struct map *tables, pid_t pid);
void stack_reader_free(struct stack_reader *reader);

/* Notes executable memory. */
void stack_reader_map(struct stack_reader *reader, uint64_t start, uint64_t end, uint64_t offset,
		      struct binary *binary);

/* The stack owns its strings, in one allocation for free(). */
struct stack *stack_reader_resolve(struct stack_reader *reader, const struct stack_copy *copy,
				   struct stack_slice slice);

/* The same where no registers are known. */
struct stack *stack_reader_resolve_python(struct stack_reader *reader,
					  const struct python_frames *python);

/* The same for a record of `size` bytes that BPF sent. */
struct stack *stack_reader_resolve_record(struct stack_reader *reader,
					  const struct stack_record *record, size_t size);

struct stack *stack_clone(const struct stack *stack);
