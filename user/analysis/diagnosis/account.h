/*
 * An account of time: some steps summed, by part and by site. Every finding about slowness sets one
 * account against another, or against nothing, and the difference names the line. All zeros is an
 * empty account. It borrows its sites from the model.
 */
#pragma once

#include "job/model.h"

struct account {
	size_t steps, compiles;
	size_t backlogs; /* steps in which the GPU's queue was full */
	int64_t from, until;
	int64_t time, hidden;
	int64_t period; /* of its samples; 0 if it has none */
	int64_t parts[TIME_PARTS];
	double phases[PHASES];
	struct map sites; /* by address -> struct share */
};

void account_add(struct account *account, const struct job_process *process,
		 const struct step *step);
/* The same, but with only this much of its weight. */
void account_add_some(struct account *account, const struct job_process *process,
		      const struct step *step, double weight);
void account_clear(struct account *account);

static inline int64_t per_step(const struct account *account, int64_t time)
{
	return account && account->steps ? time / (int64_t)account->steps : 0;
}

/* What a step of `more` has beyond one of `usual`, which may be NULL. */
struct difference {
	const struct account *more, *usual;
	int64_t total, parts[TIME_PARTS]; /* the total leaves out waits */
};

struct difference difference_of(const struct account *more, const struct account *usual);

/* The part that explains a delay of `total`, with these amounts of each; TIME_OTHER if none does.
 */
enum time_part cause_of_delay(const int64_t *parts, int64_t total);

#define PART_BIT(part) (1U << (part))
#define COMPUTING (PART_BIT(TIME_OTHER) | PART_BIT(TIME_PYTHON) | PART_BIT(TIME_POOL))
#define ANY_PART ((1U << TIME_PARTS) - 1)
#define HOLDING_GIL (1U << TIME_PARTS) /* only the sites that do */

/* The function that makes most of a difference. Its line is the one that makes most of that. */
struct culprit {
	const struct code_line *line; /* NULL if the samples are too few to name one */
	const char *resource;	      /* or ""; it lasts as long as `texts` */
	enum time_part part;
	int64_t time, error; /* in a step; the second is two standard deviations */
	bool is_new;	     /* the usual step hardly goes there */
};

/* `parts` is a set of PART_BIT(). */
struct culprit find_culprit(const struct difference *difference, uint32_t parts, struct map *texts);

/* Of one line, with the part that has most of it. */
struct line_time {
	const struct code_line *line;
	enum time_part part;
	int64_t time;
};

typedef VEC(struct line_time) line_times;

/* The costliest first. */
void account_lines(const struct account *account, line_times *lines);
