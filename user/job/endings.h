/*
 * What may explain the end of a process, or of one of its threads: exceptions, a resource that ran
 * out, signals. The process owns it, and all zeros is none.
 */
#pragma once

#include "base/memory.h"
#include "trace/event.h"

struct intake;
struct job_process;

/* An exception, and then each that led to it. */
typedef VEC(struct event *) exception_chain;

struct endings {
	exception_chain exception, thread_exception;
	bool last_is_threads;
	struct event *resource_error; /* the latest */
	struct event *first_signal;   /* of those that came close together, from another process */
	struct event *failed_collective; /* the first of gloo's since its last progress */
};

/* Takes an exception, a resource error, a signal or a failed collective. */
void endings_take(const struct intake *in);

/* The exception that ends the process, or NULL. One that it has trained on after does not. */
const struct event *ending_exception(const struct job_process *process);

void endings_forget(struct endings *endings, int64_t before);
