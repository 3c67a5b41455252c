/*
 * One job, arranged for the rules at the time of one report. It borrows from the diagnosis, which
 * no rule changes, and writes only to the report.
 */
#pragma once

#include "analysis/label.h"
#include "base/text.h"
#include "job/model.h"
#include "trace/spans.h"

/* The process that does a rank's work, and how it stands against the others. */
struct rank_state {
	const struct job_process *process;

	/* From find_stalls(). */
	int64_t since, until; /* it has made no progress in between */
	bool stalled;	      /* for long enough to count as hung */
	bool waiting;	      /* for the GPU or for other ranks */
	bool blind;	      /* calls of its may have gone unseen in that time */
	bool uncounted;	      /* collectives among them */
	const struct activity *in;
	const struct stack *stack;
	const char *doing; /* "in read of /data/x" */

	/* From compare_steps(). */
	const struct step **steps; /* by slot, each or NULL; NULL if it is compared with none */
	const struct rank_state *leader; /* the first of the ranks that do the same work */
	const struct step **typical;	 /* the leader's: the median step of those ranks, by slot */
	int64_t launches, exchanges;	 /* in its median step */
};

struct diagnosis_context {
	const struct diagnosis *diagnosis;
	struct report *report;
	const struct job *job;
	VEC(const struct job_process *) processes;
	VEC(struct rank_state) ranks; /* in order */
	span_set missing;	      /* ranks that no trace holds */

	bool hung;
	bool hung_before_capture;
	int64_t hung_since;

	/* A slot is one step of the whole job. */
	const struct rank_state *reference;
	const struct step *slots;
	size_t slot_count;
};

/* stalls.c */
void find_stalls(struct diagnosis_context *context);
const struct member *member_in(const struct job_process *process, const struct communicator *comm);

/* comparison.c */
void compare_steps(struct diagnosis_context *context);
/* How much longer than the typical rank it took over its own work; false if that is unknown. */
bool lateness_at(const struct rank_state *rank, size_t slot, int64_t *late);

/* delay_evidence.c: adds a cause's own evidence, and returns the part that belongs in the summary.
 */
const char *explain_delay(const struct diagnosis_context *context, struct finding *finding,
			  const struct job_process *process, enum time_part cause);

/* tables.c */
void add_step_table(const struct diagnosis_context *context);
void add_missing_hosts(struct diagnosis_context *context);
void add_blind_spots(const struct diagnosis_context *context);

/* pictures.c */
void add_places(const struct diagnosis_context *context);
void add_charts(struct report *report, const struct job_host *host);

/* The rules of a job. */
void rule_crash(const struct diagnosis_context *context);
void rule_oom(const struct diagnosis_context *context);
void rule_hang(const struct diagnosis_context *context);
void rule_collective_mismatch(const struct diagnosis_context *context);
void rule_straggler(const struct diagnosis_context *context);
void rule_sync_heavy(const struct diagnosis_context *context);
void rule_alloc_churn(const struct diagnosis_context *context);
void rule_cuda_error(const struct diagnosis_context *context);
void rule_network_queue_pairs(const struct diagnosis_context *context);

/* The rules of a host. */
void rule_gpu_fault(const struct job_host *host, struct report *report);
void rule_network_ports(const struct job_host *host, struct report *report);

/* call_costs.c: what one rank spends on the calls of one kind that recur from step to step. */
struct call_costs {
	const struct job_process *process;
	enum tally_kind kind;
	double calls; /* these three are for one step */
	int64_t time, step;
	span_set ranks; /* all that are over the limits; the caller frees it */
};

/* Finds the worst of the ranks with at least this many calls in a step, and this share of it. */
bool find_call_costs(const struct diagnosis_context *context, enum tally_kind kind, double calls,
		     double share, struct call_costs *worst);
void describe_call_costs(struct report *report, struct finding *finding,
			 const struct call_costs *costs);

/* wording.c. Texts belong to the report. A finding moves when another is added. */

/* Errors are ordered by their time, and other findings by these. */
enum precedence {
	PRECEDENCE_STOPPED,
	PRECEDENCE_EXPLAINED,
	PRECEDENCE_HARDWARE,
	PRECEDENCE_CALLS,
	PRECEDENCE_UNEXPLAINED,
};

/* `process` is the one that it is about, and may be NULL. */
struct finding *add_finding(struct report *report, const char *rule, enum severity severity,
			    const char *cause, const struct job_process *process);
struct finding *add_job_finding(const struct diagnosis_context *context, const char *rule,
				enum severity severity, const char *cause,
				const struct job_process *process);
void finding_began(struct finding *finding, int64_t since, enum precedence precedence);
void finding_stack(struct report *report, struct finding *finding, const struct stack *stack);
struct stack copy_stack(struct report *report, const struct stack *stack);

/* Each leaves out a text that is empty, and a number or duration that is negative. */
void fact_text(struct report *report, struct finding *finding, const char *key, const char *text);
void fact_item(struct report *report, struct finding *finding, const char *key, const char *text);
void fact_number(struct finding *finding, const char *key, int64_t number);
void fact_duration(struct finding *finding, const char *key, int64_t ns);
void fact_add(struct finding *finding, const char *key, enum fact_type type, int64_t value);

const char *say(struct report *report, const char *format, ...) PRINTF_LIKE(2, 3);
const char *say_who(struct report *report, const struct job_process *process); /* "rank 3" */
const char *say_list(struct report *report, span_set *numbers);		       /* "0-2,5" */
const char *say_ranks(struct report *report, span_set *ranks);		       /* "ranks 0-2,5" */
const char *say_site(struct report *report, const struct stack *stack);
const char *say_at(struct report *report, const char *where); /* " at ...", or "" */
const char *say_operation(struct report *report, const struct operation *operation);
const char *say_result(struct report *report, const struct event *call);
const char *say_signal(struct report *report, int64_t number);

static inline void ranks_add(span_set *ranks, const struct job_process *process)
{
	if (process->rank >= 0)
		spans_add(ranks, process->rank, process->rank);
}

static inline double percent(int64_t part, int64_t whole)
{
	return whole > 0 ? 100 * (double)part / (double)whole : 0;
}
