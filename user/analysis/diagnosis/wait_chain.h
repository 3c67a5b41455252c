/*
 * From a rank's main thread to what waits for nothing: through the GIL, locks, threads, workers,
 * pipes and sockets, as the stack dumps of the standstill show them. It borrows from the model.
 */
#pragma once

#include "analysis/diagnosis/context.h"
#include "job/thread_waits.h"

#define LONGEST_WAIT_CHAIN 8

struct wait_link {
	const struct job_process *process;
	const struct thread_dump *thread; /* NULL if there is no dump */
};

struct wait_chain {
	const struct diagnosis_context *context;
	const struct rank_state *rank;
	struct wait_link links[LONGEST_WAIT_CHAIN];
	size_t count;
	const struct rank_state *other_rank; /* that it leads into, or NULL */
	/* Where it ends in a thread or a child that has died, in place of one that waits. */
	const struct job_process *dead;
	const exception_chain *exception;
	bool is_circle, ends_in_worker;
};

/* Whether it is the rank's own process, or one that this has started. */
bool is_within(const struct job_process *process, const struct rank_state *rank);

void wait_chain_follow(struct wait_chain *chain, const struct diagnosis_context *context,
		       const struct rank_state *rank);

/* Ranks whose chains pass the same lines in the same way. All zeros is empty. */
struct chain_groups {
	struct map by_place;
	VEC(struct chain_group {
		struct wait_chain chain; /* of the first */
		span_set ranks;
		size_t count;
	} *)
	list;
};

void chain_groups_add(struct chain_groups *groups, const struct diagnosis_context *context,
		      const struct rank_state *rank);
void chain_groups_free(struct chain_groups *groups);

/* wait_chain_text.c */
const char *chain_group_line(struct report *report, struct chain_group *group, size_t index);
/* Equal for chains that pass the same lines in the same way. */
const char *wait_chain_place(struct report *report, const struct wait_chain *chain);
/* Sentences, each after a space, or "": on why it goes no further, and on all of it. */
const char *wait_chain_ending(struct report *report, const struct wait_chain *chain);
const char *wait_chain_summary(struct report *report, const struct wait_chain *chain);
/* Gives the finding the line, the resource and the advice of the chain's end. */
void wait_chain_explain(struct report *report, struct finding *finding,
			const struct wait_chain *chain);
