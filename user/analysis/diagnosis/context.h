/*
 * One job, arranged for the rules at the time of one report. It borrows from the model, which no
 * rule changes, and writes only to the report.
 *
 * What was not seen is unknown, never zero. So a rule blames a rank only on evidence that nothing
 * unseen could overturn: with less of a trace it may say less, but never something else.
 */
#pragma once

#include "analysis/diagnosis/report.h"
#include "analysis/diagnosis/turns.h"
#include "base/text.h"
#include "job/model.h"

#define FEWEST_STEPS 5 /* that show a habit */

/* How much of a rank's turn in one step of the job was seen. */
enum sight {
	SIGHT_ABSENT, /* it has no such step, and none was missed */
	SIGHT_NONE,   /* too little to tell its work from its waits */
	SIGHT_COARSE, /* all but launches */
	SIGHT_FULL,
};

struct slot {
	const struct step *step;
	enum sight sight;
};

/* A process that does the work of a rank, or of several, and how it stands against the others. */
struct rank_state {
	const struct job_process *process;

	/* From find_stalls(). */
	int64_t since, until;  /* it has made no progress in between */
	bool stalled;	       /* for long enough to count as hung */
	bool waiting;	       /* for the GPU or for other ranks */
	bool works;	       /* it makes no progress, but samples show it getting somewhere */
	bool is_stuck;	       /* by itself, and not merely idle */
	bool blind;	       /* calls of its may have gone unseen in that time */
	bool uncounted;	       /* collectives among them */
	int64_t counted_since; /* no collective of its went unseen after this */
	const struct activity *in;
	const struct stack *stack;
	struct stack joined; /* owns its frames, if `stack` is made of two threads' */
	/* Of its collectives that have long been pending: one that runs, and one that never
	 * started. */
	const struct event *running, *not_started;
	const struct event *oldest;    /* of all those */
	const struct event *overtaken; /* that one, if another member has completed it */
	const char *doing;	       /* "in read of /data/x" */

	/* From compare_steps(). */
	span_set unseen,
		launches_unseen; /* when its steps or waits were; when only launches were */
	struct slot *slots;	 /* NULL if it is compared with none */
	const struct rank_state *first_peer; /* the first of the ranks that do the same work */
	struct slot *typical;		     /* that one's: the median step of those ranks */
	int64_t launches, exchanges;	     /* in its median step; -1 if they were never seen */
	bool lacks_launches;		     /* they were left out, as in a light trace */

	/* From find_kernel_paces(): the time of its kernels over the typical peer's, or 0. */
	double kernel_pace;
};

typedef VEC(struct rank_state *) rank_list;

struct diagnosis_context {
	const struct model *model;
	struct report *report;
	const struct job *job;
	VEC(struct rank_state) ranks; /* in order */
	struct map by_process;	      /* a process's index -> struct rank_state * */
	span_set missing;	      /* ranks that no trace holds */
	const char *what_is_missing;

	size_t first_finding; /* of this job, in the report */

	bool hung;
	bool hung_before_capture;
	bool any_running;		     /* on some GPU, a collective has long been */
	const struct job_process *gave_up;   /* the first whose collective timed out, or NULL */
	const struct job_process *timed_out; /* the same, or any wait that ended by a time-out */
	int64_t timed_out_at;
	int64_t hung_since;
	int64_t longest_wait; /* a standstill of this length is a hang */

	/* The job's steps are those of one of its ranks. Each has a slot in every rank. */
	const struct rank_state *reference;
	const struct step *steps;
	size_t step_count;
	size_t *weights;     /* how many steps each stands for: more than one if some were missed */
	bool *is_missed;     /* whether any rank was unseen in each */
	int64_t turn;	     /* the median */
	bool partial;	     /* a trace of it is cut or damaged */
	bool waits_untraced; /* its ranks wait for each other in some way that is not traced */

	struct turns turns;
};

/* NULL for a process that is no rank. */
static inline const struct rank_state *state_of(const struct diagnosis_context *context,
						const struct job_process *process)
{
	struct rank_state **state = map_find_id(&context->by_process, process->index);

	return state ? *state : NULL;
}

/* Whether it is known from imported files alone, and those have too few steps to show a habit. */
static inline bool is_short_profile(const struct diagnosis_context *context)
{
	return context->step_count && context->step_count < FEWEST_STEPS &&
	       context->reference->process->is_profiled;
}

