/*
 * The formats that can be imported. Each fills an empty timeline, and returns 0 or -errno. What is
 * whole of a damaged file is no failure, and neither is a limit: the timeline says so.
 */
#pragma once

#include <zlib.h>

#include "import/timeline.h"

/* torch.profiler's JSON. */
int kineto_read(struct timeline *timeline, gzFile file, const char *path, struct error *err);

/* An SQLite export of Nsight Systems, at `database`. `path` is for messages. */
int nsys_read(struct timeline *timeline, const char *database, const char *path, struct error *err);
