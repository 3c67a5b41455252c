/*
 * What a diagnosis found: the answer, the tables behind it, and what could not be seen. A report
 * owns everything that it points to. export/report.h prints one. Strings are never NULL unless
 * that is said, and numbers that are unknown are -1.
 */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/memory.h"
#include "job/steps.h"
#include "trace/event.h"

enum severity {
	SEVERITY_ERROR,
	SEVERITY_WARNING,
	SEVERITY_INFO,
};

enum fact_type {
	FACT_TEXT,
	FACT_LINES,  /* a text, of which a terminal shows each line by itself */
	FACT_ITEM,   /* a text; neighbours with the same key form a list */
	FACT_KERNEL, /* a text, which is shortened for a terminal */
	FACT_NUMBER,
	FACT_DURATION, /* its key ends in _ns */
	FACT_ADDRESS,
	FACT_BOOL,
};

struct fact {
	const char *key;
	enum fact_type type;
	union value value;
};

struct site_cost {
	const char *call, *where; /* `where` is "" if no stack was taken */
	double calls_per_step;
	int64_t time_per_step;
};

/* From one report to the next, the same trouble keeps its rule, job, attempt, rank and cause. */
struct finding {
	const char *rule;
	enum severity severity;
	const char *cause; /* one word from a small set that the docs list */
	const char *summary, *advice;
	const char *job, *host; /* "" when it is about no single one */
	int32_t attempt;	/* how often the job had been restarted */
	int32_t rank, pid;
	int64_t since; /* when it began */
	int64_t cost;  /* the time that the job lost */
	int64_t gain;  /* from mending it, in each step */
	int32_t gain_percent;
	bool gain_is_once; /* it is for the whole run */
	enum action action;
	enum time_part part; /* that a delay is in; TIME_WAIT for other findings */
	const char *where;   /* the line of Python, or else the native function; may be "" */
	struct stack stack;
	VEC(struct fact) evidence;
	VEC(struct site_cost) sites;
	int64_t order; /* among those of its severity: causes before their consequences */
};

enum verdict {
	VERDICT_PROBLEM,
	VERDICT_HEALTHY,
	VERDICT_CANNOT_JUDGE,
};

/* A check that could not run. */
struct unjudged {
	const char *check; /* a rule, or "all" */
	const char *job;
	int32_t attempt;
	const char *reason, *advice; /* the second may be "" */
	bool decisive;		     /* nothing is called healthy without this check */
};

/* Times are means over the steps after warm-up. */
struct rank_row {
	int32_t rank, pid;
	const char *host;
	size_t steps;
	int64_t step, parts[TIME_PARTS]; /* the wait is -1 if no wait could be seen */
	int64_t between;		 /* from the end of one step to the start of the next */
	int64_t late;			 /* behind the ranks that do the same work */
	int64_t *heat; /* the same for each of the table's columns; NULL without pictures */
};

/* What a step would be quicker for having more of. */
enum bound {
	BOUND_UNKNOWN,
	BOUND_GPU,
	BOUND_HOST,
	BOUND_INPUT,
	BOUND_COMMUNICATION,
};

struct line_row {
	const char *where;
	enum time_part part;
	int64_t time;
};

/* Of the named ranges of a process that does not train. */
struct range_times {
	const char *name;
	size_t count;
	int64_t median, p90, p99, longest;
};

/* The mean turn of one column of steps. */
struct turn_point {
	int64_t number, time, longest;
	bool is_pause, is_slow;
};

/* A frame of the flame graphs, which come after their callers. */
struct flame_frame {
	int32_t caller; /* an index, or -1 */
	const char *function, *file;
	uint32_t line;
	bool is_users;
};

struct flame {
	int32_t rank, pid;
	bool of_workers; /* all those of that process together */
	size_t steps;	 /* 0 if it has none */
	VEC(struct flame_time {
		int32_t frame;
		int64_t time; /* in it, and in nothing that it calls */
	})
	times;
};

/* Of one GPU. All but the hidden communication add up to the span, from its first work to its last.
 */
struct gpu_shares {
	int64_t span, computing, communication, hidden_communication, copying, idle;
};

struct gpu_row {
	int32_t rank, pid;
	const char *host;
	int64_t device;
	const char *model;
	uint64_t kernels;
	struct gpu_shares shares;
	double pace; /* the time of its kernels over that of the same ones on its peers, or 0 */
};

/* What the host did while the mean GPU was idle. */
struct idle_row {
	enum time_part part; /* TIME_PARTS if the next work was already queued */
	const char *range, *resource, *where;
	int64_t time;
};

/* Where a job's time went. A job without steps has no rows. */
struct step_table {
	enum bound bound;
	const char *job;
	int32_t attempt;
	bool inferred; /* the job marks no steps, so these run from one collective's wait to the
			  next */
	VEC(struct rank_row) rows;
	VEC(int64_t) columns; /* the first step in each */

	const char *
		unit; /* what times are for: "step", the name of a range, or "" for the whole run */
	int64_t turn, phases[PHASES];
	VEC(struct line_row) lines;
	struct range_times ranges; /* its name is NULL if there are none */
	int64_t run, start_up, training, paused;
	VEC(struct gpu_row) gpus;
	VEC(struct idle_row) idle;

	/* Only with pictures. */
	VEC(struct turn_point) turns;
	VEC(struct flame_frame) frames;
	VEC(struct flame) flames;
};

struct missing_host {
	const char *job;
	int32_t node; /* its place in the job, from 0; its name is not in any trace */
	const char *ranks;
};

enum node_fate {
	FATE_TRACED,
	FATE_NO_JOB,
	FATE_REFUSED,
	FATE_UNREACHABLE,
	FATE_SLOW,
	FATE_LOST,
};

/* A node that was asked for its trace, by the name that the user gave. */
struct node_row {
	const char *name;
	enum node_fate fate;
	const char *trouble, *advice;
	int64_t clock_offset, clock_bound; /* the bound is -1 if the offset was not measured */
};

struct chart_point {
	int64_t time;
	double value;
};

/* One line of one chart. */
struct series {
	const char *chart, *unit, *host, *device;
	VEC(struct chart_point) points;
};

/* Ranks that were last seen in the same place. */
struct place {
	const char *ranks, *state;
	size_t count;
	struct stack stack;
};

struct report {
	enum verdict verdict;
	int64_t now;
	bool sampled; /* every job's lines were, so that slowness that all ranks share was judged */
	bool pictures; /* it has what only a page can show */
	bool has_kernels;
	bool only_profiles; /* no rank was recorded, so its hangs and deaths would not show */
	size_t host_count, rank_count;
	VEC(struct finding) findings; /* the most important first */
	VEC(struct unjudged) unjudged;
	VEC(struct step_table) tables;
	VEC(struct missing_host) missing_hosts;
	VEC(struct node_row) nodes;
	VEC(struct series) series;
	VEC(struct place) places;
	struct buffer not_covered; /* a line each; the holder may add its own */
	struct map texts;
};

const char *severity_name(enum severity severity);
const char *action_name(enum action action);
const char *phase_name(enum phase phase);
const char *bound_name(enum bound bound);
const char *bound_sentence(const struct step_table *table); /* "" if it is unknown */
const char *fate_name(enum node_fate fate);
const char *verdict_name(enum verdict verdict);

/*
 * Appends a line for each check that could not run, the decisive ones if asked, and `not_covered`.
 */
void report_list_omissions(const struct report *report, bool decisive, struct buffer *out);

void finding_free(struct finding *finding);
void report_free(struct report *report);
