/*
 * The stacks that one thread has read, by their keys. A job has the same ones in every chunk and on
 * every host, so each is put together only once. It lasts as long as the reader. All zeros
 * is an empty pool.
 */
#pragma once

#include "base/map.h"
#include "trace/event.h"

struct stack_pool {
	struct map stacks, texts;
	size_t bytes;
};

/* Each returns the pool's copy, which lasts as long as the pool, or NULL: none, or no room. */
const struct stack *stack_pool_find(const struct stack_pool *pool, uint64_t key);
const struct stack *stack_pool_add(struct stack_pool *pool, const struct stack *stack);

void stack_pool_free(struct stack_pool *pool);
