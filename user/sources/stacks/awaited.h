/*
 * What a blocked thread waits for, from the arguments of its system call: a file, a peer, a child,
 * a lock, and who is at the other end. For one round of stack dumps, on the event thread.
 */
#pragma once

#include "capture/module.h"
#include "kernel/paths.h"
#include "sources/stacks/inspector.h"
#include "target/file_locks.h"
#include "target/mounts.h"

/* The caller fills in the first two members and zeroes the rest. */
struct awaited {
	struct capture *capture;
	struct inspector *inspector;

	bool is_listed;
	struct buffer channels; /* struct channel_report, of all traced processes */
	struct file_locks locks;
	struct map texts;
};

/* Adds fields to the thread's stack dump. Their texts last for the round. */
void awaited_describe(struct awaited *awaited, const struct traced_thread *thread,
		      const struct inspected_thread *seen, struct event *dump);

void awaited_free(struct awaited *awaited);
