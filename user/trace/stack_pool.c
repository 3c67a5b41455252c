#include "trace/stack_pool.h"

#define MOST_BYTES (8U << 20)

struct pooled_stack {
	struct stack stack;
	struct frame frames[];
};

const struct stack *stack_pool_find(const struct stack_pool *pool, uint64_t key)
{
	return map_find_id(&pool->stacks, key);
}

static const char *keep_text(struct stack_pool *pool, const char *text)
{
	bool added;
	const void *kept = map_obtain_text(&pool->texts, text, 0, &added);

	pool->bytes += added ? strlen(text) + MAP_ENTRY_BYTES : 0;
	return map_key(kept);
}

const struct stack *stack_pool_add(struct stack_pool *pool, const struct stack *stack)
{
	size_t size = sizeof(struct pooled_stack) + stack->frame_count * sizeof(struct frame);
	struct pooled_stack *copy;
	bool added;

	if (pool->bytes > MOST_BYTES)
		return NULL;
	copy = map_obtain_id(&pool->stacks, stack->key, size, &added);
	if (!added)
		return &copy->stack;
	pool->bytes += size + MAP_ENTRY_BYTES;
	copy->stack = *stack;
	copy->stack.frames = copy->frames;
	copy->stack.lasting = &copy->stack;
	for (uint32_t i = 0; i < stack->frame_count; i++) {
		copy->frames[i] = stack->frames[i];
		copy->frames[i].function = keep_text(pool, stack->frames[i].function);
		copy->frames[i].file = keep_text(pool, stack->frames[i].file);
	}
	return &copy->stack;
}

void stack_pool_free(struct stack_pool *pool)
{
	map_clear(&pool->stacks);
	map_clear(&pool->texts);
	pool->bytes = 0;
}