/* stalls.c */
void find_stalls(struct diagnosis_context *context);
/* In its place, where there is nothing but one round of stack dumps. */
void place_by_dump(const struct diagnosis_context *context, struct rank_state *rank);
/* Whether a member's latest collective, or its latest exchange at `time`, is known to be that. */
bool is_latest(const struct rank_state *rank, int64_t time);

/* Whether the failure of another rank, before this time, would be in the trace. */
bool others_were_seen(const struct diagnosis_context *context, const struct job_process *process,
		      uint64_t classes, int64_t until);

/* idleness.c: of a process that makes no progress. */
/* When it was last seen getting somewhere all the same, itself or through those that it waits for.
 */
int64_t worked_until(const struct job_process *process, int64_t until);
/* Whether it has nothing to do, as a server between two requests. */
bool serves(const struct job_process *process); /* and is waiting for one */
bool is_idle(const struct job_process *process);
bool has_returned(const struct event *dump); /* to the loop of a server or an interpreter */

/* comparison.c */
void compare_steps(struct diagnosis_context *context);
/* How much longer than the typical rank it took over its own work; false if that is unknown. */
bool lateness_at(const struct rank_state *rank, size_t slot, int64_t *late);
/* Where that holds: how much of it the typical rank spent in launches that were left out. */
int64_t unprobed_stall(const struct rank_state *rank, size_t slot);
bool has_unseen_steps(const struct diagnosis_context *context, const struct rank_state *rank);
/* How many steps of a rank's went unseen, roughly. */
size_t steps_missed(const struct diagnosis_context *context, const struct rank_state *rank);

/* bound.c */
enum bound find_bound(const struct diagnosis_context *context);

/* gpu_time.c and kernel_pace.c, for traces that have what ran on the GPUs. */
bool has_gpu_times(const struct diagnosis_context *context);
const struct gpu_use *busiest_gpu(const struct job_process *process); /* or NULL */
struct gpu_shares gpu_shares_of(const struct gpu_use *device);
/* What a faster host could save of a turn: all of it, unless the GPU is known to have been busy. */
int64_t most_gain_from_host(const struct job_process *process, int64_t turn);
/* The labelled range in which its GPU idles longer than its peers', by half of `each_step`; or
 * NULL. */
const char *range_that_starves(const struct diagnosis_context *context,
			       const struct job_process *process, int64_t each_step);
enum bound bound_of_gpus(const struct diagnosis_context *context);
void add_gpu_times(const struct diagnosis_context *context, struct step_table *table);
void find_kernel_paces(rank_list *peers);

/* gpu_hang.c: each completes a hang's finding, if the GPUs' progress explains it. */
void find_overtaken(struct diagnosis_context *context);
bool has_stuck_gpu(const struct diagnosis_context *context, const struct rank_state *rank);
const struct rank_state *find_stuck_gpu(const struct diagnosis_context *context);
void blame_stuck_gpu(const struct diagnosis_context *context, struct finding *finding,
		     const struct rank_state *culprit, const char *others, const char *how_long);
/*
 * One that every member of its group has started, or NULL. Once no rank was found to be behind, ask
 * `loosely`: sends and receives count too, and a group of unknown size is those that were seen in
 * it.
 */
const struct event *find_common_collective(const struct diagnosis_context *context, bool loosely);
/* Whether PyTorch follows the collectives, but does not ask when they start. */
bool starts_are_hidden(const struct diagnosis_context *context);
bool blame_network(const struct diagnosis_context *context, struct finding *finding,
		   const char *how_long);
const char *say_work(struct report *report, const struct event *work);

/* rendezvous.c: completes a hang's finding, if ranks wait for the others to join. */
bool is_at_rendezvous(const struct diagnosis_context *context);
const char *say_meeting_state(struct report *report, const struct job_process *process);
void blame_rendezvous(const struct diagnosis_context *context, struct finding *finding,
		      const char *how_long);

/* glance.c */
void add_glance(struct diagnosis_context *context, struct buffer *out);

/* tables.c */
void add_step_table(const struct diagnosis_context *context);
void add_missing_hosts(struct diagnosis_context *context);

/* breakdown.c: where the job's time went, by phase and by line. */
void add_breakdown(const struct diagnosis_context *context, struct step_table *table);

