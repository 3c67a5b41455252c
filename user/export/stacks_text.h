/* A stack dump, for people and as JSON. */
#pragma once

#include "analysis/stack_groups.h"
#include "base/buffer.h"

void stacks_text(struct buffer *out, const struct stack_groups *groups);

/* The keys of `notes` are remarks on what could not be seen. */
void stacks_json(struct buffer *out, const struct stack_groups *groups, const struct map *notes);
