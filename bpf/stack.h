/* Where the core programs let stacks be taken. Each is called just before its event's record. */
#pragma once

#include "core.h"

/* A call is about to be emitted: on return, or on entry if it has no return probe. */
static __always_inline void stack_on_call(struct pt_regs *regs, const struct control *ctl,
					  struct thread_state *thread, const struct call_spec *spec,
					  const struct call_record *call)
{
}
