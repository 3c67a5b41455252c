/* In a job that stands still: which rank waits for which, and which are waited for and wait for
 * none. */
#pragma once

#include "analysis/diagnosis/context.h"

/* The arrays go by position in context->ranks. */
struct rank_waits {
	const struct diagnosis_context *context;
	const struct rank_state **on; /* a rank that has yet to enqueue what this one has */
	const struct communicator **in;
	bool *is_guilty;
	VEC(const struct rank_state *) guilty; /* those with stuck GPUs first */
	bool is_circle;			       /* there is none, because the waits form one */
	bool in_doubt; /* some rank may be behind without that being known */
};

void rank_waits_find(struct rank_waits *waits, const struct diagnosis_context *context);
void rank_waits_free(struct rank_waits *waits);

static inline const struct rank_state *awaited_by(const struct rank_waits *waits,
						  const struct rank_state *rank)
{
	return waits->on[rank - waits->context->ranks.items];
}
