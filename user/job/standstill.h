/*
 * What a process has been doing since its last progress: whether it gets anywhere all the same, and
 * where each of its threads was last seen. The process owns it, and all zeros is an empty one.
 */
#pragma once

#include "base/clock.h"
#include "base/memory.h"
#include "trace/event.h"

#define QUIET_AFTER (500 * NS_PER_MS) /* nothing here is kept sooner after progress */

struct intake;
struct job_process;
struct model;

struct thread_dump {
	struct event *event;
	int32_t tid;
	bool is_main;
	char comm[16];
};

/* Who does the work. */
enum worker {
	WORKER_MAIN,   /* the main thread in Python, or any that moves data */
	WORKER_PYTHON, /* another thread that runs Python */
	WORKER_NATIVE, /* a thread that does not. It may just as well be spinning */
	WORKERS,
};

struct standstill {
	VEC(struct thread_dump) threads; /* of one round of dumps; idle native ones are left out */
	struct event *sample;		 /* a late one of the main thread */
	/* The main thread's latest call that failed or connected, and its latest on a path that did
	 * not. */
	struct repeated_call {
		struct event *event;
		uint32_t count; /* for the same file or peer, in a row */
	} tried, found;
	int64_t worked_until[WORKERS]; /* 0 if it never has */
	int64_t skipped_round;
	int64_t spun_until[WORKERS], yielded_until;
	int64_t longest_pause; /* from one progress to the next */
	/* If not 0, a process of its job failed or was signalled then, and what came after is a
	 * consequence. */
	int64_t over_at;

	struct work_window {
		int64_t start, work[WORKERS], repeats[WORKERS], yields, bytes, answers;
		uint64_t last_path;
		bool has_slept;
	} window;
};

/* These take samples, times on a CPU, system calls and their counts, ranges, footprints and stack
 * dumps. */
void standstill_take_sample(const struct intake *in);
void standstill_take_running(const struct intake *in, int64_t time);
void standstill_take_bytes(const struct intake *in, int64_t bytes);
void standstill_take_syscall(const struct intake *in);
void standstill_take_range(const struct intake *in);
void standstill_take_footprint(const struct intake *in);
void standstill_take_dump(const struct intake *in);

/* The process has failed, or was told to end: this keeps the state of its whole job. */
void standstill_end(struct model *model, const struct job_process *process, int64_t time);

/* At progress. It keeps only `longest_pause`. */
void standstill_clear(struct standstill *standstill);

/* The call that the main thread makes over and over, or NULL. */
const struct event *standstill_polled(const struct standstill *standstill);

/* NULL if there is no dump of it. */
const struct thread_dump *standstill_main(const struct standstill *standstill);