/* flames.c */
void add_flames(const struct diagnosis_context *context, struct step_table *table);

/* verdict.c */
void cannot(const struct diagnosis_context *context, const char *check, bool decisive,
	    const char *reason, const char *advice);
void list_unjudged(const struct diagnosis_context *context);
void give_verdict(const struct model *model, struct report *report);

/* pictures.c */
void add_places(const struct diagnosis_context *context);
void add_charts(struct report *report, const struct job_host *host);

/* The rules of a job. */
void rule_crash(const struct diagnosis_context *context);
void rule_oom(const struct diagnosis_context *context);
void rule_hang(const struct diagnosis_context *context);
void rule_collective_mismatch(const struct diagnosis_context *context);
void rule_straggler(const struct diagnosis_context *context);
void rule_late_in_profile(const struct diagnosis_context *context);
void rule_gpu_work(const struct diagnosis_context *context);
void rule_slow_gpu(const struct diagnosis_context *context);
void rule_stage(const struct diagnosis_context *context);
void rule_slowdown(const struct diagnosis_context *context);
void rule_stalls(const struct diagnosis_context *context);
void rule_bottleneck(const struct diagnosis_context *context);
void rule_startup(const struct diagnosis_context *context);
void rule_memory_growth(const struct diagnosis_context *context);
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
	enum time_part part;
	size_t steps_missed; /* in which it may have made none */
	double calls;	     /* these three are for one step */
	int64_t time, step;
	span_set ranks; /* all that are over the limits; the caller frees it */
};

/* Finds the worst of the ranks with at least this many calls in a step, and this share of it. */
bool find_call_costs(const struct diagnosis_context *context, enum time_part part, double calls,
		     double share, struct call_costs *worst);
void describe_call_costs(struct report *report, struct finding *finding,
			 const struct call_costs *costs);

/* wording.c. Texts belong to the report. A finding moves when another is added. */

/* Errors are ordered by their time. Other findings go by cost, after the first of these. */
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
/* The job's first finding of this rule that is more than a remark, or NULL. */
struct finding *find_finding(const struct diagnosis_context *context, const char *rule);
bool finding_has(const struct finding *finding, const char *key); /* in its evidence */
void drop_finding(struct report *report, struct finding *finding);
void finding_began(struct finding *finding, int64_t since, enum precedence precedence);
void finding_stack(struct report *report, struct finding *finding, const struct stack *stack);
struct stack copy_stack(struct report *report, const struct stack *stack);

/* Each leaves out a text that is empty, and a number or duration that is negative. */
void fact_text(struct report *report, struct finding *finding, const char *key, const char *text);
void fact_lines(struct report *report, struct finding *finding, const char *key, const char *text);
void fact_item(struct report *report, struct finding *finding, const char *key, const char *text);
void fact_kernel(struct report *report, struct finding *finding, const char *name);
void fact_number(struct finding *finding, const char *key, int64_t number);
void fact_duration(struct finding *finding, const char *key, int64_t ns);
void fact_add(struct finding *finding, const char *key, enum fact_type type, int64_t value);

const char *say(struct report *report, const char *format, ...) PRINTF_LIKE(2, 3);
const char *say_who(struct report *report, const struct job_process *process); /* "rank 3" */
const char *say_list(struct report *report, span_set *numbers);		       /* "0-2,5" */
const char *say_ranks(struct report *report, span_set *ranks);		       /* "ranks 0-2,5" */
const char *say_site(struct report *report, const struct stack *stack);
const char *say_short(struct report *report, const char *where); /* without its directory */
const char *say_at(struct report *report, const char *where);	 /* " at ...", or "" */
const char *say_operation(struct report *report, const struct operation *operation);
const char *say_result(struct report *report, const struct event *call);
const char *say_collective(struct report *report, const struct collective *collective);
const char *say_signal(struct report *report, int64_t number);

static inline void ranks_add(span_set *ranks, const struct job_process *process)
{
	if (process->rank >= 0)
		spans_add(ranks, process->rank, process->rank);
	for (size_t i = 0; process->rank_count > 1 && i < process->job->ranks.count; i++) {
		const struct job_rank *held = &process->job->ranks.items[i];

		if (held->process == process)
			spans_add(ranks, held->number, held->number);
	}
}

static inline double percent(int64_t part, int64_t whole)
{
	return whole > 0 ? 100 * (double)part / (double)whole : 0;
}
