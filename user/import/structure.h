/* Works out what a foreign file only implies, as the recorder would have seen it. */
#pragma once

#include "import/timeline.h"

/* Each takes a sorted timeline, and leaves it sorted. */

/* Steps, backward passes and the forward passes that have no label. */
void find_steps(struct timeline *timeline);

/* A SPAN_COLLECTIVE for each call of NCCL. The calls that it holds become nested. */
void find_collectives(struct timeline *timeline);

/* After timeline_join_launches(): gives each kernel the collective that launched it. */
void join_collectives(struct timeline *timeline);

bool is_nccl_kernel(const char *name);
/* NCCL's name for one of PyTorch's types, or the text itself; and its bytes, or 0. */
const char *dtype_of(const char *text, int64_t *bytes);
