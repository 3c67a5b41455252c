/*
 * Unwinds native stacks of one process with libdw, from copied registers and stack bytes. The
 * process is never stopped, and may be gone.
 */
#pragma once

#include <sys/types.h>

#include "base/map.h"
#include "stacks/stack_records.h"
#include "target/binary.h"

#define NATIVE_DEPTH 128

struct unwinder;

/* The memory from the stack pointer up. */
struct stack_slice {
	const uint8_t *bytes;
	size_t size;
};

struct native_frame {
	const struct binary *binary; /* NULL for code that is in no file */
	const char *function;
	uint64_t address; /* as linked */
	uint64_t stack_pointer;
};

/* A frame lasts only as long as its visit. */
typedef void native_visitor(void *context, const struct native_frame *frame);

/* `tables` starts out empty, is shared by all unwinders of one thread and outlives them. */
struct unwinder *unwinder_new(struct map *tables, pid_t pid);
void unwinder_free(struct unwinder *unwinder);

/* Notes executable memory, in place of whatever it overlaps. */
void unwinder_map(struct unwinder *unwinder, uint64_t start, uint64_t end, uint64_t offset,
		  struct binary *binary);

/* Visits frames from the innermost on. Returns whether it reached the outermost. */
bool unwinder_walk(struct unwinder *unwinder, const struct stack_copy *copy,
		   struct stack_slice slice, native_visitor *visit, void *context);

/* What turns a linked address into the process's own, from one executable mapping of the file. */
bool mapping_bias(const struct binary *binary, uint64_t start, uint64_t offset, uint64_t *bias);
