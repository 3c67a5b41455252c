/*
 * The one model of a job: hosts, processes, jobs and ranks, with their steps, collectives, failures
 * and what was not seen of them. It follows the event stream of files or of a live capture, in
 * bounded memory, for one thread at a time. All zeros is an empty model.
 *
 *	for each event, open ones included: model_add(model, event);
 *	after each checkpoint, or once at the end of the files: model_checkpoint(model);
 *	before reading jobs or ranks: model_arrange(model);
 *	live, every few seconds: model_forget(model, now - window);
 *
 * The model owns everything here. It copies what it keeps, except event types and the reader, which
 * must outlive it. Events that it keeps are clones, of which the thread must not be used.
 */
#pragma once

#include "base/clock.h"
#include "job/collectives.h"
#include "job/devices.h"
#include "job/endings.h"
#include "job/failures.h"
#include "job/footprints.h"
#include "job/gpu_activity.h"
#include "job/graphs.h"
#include "job/requests.h"
#include "job/samples.h"
#include "job/standstill.h"
#include "job/steps.h"
#include "job/streams.h"
#include "job/unseen.h"
#include "job/works.h"
#include "trace/reader.h"

#define LAST_CALLS 6
#define THREAD_CACHE 4096

/* A name and a boot id, over any number of captures. */
struct job_host {
	const char *name;
	size_t capture_count;
	int64_t clock_uncertainty; /* the worst that its captures give; -1, unknown, is the worst */
	struct map by_pid;	   /* -> struct job_process *, the latest with that pid */
	struct map recorders;	   /* as a process's */
	struct map ports, gpus;	   /* by name -> struct device */
	VEC(struct event *) xids;
};

struct job_capture {
	struct job_host *host;
	const struct capture_status *status; /* NULL while it is live */
	int64_t end;			     /* INT64_MAX while it is live */
	bool is_cut_off;		     /* it should have gone on */
	bool may_pause;			     /* it has a budget, or does not say */
	uint32_t sources;		     /* those that it was asked for */
	unseen_list unseen;		     /* of all its processes */
};

/* Something that a thread is in the middle of, or was for long. */
struct activity {
	struct event *event;
	bool driving; /* on the main thread, or one that drives the GPU */
};

typedef VEC(struct activity) activity_list;

/* A host, a pid, a start time and an exec count, over any number of captures. */
struct job_process {
	uint32_t index;
	struct job_host *host;
	int32_t pid, ppid;
	uint64_t start_time;
	uint32_t lineage; /* the index of the first program that ran under this pid */

	/* As the capture gave them. */
	int32_t given_rank, local_rank, world_size, restarts;
	char *job_name, *comm, *cgroup, *visible_devices;
	bool is_worker, is_launcher;
	bool is_profiled; /* it is from an imported file, whose profiler has skipped the warm-up */

	/* Set by model_arrange(). */
	struct job *job;
	int32_t attempt;
	bool rank_inherited; /* the capture's was another process's too */
	int32_t rank,
		rank_count; /* the first that it holds or works for, or -1; how many it holds */
	const struct job_process *leader; /* the one that does its rank's work, or NULL */

	VEC(struct job_capture *) captures; /* in order; the last shows it now */
	struct map recorders; /* source -> struct job_capture *, where captures overlap */
	unseen_list unseen;
	uint32_t shown_sources, failed_sources;
	bool attached; /* the capture that shows it now began after it did */
	bool has_library, has_used_gpu, watched;
	bool ended;
	int64_t first_seen, end;
	int64_t met_at; /* in a shard: when the stream brought its first event */
	uint64_t gpus;	/* bit i: it gave work to CUDA device i */

	uint64_t progress_count; /* in the capture that shows it now */
	int64_t last_progress;
	/* If not 0, it was hung until then, when a capture ended or it gave up, and has not
	 * recovered. */
	int64_t stuck_until;
	struct last_call {
		const struct event_type *type;
		int64_t ts;
	} last_calls[LAST_CALLS];
	uint64_t call_count;
	struct graphs
		graphs; /* every launch reads these two, so they lie beside what else it does */
	struct streams streams;
	activity_list open, incoming;
	activity_list unfinished; /* what was cut short, or took very long, since its progress */
	struct event *stack_dump, *waiting_dump;
	uint32_t waiting_thread; /* the index of the thread in the second */

	struct standstill standstill;

	struct step_history history;
	struct samples samples;
	struct map requests; /* by name -> struct requests */
	struct footprints footprints;
	struct map members;		  /* by communicator and rank in it -> struct member */
	struct member *recent_members[2]; /* those of its last call and its last work, or NULL */
	struct works works;
	struct gpu_activity *gpu; /* or NULL */
	struct event *affinity, *throttle;
	int64_t throttled; /* its cgroup was, in all */

	struct event *signal, *oom, *exit;
	struct endings endings;
	struct event *failure, *probe_failure, *verbs_failure;
	uint64_t failure_count;
	bool collective_failed;
	struct failed_allocations allocations;
	struct failure_triage triage;
};

struct job_thread {
	uint32_t index, revision; /* the second is its process's */
	struct job_process *process;
	struct job_capture *capture;
	bool is_main;
	bool drives;	/* its delays are the step's */
	int64_t device; /* its current CUDA device, or -1 */
	int64_t last_seen;
	int64_t runnable_start, runnable_end, disk_start, disk_end, last_fault;
	int64_t sleep_end, collective_end;   /* of its latest of each */
	enum time_part sleep_part;	     /* as far as its waker tells */
	int64_t ran, queued, ran_since_dump; /* the first is in all */
	bool in_dump;
	bool runs_python, repeats; /* the second is of its last sample on a CPU */
	bool has_main_name;	   /* as the threads of OpenMP and BLAS have, which set none */
};

