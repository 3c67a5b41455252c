#include "analysis/outer_calls.h"

#include "base/dense.h"

struct held_calls {
	VEC(struct event *) calls; /* in order of end time */
};

static void drop_enclosed(struct outer_calls *calls, struct held_calls *held, int64_t start)
{
	while (held->calls.count && held->calls.items[held->calls.count - 1]->ts >= start) {
		free(held->calls.items[--held->calls.count]);
		calls->held--;
	}
}

void outer_calls_add(struct outer_calls *calls, const struct event *call, cuda_call_taker *take,
		     void *context)
{
	size_t thread = call->thread ? call->thread->index + 1 : 0;
	struct held_calls *held = vec_at(&calls->threads, thread);
	bool is_cuda = event_is(call, CLASS_CUDA);

	if (is_cuda)
		drop_enclosed(calls, held, call->ts);
	if (call->flags & EVENT_NESTED) {
		if (is_cuda && calls->held < HELD_CALL_LIMIT) {
			*vec_add(&held->calls) = event_clone(call);
			calls->held++;
		}
		return;
	}
	/* Any that began before this call belong to one that was lost or filtered out. */
	vec_for_each(inner, &held->calls) {
		if ((*inner)->ts >= call->ts)
			take(context, *inner);
	}
	drop_enclosed(calls, held, INT64_MIN);
	if (is_cuda)
		take(context, call);
}

void outer_calls_free(struct outer_calls *calls)
{
	vec_for_each(held, &calls->threads) {
		drop_enclosed(calls, held, INT64_MIN);
		vec_free(&held->calls);
	}
	vec_free(&calls->threads);
}
