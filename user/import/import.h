/* Makes a trace of the files of torch.profiler and nsys (docs/import.md). It warns on stderr. */
#pragma once

#include "import/capture.h"

struct import_totals {
	uint64_t files, events, kernels, transfers, steps;
	bool ranks_from_devices;
};

typedef VEC(char *) import_paths;

/* All zeros is an empty list. */
struct import_inputs {
	import_paths paths;
	VEC(bool) is_named; /* for each path: not merely found in a directory */
};

/* Adds a file, or those in and under a directory that are named like a profiler's. */
int import_inputs_add(struct import_inputs *inputs, const char *path, struct error *err);
void import_inputs_free(struct import_inputs *inputs);

/*
 * Adds the files to the trace, in their order. One rank that was killed, or a directory's other
 * files, do not keep the rest from being read.
 */
int import_all(const struct import_inputs *inputs, struct import_output *output,
	       struct import_totals *totals, struct error *err);
