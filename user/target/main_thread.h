/*
 * Looks at a process's main thread with no more than the rights of its own user: through /proc,
 * and through its memory where that may be read. The process is never stopped. For one thread.
 */
#pragma once

#include "target/procfs.h"
#include "target/stack_reader.h"

#define SYSCALL_ARGUMENTS 6

/* The files that the readers of one job share. All zeros is an empty set; it outlives them. */
struct shared_binaries {
	struct map binaries; /* by device and inode -> struct binary *, or NULL */
	struct map tables;
};

struct main_thread {
	struct stack_reader reader;
	struct shared_binaries *shared;
	bool may_read; /* its memory */
};

struct thread_look {
	struct task_stat stat;
	int syscall; /* -1 if it is in none, or that is not shown */
	uint64_t arguments[SYSCALL_ARGUMENTS];
	char kernel_function[64]; /* that it sleeps in, or "" */
	struct stack *stack;	  /* for free(), or NULL. Only Python's frames while it runs */
};

/* It must stay where it is. */
void main_thread_open(struct main_thread *thread, struct shared_binaries *shared, pid_t pid);
void main_thread_close(struct main_thread *thread);

/* Returns false if the process has gone. */
bool main_thread_look(struct main_thread *thread, struct thread_look *look);

void shared_binaries_free(struct shared_binaries *shared);
