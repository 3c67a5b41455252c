/*
 * What the stack module keeps: a reader for each process that has needed one, and the stacks that
 * wait for their events. All zeros is empty. For the event thread.
 */
#pragma once

#include "capture/module.h"
#include "target/stack_reader.h"

struct stack_store {
	struct map tables;
	struct map processes; /* struct process_stacks, by image */
};

struct waiting_stack {
	struct stack *stack; /* NULL while it is only wanted */
	int64_t taken;
	unsigned age; /* checkpoints since its event was last seen open */
};

struct process_stacks {
	struct stack_reader reader;
	struct map waiting; /* by thread and start of the event, oldest first */
	struct stack *fatal;
	struct stack *backward; /* of the latest call for a backward pass */
};

void stack_store_free(struct stack_store *store);

struct process_stacks *stack_store_find(const struct stack_store *store,
					const struct traced_process *process); /* or NULL */
struct process_stacks *stack_store_obtain(struct stack_store *store,
					  const struct traced_process *process);
void stack_store_drop(struct stack_store *store, struct process_stacks *stacks);

/* At each checkpoint. An event that is lost or filtered never comes for its stack. */
void stack_store_expire(struct stack_store *store);

void process_stacks_map(struct process_stacks *stacks, const struct traced_mapping *mapping);

/* Takes over `stack`. That of an autograd thread goes on with the Python frames that it works for.
 */
struct stack *process_stacks_complete(const struct process_stacks *stacks,
				      const struct traced_thread *thread, struct stack *stack);

struct waiting_stack *waiting_find(const struct process_stacks *stacks, pid_t tid, int64_t start);
/* Takes over `stack`. */
void waiting_put(struct process_stacks *stacks, pid_t tid, int64_t start, struct stack *stack,
		 int64_t taken);
/* Returns the stack, for free(). */
struct stack *waiting_remove(struct process_stacks *stacks, struct waiting_stack *waiting);
