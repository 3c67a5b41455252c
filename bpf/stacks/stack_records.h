/* The records and settings of stacks. Stack bytes stop in the tracer; only frames reach a file. */
#pragma once

#include "python/python.h"

enum {
	RECORD_CODE = FIRST_RECORD(SOURCE_STACK),
	RECORD_STACK,
	RECORD_SAMPLE, /* a stack that is an event in itself */
};

/* Registers go by their DWARF numbers, with the program counter last. */
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define STACK_REGISTERS 17
#define STACK_POINTER 7
#else
#define STACK_REGISTERS 33
#define STACK_POINTER 31
#define STACK_LINK_REGISTER 30
#endif
#define STACK_PC (STACK_REGISTERS - 1)

#define STACK_RETURNS 8
#define STACK_RED_ZONE 128
#define STACK_PAGE 4096
#define STACK_BYTES (8 * STACK_PAGE)
#define STACK_PROCESSES 8192
#define INSPECTED_THREADS 256 /* at a time */
#define STACK_CODES 16384
#define CODE_TABLE_SMALL 1024
#define CODE_TABLE_LARGE 32768

struct thread_registers {
	__u64 values[STACK_REGISTERS];
	__u64 thread_pointer;
	/* A pending return probe has replaced a return address with the trampoline's. */
	__u64 trampoline;
	struct {
		__u64 stack_pointer, address;
	} returns[STACK_RETURNS]; /* innermost first */
};

struct stack_copy {
	struct thread_registers registers;
	struct python_frames python;
	/* In an epilogue, unwind tables still place a popped register here. */
	__u8 below[STACK_RED_ZONE];
};

/* Followed by room for the bytes from the stack pointer up. */
struct stack_record {
	struct record head; /* detail: the signal that the thread dies of, or 0 */
	__u64 event_start;  /* of the event that it belongs to */
	__u64 size;	    /* of the bytes that could be copied */
	struct stack_copy copy;
};

/*
 * Sent ahead of the first stack that holds a code object, since the process or the object may be
 * gone before user space could look. Followed by room for the line table.
 */
struct code_record {
	struct record head;
	__u64 code;
	__u32 check, table_size;
	struct python_code_copy copy;
};

/* Beyond enum stack_wish. */
enum {
	STACK_IF_SIGNAL = 1 << 4,
	STACK_IF_OPEN = 1 << 5,
	STACK_ON_ATTACH = 1 << 6,
};

struct stack_settings {
	__u64 wishes;
	__u64 slow_sync; /* ns */
};

/* What the task iterator tells of a thread. */
struct thread_report {
	__u32 tid, state, on_cpu;
	__s32 syscall; /* or -1 */
	__u64 arguments[4];
	__u64 switches;
	struct thread_registers registers;
};

/* What the iterator of descriptors tells of a pipe or a socket. */
struct channel_report {
	__u32 pid, fd;
	__u64 inode;
	__u64 object, peer_object; /* stand for a pipe or a Unix socket, and for its other end */
	struct socket_peer local, peer;
	__u8 is_socket, listens, writes;
};
