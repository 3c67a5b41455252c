/* How a wait shows where no traced call does: by a function on a stack, or by who ends a sleep. */
#pragma once

#include "trace/event.h"

/* The frame in which a stack waits for the GPU or for other ranks, or NULL. */
const struct frame *waiting_frame(const struct stack *stack);

/* Whether a thread of this name does nothing but move messages between ranks. */
bool is_transport_thread(const char *comm);
