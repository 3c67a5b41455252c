/* A delay, whichever rule has found it, and the words for it. Texts belong to the report. */
#pragma once

#include "analysis/diagnosis/context.h"

#define STAGE_ADVICE "Move some of this stage's layers to the stages that wait."

struct delay {
	const struct job_process *process; /* that suffers it, or one that does */
	struct difference difference;
	enum time_part cause;
	bool against_peers; /* rather than against its own other steps */
	struct culprit culprit;
};

/* What a step of `more` has beyond one of `usual`, with its cause and its line. */
struct delay delay_between(const struct diagnosis_context *context,
			   const struct job_process *process, const struct account *more,
			   const struct account *usual);

/* Sets the culprit, which has a line only if that explains a good part of the cause. */
void delay_find_line(const struct diagnosis_context *context, struct delay *delay);

const char *delay_cause(const struct delay *delay); /* as a finding has it */
bool delay_is_checkpoint(const struct delay *delay);
/* Whether the user could do without it. The model's own computing, for one, is not. */
bool delay_is_removable(const struct delay *delay);

/* Sets all that a finding says of the cause, and returns a clause such as "it sleeps in f
 * (a.py:3)". */
const char *delay_explain(const struct diagnosis_context *context, struct finding *finding,
			  const struct delay *delay);

const char *explain_throttling(struct report *report, struct finding *finding,
			       const struct event *throttle);

/* A warning or a remark. One about all of several ranks is about none of them. */
struct finding *add_turn_finding(const struct diagnosis_context *context, const char *rule,
				 bool warns, const struct job_process *process, bool by_all);
/* "on rank 2 ", "on every rank ", or "" for a lone process. */
const char *say_on(const struct diagnosis_context *context, const struct job_process *process,
		   bool by_all);
/* Only requests have them. */
void add_percentiles(const struct diagnosis_context *context, struct finding *finding);

/* All ranks suffer from this, so drops each straggler that has only a little more of it. */
void absolve_ranks(const struct diagnosis_context *context, const struct delay *delay);

/* Mending it would save `gain` of `whole`, which is a step or else the run. */
void finding_gain(struct finding *finding, int64_t gain, int64_t whole);

/* The job's first finding in this line's function that is more than a remark, or NULL. */
struct finding *finding_at(const struct diagnosis_context *context, const struct code_line *line);
bool same_function(const char *where, const char *other);

const char *say_line(struct report *report, const struct code_line *line); /* with no directory */
const char *say_estimate(struct report *report, const struct culprit *culprit);
