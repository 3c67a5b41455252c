/*
 * Where threads are right now, without stopping them. A thread that is off its CPU is read from
 * outside and then checked not to have run; one that is on a CPU is caught by a one-shot timer.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "target/stack_reader.h"

struct inspected_thread {
	/* The caller fills in these two and zeroes the rest. */
	struct stack_reader *reader;
	pid_t tid;

	struct stack *stack; /* for free(); NULL if the thread has gone */
	enum thread_activity activity;
	const char *syscall; /* that it is blocked in, or NULL */
	int syscall_number;
	uint64_t arguments[4];
	bool uninterruptible;
	bool holds_gil, awaits_gil;
};

struct inspector;

int inspector_open(struct inspector **inspector, struct error *err);
void inspector_close(struct inspector *inspector);

int inspector_read(struct inspector *inspector, struct inspected_thread *threads, size_t count,
		   struct error *err);

/* Appends a struct channel_report for each pipe and socket of these processes. */
void inspector_list_channels(struct inspector *inspector, const pid_t *pids, size_t count,
			     struct buffer *out);
