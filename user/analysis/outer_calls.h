/*
 * Keeps totals from counting a CUDA call twice. A call inside another CUDA call is part of that
 * one's time, but a call inside an NCCL or cuBLAS call is all that CUDA saw, and counts. Which it
 * is shows only when the enclosing call ends, so nested calls are held until then.
 *
 * All zeros is empty.
 */
#pragma once

#include "base/memory.h"
#include "trace/event.h"

/* Nested calls beyond this many at once are taken to be inside CUDA calls. */
#define HELD_CALL_LIMIT 65536

struct outer_calls {
	VEC(struct held_calls) threads; /* by index */
	size_t held;
};

typedef void cuda_call_taker(void *context, const struct event *call);

/* Takes every event of kind call, and passes on the outer CUDA calls, some of them later. */
void outer_calls_add(struct outer_calls *calls, const struct event *call, cuda_call_taker *take,
		     void *context);

/* Calls whose enclosing call never came are left out. */
void outer_calls_free(struct outer_calls *calls);
