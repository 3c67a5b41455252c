/* Reads a foreign file of any format into a timeline. Several threads may each load one. */
#pragma once

#include "base/error.h"
#include "import/timeline.h"

/*
 * The timeline is for timeline_free() in any case. Returns -ENODATA if the file is too damaged to
 * hold any event, -EINVAL if it is some other kind of file, and another -errno if it cannot be
 * read.
 */
int timeline_load(struct timeline *timeline, const char *path, struct error *err);
