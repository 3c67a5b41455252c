#include "sources/stacks/store.h"

#include "base/text.h"

#define AUTOGRAD_THREAD "pt_autograd_"
#define MAX_WAITING 1024
#define MAX_AGE 3

struct process_stacks *stack_store_find(const struct stack_store *store,
					const struct traced_process *process)
{
	return map_find_id(&store->processes, process->image);
}

void process_stacks_map(struct process_stacks *stacks, const struct traced_mapping *mapping)
{
	if (mapping->binary)
		stack_reader_map(&stacks->reader, mapping->start, mapping->end, mapping->offset,
				 mapping->binary);
}

struct process_stacks *stack_store_obtain(struct stack_store *store,
					  const struct traced_process *process)
{
	bool added;
	struct process_stacks *stacks =
		map_obtain_id(&store->processes, process->image, sizeof(*stacks), &added);

	if (added) {
		stack_reader_init(&stacks->reader, &store->tables, process->process.pid);
		vec_for_each(mapping, &process->mappings)
			process_stacks_map(stacks, mapping);
	}
	return stacks;
}

void stack_store_drop(struct stack_store *store, struct process_stacks *stacks)
{
	struct waiting_stack *waiting;

	map_for_each(waiting, &stacks->waiting)
		free(waiting_remove(stacks, waiting));
	free(stacks->fatal);
	free(stacks->backward);
	stack_reader_free(&stacks->reader);
	map_remove(&store->processes, stacks);
}

void stack_store_free(struct stack_store *store)
{
	struct process_stacks *stacks;

	map_for_each(stacks, &store->processes)
		stack_store_drop(store, stacks);
}

void stack_store_expire(struct stack_store *store)
{
	struct process_stacks *stacks;
	struct waiting_stack *waiting;

	map_for_each(stacks, &store->processes) {
		map_for_each(waiting, &stacks->waiting) {
			if (++waiting->age > MAX_AGE)
				free(waiting_remove(stacks, waiting));
		}
	}
}

struct stack *process_stacks_complete(const struct process_stacks *stacks,
				      const struct traced_thread *thread, struct stack *stack)
{
	const struct stack *caller = stacks->backward;
	VEC(struct frame) frames = { 0 };
	struct stack *whole;

	if (!stack || !caller || !text_starts_with(thread->comm, AUTOGRAD_THREAD))
		return stack;
	for (uint32_t i = 0; i < stack->frame_count; i++)
		*vec_add(&frames) = stack->frames[i];
	for (uint32_t i = 0; i < caller->frame_count; i++) {
		if (caller->frames[i].python)
			*vec_add(&frames) = caller->frames[i];
	}
	whole = stack_clone(
		&(struct stack){ frames.items, (uint32_t)frames.count, caller->truncated });
	vec_free(&frames);
	free(stack);
	return whole;
}

struct waiting_stack *waiting_find(const struct process_stacks *stacks, pid_t tid, int64_t start)
{
	int64_t key[] = { tid, start };

	return map_find(&stacks->waiting, key, sizeof(key));
}

void waiting_put(struct process_stacks *stacks, pid_t tid, int64_t start, struct stack *stack,
		 int64_t taken)
{
	int64_t key[] = { tid, start };
	struct waiting_stack *waiting;

	if (map_count(&stacks->waiting) >= MAX_WAITING)
		free(waiting_remove(stacks, map_first(&stacks->waiting)));
	waiting = map_obtain(&stacks->waiting, key, sizeof(key), sizeof(*waiting), NULL);
	free(waiting->stack);
	*waiting = (struct waiting_stack){ stack, taken };
}

struct stack *waiting_remove(struct process_stacks *stacks, struct waiting_stack *waiting)
{
	struct stack *stack = waiting->stack;

	map_remove(&stacks->waiting, waiting);
	return stack;
}
