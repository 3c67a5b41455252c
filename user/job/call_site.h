/* The one frame of a stack that its owner could change. */
#pragma once

#include "base/buffer.h"
#include "trace/event.h"

/*
 * The innermost Python frame outside installed packages; failing that, the innermost Python frame;
 * failing that, the innermost native one outside GPU and system libraries. NULL for no stack.
 */
const struct frame *call_site(const struct stack *stack);

/* Whether it is Python outside installed packages. */
bool site_is_users(const struct frame *frame);
/* By torch.compile or torch.fx, as a part of the model. */
bool site_is_generated(const struct frame *frame);

bool stack_has_python(const struct stack *stack); /* which may be NULL */

/* Less those that a forked child has from its parent. */
struct stack own_frames(const struct stack *stack);

/* Appends that frame as "function (file:line)", if there is a stack. */
void describe_site(const struct stack *stack, struct buffer *out);
