/*
 * The label sets of processes. A rank here is all processes with one job, rank, container and pod:
 * a rank with its workers, or a job's processes that have no rank. All zeros is an empty table.
 */
#pragma once

#include "export/prometheus.h"
#include "job/model.h"

/* Beyond it the one that ended first is dropped; if all are alive, newcomers share one more. */
#define RANKS_LIMIT 128
#define RANK_TEXT 48

enum {
	SCHED_RUNNING_TIME,
	SCHED_RUNNABLE_TIME,
	SCHED_TIMES,
};

/* What was open at one checkpoint. */
struct rank_moment {
	struct map processes; /* by pid; no values */
	int64_t sched_time[SCHED_TIMES];
	int64_t call_age;
	char call[RANK_TEXT];
	bool paused;
};

struct rank_metrics {
	struct prom_set set;
	struct map call_series; /* by event type */
	char job[RANK_TEXT], place[RANK_TEXT];
	int32_t number, pid;
	int64_t last_seen, last_step, throttling_counted;
	uint64_t failures;		 /* each once, however many layers passed it on */
	int64_t sched_time[SCHED_TIMES]; /* of the spans that have ended */
	int64_t syscalls, syscall_time;	 /* not yet in their series */
	struct rank_moment moment;
	struct map shown; /* by metric: its total when `top` last showed it */
};

struct ranks {
	struct map by_labels;
	int64_t alive_since; /* a rank that was seen since is alive */
	struct recent_process {
		uint32_t index, revision;
		struct rank_metrics *rank;
	} recent[256];
};

/* The model must have had an event of the process. The rank stays valid until the next call of any
 * function here. */
struct rank_metrics *ranks_obtain(struct ranks *ranks, const struct model *model,
				  const struct process *process, int64_t now);

/* After a checkpoint has been used: clears each moment, and drops the ranks last seen `before`. */
void ranks_sweep(struct ranks *ranks, int64_t now, int64_t before);

void ranks_free(struct ranks *ranks);
