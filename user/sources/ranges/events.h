/* A range as user space knows it between its edges, and the events that are made of it. */
#pragma once

#include "capture/module.h"
#include "sources/ranges/family.h"
#include "sources/ranges/steps.h"
#include "sources/torch/gloo_groups.h"

struct range {
	enum range_family_id family;
	struct traced_thread *thread; /* that began it */
	int64_t start;
	uint64_t values[2];
	char *label; /* or NULL */
	enum step_part part;
	struct gloo_group group; /* of a collective */
	bool failed, end_guessed;
	int64_t missed_at; /* when it was found that BPF has seen its end, or 0 */
};

/* The text that came with a record, for free(), or NULL if it has none or it cannot be read. */
char *range_label(const struct range_record *record, const struct traced_process *process);

/* Each borrows from its arguments, and lasts until `end`. */
struct event range_event(const struct range *range, int64_t end);
struct event step_event(enum source_id source, int64_t number, int64_t start, int64_t end);
struct event inferred_forward_event(int64_t start, int64_t end);
