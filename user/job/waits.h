/* How a wait shows where no traced call does: by a function on a stack, or by who ends a sleep. */
#pragma once

#include "trace/event.h"

/* The frame in which a stack waits for the GPU or for other ranks, or NULL. */
const struct frame *waiting_frame(const struct stack *stack);

/* Whether a thread of this name does nothing but move messages between ranks. */
bool is_transport_thread(const char *comm);

/* The frame in which a thread waits for the other ranks to join its job, or NULL. */
const struct frame *rendezvous_frame(const struct stack *stack);

/* The collective that a thread waits for, as torch.distributed names it, or NULL. */
const char *operation_of_stack(const struct stack *stack);
bool is_exchange(const char *operation); /* a send or a receive */

bool stack_calls_collective(const struct stack *stack); /* by name, in Python */
bool stack_synchronises(const struct stack *stack);
bool stack_waits_for_gpu(const struct stack *stack);
bool stack_is_in_openmp(const struct stack *stack); /* which may be NULL */
