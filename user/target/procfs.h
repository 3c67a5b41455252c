/* What /proc shows a process's own user, with no privileges. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define NOT_SHOWN UINT64_MAX

/* Of /proc/PID/stat, or of a thread's. */
struct task_stat {
	char comm[16];
	char state;
	pid_t ppid;
	uint64_t minor_faults, major_faults, threads, resident_pages;
	uint64_t start_time;  /* ns since boot */
	uint64_t stack_start; /* changes with every exec */
	int exit_status;      /* of a zombie */
};

/* `tid` is 0 for the whole process. Returns false if it has gone. */
bool task_stat_read(pid_t pid, pid_t tid, struct task_stat *stat);

/* The number after `label` in a text such as /proc/PID/io, or NOT_SHOWN. */
uint64_t labelled_number(const char *text, const char *label);

/* Visits the entries of a directory whose names are numbers. */
void each_numbered(const char *directory, void (*visit)(void *context, pid_t id), void *context);

/* The inode of a process's network namespace, or 0. */
uint64_t network_namespace_of(pid_t pid);

/*
 * `pid`, or if its main thread has exited, another thread: /proc shows no memory through the first.
 */
pid_t living_thread(pid_t pid);
