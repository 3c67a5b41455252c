/*
 * Library discovery without a tracepoint on system calls: perf events tell of each file that is
 * mapped as code, and of each exec. They come in the rings' batches, as a struct code_map_record.
 */
#pragma once

#include "kernel/kernel.h"

struct code_map_record {
	struct record head; /* tid: a pid, in or out of scope; detail: 1 for the start of an exec */
	uint64_t start, size, offset, inode;
	char path[];
};

struct code_feed;

/*
 * Before the rings start. With `urgent`, each record wakes the draining thread. Free the feed also
 * after a failure, once the rings have stopped.
 */
int code_feed_open(struct code_feed **opened, struct kernel *kernel, bool urgent,
		   struct error *err);
void code_feed_free(struct code_feed *feed);
