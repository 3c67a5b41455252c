/*
 * Closes links in the background, many at once: each close waits for the kernel's grace periods,
 * and concurrent closes share them. Safe to use from any thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bpf_link;
struct closer;

/* Either an object or a descriptor. */
struct link {
	struct bpf_link *object;
	int fd;
	bool is_perf_uprobe;
	bool urgent;		       /* it goes ahead of the others */
	void (*closed)(void *context); /* called on a thread of the closer's; may be NULL */
	void *context;
};

struct links {
	struct link *items;
	size_t count, capacity;
};

struct closer *closer_new(void);

/* Takes the links and leaves the list empty. */
void closer_add(struct closer *closer, struct links *links);

/* Closing a perf event holds a lock that opening one needs, so this makes way while some are
 * opened. */
void closer_hold_perf_uprobes(struct closer *closer, bool held);

/* Waits up to `timeout` ns for all to be closed, and returns how many are not. */
size_t closer_wait(struct closer *closer, int64_t timeout);

/* Waits for the rest. */
void closer_free(struct closer *closer);
