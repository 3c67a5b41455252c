/*
 * What changed between two runs. Each run is reduced to a summary, its cost for each step by name,
 * in two passes: the first finds its steps and libraries, the second shares events out among the
 * steps. A summary owns all that it holds, and all zeros is an empty one.
 */
#pragma once

#include "analysis/groups.h"
#include "analysis/outer_calls.h"
#include "job/model.h"

/* Neighbouring steps are alike, so noise is judged between this many runs of them. */
#define RUN_BATCHES 20

/* Steps beyond this many, over all ranks, are left out. */
#define RUN_STEP_LIMIT (1U << 22)

enum measure_kind {
	MEASURE_STEP,
	MEASURE_RANGE,
	MEASURE_WAIT, /* synchronisation, collectives and the stepping thread's states */
	MEASURE_CALL,
	MEASURE_SYSCALL, /* of the stepping thread; counts depend on the threshold, so only time */
	MEASURE_KERNEL,	 /* only counts: their time is the launch call's */
	/* These two only where both runs tell of their GPUs, and then in place of MEASURE_KERNEL.
	 */
	MEASURE_GPU_KERNEL,
	MEASURE_GPU, /* the sums of kernels, and copies and memsets by their kind */
	MEASURE_KIND_COUNT,
};

struct measure {
	struct group group; /* only for its name */
	enum measure_kind kind;
	bool counted;
	double count[RUN_BATCHES], time[RUN_BATCHES];
};

struct run_summary {
	struct map steppers;		/* a model's process -> the steps that it ran */
	VEC(struct stepper *) followed; /* by a reader's process: whose steps its events fall in */
	size_t step_count;
	bool whole_run; /* steps are ignored, and the run is one */
	bool dropped_warm_up;
	bool has_gpu_work;
	size_t batches, steps, ranks;
	double weight[RUN_BATCHES]; /* how many steps of single ranks each batch holds */
	int64_t start, end;
	struct groups measures[MEASURE_KIND_COUNT];
	struct outer_calls calls;
	struct map facts; /* "libnccl", "kernel", ... -> struct map of strings */
};

/* The first pass. `chosen` says whether the filters pass the event. */
void run_survey(struct run_summary *run, const struct model *model, const struct event *event,
		bool chosen);

/*
 * Between the passes, with the model arranged. `within` is the time that the filters leave whole.
 */
void run_plan(struct run_summary *run, const struct model *model, struct span within,
	      bool keep_warm_up);

/* For when either run has no steps. Call it after run_plan(). */
void run_ignore_steps(struct run_summary *run);

void run_add(struct run_summary *run, const struct event *event);
void run_free(struct run_summary *run);

/* An amount for each step in the two runs, and how far apart chance alone might put them. */
struct comparison {
	double a, b, noise; /* all NaN where it is not compared */
	bool changed;
};

struct change {
	enum measure_kind kind;
	const char *name;
	struct comparison count, time;
};

static inline bool change_is_real(const struct change *change)
{
	return change->count.changed || change->time.changed;
}

struct fact_change {
	const char *name;
	char *a, *b; /* "" where a run lacks it */
};

/* It borrows names from the runs. */
struct diff {
	VEC(struct change) changes;    /* the step, what changed most, and then the rest */
	VEC(struct fact_change) facts; /* only those that differ */
	bool noise_measured;	       /* there were enough steps for that */
	bool compares_gpus;	       /* both runs tell what ran there */
};

/* `threshold` is the least relative change that counts; NaN chooses it by the number of steps. */
void diff_compare(struct diff *diff, const struct run_summary *a, const struct run_summary *b,
		  double threshold);
void diff_free(struct diff *diff);

const char *measure_kind_name(enum measure_kind kind);
