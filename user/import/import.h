/* Makes a trace of the files of torch.profiler and nsys (docs/import.md). It warns on stderr. */
#pragma once

#include "import/capture.h"

struct import_totals {
	uint64_t files, events, kernels, transfers, steps;
	bool ranks_from_devices;
};

typedef VEC(char *) import_paths;

/* Adds a file, or those in and under a directory that are named like a profiler's. For free(). */
int import_list(const char *path, import_paths *paths, struct error *err);

/*
 * Adds one file to the trace. Returns -ENODATA if it is too damaged to hold any event, -EINVAL if
 * it is some other kind of file, and another -errno if it cannot be read or the trace written.
 */
int import_file(struct import_output *output, const char *path, struct import_totals *totals,
		struct error *err);
