/*
 * The turns of a job that slowness is judged by: its steps, or without those a server's requests,
 * or without those the clock. It holds only turns in which every member's work and waits were seen.
 */
#pragma once

#include "analysis/diagnosis/account.h"

struct diagnosis_context;

enum turn_kind {
	TURNS_NONE,
	TURNS_STEPS,
	TURNS_REQUESTS,
	TURNS_CLOCK,
};

struct turn_taker {
	const struct job_process *process;
	const struct step **steps; /* one for each turn; NULL where it has none */
};

struct turn {
	const struct step *step; /* of one member, whose length stands for all */
	bool is_pause;		 /* it is far longer than those around it */
	int64_t usual;		 /* the length of those */
};

struct turns {
	enum turn_kind kind;
	const char *name; /* of the requests; borrowed */
	VEC(struct turn) list;
	VEC(struct turn_taker) members;
	size_t slow_from,
		slow_until; /* a lasting stretch of slower turns; equal if there is none */
};

void turns_find(struct diagnosis_context *context);
void turns_free(struct turns *turns);

/* Whether that stretch is slower beyond doubt: most of its turns than most of the earlier ones. */
bool turns_slowed(const struct turns *turns);

/* "step", or the name of the requests. */
const char *turn_noun(const struct turns *turns);

/* Adds a member's turns in this stretch, but for pauses. */
void turns_account(const struct turns *turns, const struct turn_taker *member, size_t from,
		   size_t until, struct account *account);

/* A member's mean time in a part, or for TIME_PARTS in all but waits, over the same turns. */
int64_t turns_mean(const struct turns *turns, const struct turn_taker *member, size_t from,
		   size_t until, enum time_part part);

/* Some amount for each member. */
struct amounts {
	const struct turn_taker *most, *typical; /* the second has the lower median */
	int64_t largest, median;
};

struct amounts turns_compare(const struct turns *turns, const int64_t *by_member);

/* Whether no one member is to blame. */
static inline bool is_shared(const struct amounts *amounts)
{
	return amounts->median >= amounts->largest / 3;
}

/* Of the lengths in this stretch. `share` is from 0 to 1. */
int64_t turns_percentile(const struct turns *turns, size_t from, size_t until, double share);
