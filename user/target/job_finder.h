/*
 * Finds the training and serving jobs of this machine from /proc alone. A process belongs to one if
 * it maps a framework or a GPU or collective library, or was started as a rank. Without privileges
 * it sees only the caller's own processes. For any one thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/memory.h"

struct job_query {
	/* Takes a file's base name, as sources_mark_job() does. Frameworks are known here. */
	bool (*marks_job)(const char *library);
	const char *slurm_job; /* only the processes of the Slurm job with this id; may be NULL */
};

struct found_process {
	pid_t pid;
	int32_t rank, local_rank;
	int32_t local_world_size; /* how many ranks its launcher started here. Each may be -1 */
};

struct found_job {
	/* To attach to: the launchers, or else the ranks. None is a descendant of another. */
	VEC(pid_t) roots;
	VEC(pid_t) members; /* the roots and all their descendants */
	/* The ranks, or in a job without any, the members that map one of its libraries. */
	VEC(struct found_process) processes;
	size_t ranks;	   /* those on this machine that have a rank's variables */
	char *description; /* "torchrun (pid 812), 8 ranks", safe on a terminal */
};

struct found_jobs {
	VEC(struct found_job) jobs; /* in order of pid */
	size_t unreadable;	    /* processes that only root or another user may look at */
};

/* Overwrites `found`, which the caller then frees. */
void job_finder_search(struct found_jobs *found, const struct job_query *query);
void found_jobs_free(struct found_jobs *found);
