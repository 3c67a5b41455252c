/* What a thread in a stack dump is waiting for, from its system call and its innermost frames. */
#pragma once

#include "job/standstill.h"

enum wait_kind {
	WAIT_RUNNING, /* for nothing: it computes, or spins */
	WAIT_STOPPED,
	WAIT_GIL,
	WAIT_SLEEP,
	WAIT_LOCK, /* a futex: a lock, a queue or a condition */
	WAIT_CHILD,
	WAIT_FILE_LOCK,
	WAIT_FILE,
	WAIT_TERMINAL,
	WAIT_PIPE,     /* or a Unix socket */
	WAIT_PEER,     /* a connected Internet socket */
	WAIT_LISTENER, /* for a connection */
	WAIT_EVENTS,   /* in an event loop, on none of those */
	WAIT_OTHER,
};

/* Who could end a wait. */
enum {
	BY_THREADS = 1 << 0,
	BY_CHILDREN = 1 << 1,
};

/* A function of a library that says more than the system call under it. */
struct python_wait {
	const char *file, *function;
	const char *what; /* completes "waits for" */
	unsigned ended_by;
	bool is_loaders, is_servers;
	bool is_final; /* it says more than the functions around it too */
};

enum wait_kind wait_kind_of(const struct event *dump);

/* The outermost such function inside the user's own innermost frame, or NULL. */
const struct python_wait *python_wait_of(const struct event *dump);

/* Whether the thread is somewhere inside the user's code, other than by having been forked there.
 */
bool runs_users_code(const struct event *dump);
bool was_forked(const struct event *dump);
