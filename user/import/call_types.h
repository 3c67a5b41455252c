/* The types of a foreign file's calls, with the names, sources and categories that `record` gives.
 */
#pragma once

#include "base/map.h"
#include "trace/schema.h"

/* `types` starts out empty, owns them, and is freed by map_clear(). `name` is CUDA's or NCCL's. */
const struct event_type *call_type(struct map *types, const char *name);
