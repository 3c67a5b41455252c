/* Writes finished timelines into one trace, each as a capture of its own. */
#pragma once

#include "import/timeline.h"

/* Set `fd`, which stays the caller's, and zero the rest. */
struct import_output {
	int fd;
	uint64_t bytes;
	struct map ranks_by_pid; /* of the unnamed hosts */
	struct map captures;	 /* those that were written, by host and start */
	struct map numbered;	 /* the ranks given to processes that have none, by host and pid */
};

/* Returns 1, having written nothing, if the same file was written before. */
int capture_write(struct import_output *output, struct timeline *timeline, const char *path,
		  struct error *err);
void import_output_free(struct import_output *output);
