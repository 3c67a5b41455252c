/*
 * Watches the ranks of jobs for a second without privileges, and sums up where each one's main
 * thread was. A watch owns all that it points to, except the jobs that were found.
 */
#pragma once

#include "base/buffer.h"
#include "target/job_finder.h"
#include "target/main_thread.h"

#define PLACE_STOPPED "stopped"
#define PLACE_UNINTERRUPTIBLE "uninterruptible"

/* Where a main thread was in some of the looks. The texts are not escaped. */
struct watched_place {
	const char *state;   /* "running", "blocked", "exiting", or one of the above */
	const char *call;    /* the system call, or else the kernel's function, or "" */
	const char *subject; /* the path of the call's descriptor, or "" */
	const char *where;   /* "load (train.py:12)", or "" */
	struct stack *stack; /* of the first such look, or NULL */
	unsigned looks;
};

struct watched_rank {
	struct found_process process;
	bool ended;
	int exit_status; /* as wait() gives it; -1 unless it is a zombie */
	bool stacks_refused;
	unsigned looks, looks_waiting;	   /* the second: for other ranks, or for its GPU */
	struct map places;		   /* -> struct watched_place */
	const struct watched_place *usual; /* NULL if it was never seen alive */
	/* Shares of one CPU, or NAN: all its threads ran, and its main thread waited to. */
	double cpu, cpu_wait;
};

struct zombie {
	pid_t pid;
	struct task_stat stat;
	bool is_sibling; /* of a rank */
};

struct watched_job {
	const struct found_job *found;
	VEC(struct watched_rank) ranks; /* in order */
	VEC(struct zombie) zombies;	/* that had ended before the watch, so have no known rank */
};

struct watch {
	VEC(struct watched_job) jobs;
	int64_t duration;
	struct map texts;
};

void watch_jobs(struct watch *watch, const struct found_jobs *found);
void watch_free(struct watch *watch);

/* Appends "blocked in read on pipe:[7] at load (train.py:12)". */
void watched_place_describe(const struct watched_place *place, struct buffer *out);
