/* A stack dump, for people and as JSON. */
#pragma once

#include "analysis/stack_groups.h"
#include "base/buffer.h"

/* `waits` is what describe_waits() has said. With `all`, idle threads are shown too. */
void stacks_text(struct buffer *out, const struct stack_groups *groups, const char *waits,
		 bool all);

/* The keys of `notes` are remarks on what could not be seen. */
void stacks_json(struct buffer *out, const struct stack_groups *groups, const char *waits,
		 const struct map *notes);