/* A member of a job. One process can hold several. */
struct job_rank {
	int32_t number; /* -1 for a process that does a rank's work, and has no number */
	const struct job_process *process;
};

/* One attempt of the processes that communicate with each other, or that one launcher started. */
struct job {
	char *name;
	int32_t attempt, world_size;
	VEC(struct job_process *) processes;
	VEC(struct job_rank) ranks; /* in order, those without a number last */
	struct map rank_ends;	    /* for model_arrange() */
};

/* What standstill_end() was told. */
struct job_failure {
	const struct job_process *process;
	int64_t time, last_progress;
};

struct model {
	/* These may be set before the first event. */
	int64_t hang_after;	   /* a process that has made no progress for this long is hung */
	int64_t hang_after_attach; /* the same if it has made none since it was first seen */
	size_t step_budget; /* steps kept over all ranks; 0 means 32,768. Each rank may keep 128 */
	const char *live_host; /* the name of the host of events that have no capture; borrowed */
	bool start_is_cut, end_is_cut; /* by a filter */

	const struct trace_reader *reader;
	struct map hosts;	/* -> struct job_host */
	struct map processes;	/* by index -> struct job_process */
	VEC(struct job *) jobs; /* set by model_arrange() */
	struct map comms;	/* -> struct communicator */
	struct code_lines lines;
	bool captures_overlap, has_damaged_file;
	bool has_gpu_work; /* some capture has what ran on GPUs */

	struct map captures, threads;
	struct map records;	 /* a struct process's index -> struct job_process * */
	struct map identities;	 /* a host, pid, start time and exec count -> the same */
	struct map comm_names;	 /* -> struct communicator * */
	VEC(int32_t) read_ranks; /* by the index of a reader's process, once arranged */
	uint32_t process_serial;
	uint64_t comm_serial;
	size_t step_count;
	size_t spare_slots; /* for communicators whose members are read one host after another */
	/* In a shard: the last process of the hosts that it has read to their end, or NULL. */
	struct job_process *last_read;
	VEC(struct job_failure) failures; /* in a shard, of those hosts and the current one */
	bool is_shard, was_sharded;
	struct buffer scratch;
	struct job_thread *thread_cache[THREAD_CACHE];
};

/* Before the first event of files. */
void model_read_from(struct model *model, const struct trace_reader *reader);
/* For another pass over the same files: forgets all but the ranks that were learned. */
void model_rewind(struct model *model);
void model_free(struct model *model);

/* Whether another capture of the same host, running at the same time, has given this event. */
bool model_repeats(struct model *model, const struct event *event);

void model_add(struct model *model, const struct event *event);

/* In place of model_add(), where it matters only who is who: it skips all but a few events. */
static inline void model_note(struct model *model, const struct event *event)
{
	if (event_is(event, CLASS_LIFE | CLASS_STEP | CLASS_COLLECTIVE | CLASS_P2P | CLASS_COMM))
		model_add(model, event);
}

/* The open events added since the last call replace all earlier ones. */
void model_checkpoint(struct model *model);

/* Drops the jobs, the processes that ended and the evidence that was last seen before this time. */
void model_forget(struct model *model, int64_t before);

/* jobs.c: works out the jobs and their ranks from all that is known now. */
void model_arrange(struct model *model);
void model_drop_jobs(struct model *model);

/* early_ranks.c. The third is for a process in its rendezvous, and the last is for model_arrange().
 */
bool process_is_stuck_python(const struct job_process *process);
bool process_is_in_rendezvous(const struct job_process *process);
bool are_early_peers(const struct job_process *process, const struct job_process *other);
void add_early_ranks(struct model *model);

/* The process of a record of the reader or the live capture; NULL before its first event. */
struct job_process *model_process(const struct model *model, const struct process *record);
/* The same, but one that the model does not know yet is first seen at `time`. */
struct job_process *model_meet(struct model *model, const struct process *record, int64_t time);
/* After a pass of model_note(): adds the reader's processes that none of those events had. */
void model_meet_all(struct model *model);

/* The most that times from two hosts may be off against each other; -1 if that is unknown. */
int64_t model_clock_uncertainty(const struct model *model);

/* The rank of a reader's process, or -1: as it was last arranged, or else as it was recorded. */
static inline int32_t model_rank(const struct model *model, const struct process *record)
{
	return record->index < model->read_ranks.count ? model->read_ranks.items[record->index]
						       : record->rank;
}

/* Whether a trace is from a release that took ranks from variables alone, often wrongly. */
bool model_must_learn_ranks(const struct model *model);

/* The latest with this pid, or NULL. */
struct job_process *host_process(const struct job_host *host, int64_t pid);

/* The capture that shows a process now. */
static inline const struct job_capture *process_capture(const struct job_process *process)
{
	return process->captures.items[process->captures.count - 1];
}

/* Until when anything is known of it. */
static inline int64_t process_seen_until(const struct job_process *process)
{
	return process->ended ? process->end : process_capture(process)->end;
}

/* For the other files of job/. */
/* The first process that may still get events, or NULL. map_next() gives the others. */
static inline struct job_process *model_first_unread(const struct model *model)
{
	return model->last_read ? map_next(model->last_read) : map_first(&model->processes);
}
struct job_capture *capture_of(struct model *model, const struct capture_info *info);
struct job_thread *thread_of_event(struct model *model, const struct event *event);
void process_ended(struct job_process *process, int64_t time);
/* Forgets where it was and since when: it is seen anew from `time`. */
void process_start_afresh(struct job_process *process, int64_t time);
void drop_activities(activity_list *list);
/* Replaces what is kept there; `event` may be NULL. */
void keep_event(struct event **place, const struct event *event);
