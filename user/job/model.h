/*
 * What a diagnosis remembers of the event stream, and all that the rules read. The diagnosis owns
 * everything here. Events that it keeps are clones, of which the thread must not be used.
 */
#pragma once

#include "analysis/diagnosis/diagnosis.h"
#include "base/clock.h"

#define WARM_UP_STEPS 3
#define LAST_CALLS 6

/* What an event means to the model. */
enum role {
	ROLE_NONE,
	ROLE_CALL,
	ROLE_LAUNCH,
	ROLE_COPY,
	ROLE_SYNC,
	ROLE_ALLOC,
	ROLE_FREE,
	ROLE_COLLECTIVE,
	ROLE_P2P,
	ROLE_NCCL_GROUP,
	ROLE_COMM,
	ROLE_GLOO,
	ROLE_STEP,
	ROLE_DATALOADER,
	ROLE_GC,
	ROLE_RANGE,
	ROLE_FILE_IO,
	ROLE_SYSCALL,
	ROLE_RUNNING,
	ROLE_RUNNABLE,
	ROLE_BLOCKED,
	ROLE_MAJOR_FAULT,
	ROLE_THROTTLED,
	ROLE_AFFINITY,
	ROLE_SNAPSHOT,
	ROLE_LIFE,
	ROLE_VERBS_ERROR,
	ROLE_PORT,
	ROLE_GPU,
	ROLE_XID,
	ROLE_GAP,
	ROLE_COVERAGE,
	ROLE_COUNT,
};

/* Hosts and their devices */

enum port_counter {
	PORT_TX_BYTES,
	PORT_RX_BYTES,
	PORT_TX_PACKETS,
	PORT_RX_PACKETS,
	PORT_ERRORS,
	PORT_DROPS,
	PORT_RETRANSMITS,
	PORT_CONGESTION,
	PORT_XMIT_WAIT,
	PORT_LINK_DOWNS,
};

enum gpu_counter {
	GPU_UTILIZATION,
	GPU_SM_MHZ,
	GPU_POWER_MW,
	GPU_TEMPERATURE,
	GPU_THERMAL, /* these three count the readings at which it was throttled so */
	GPU_POWER_BRAKE,
	GPU_POWER_CAP,
};

#define DEVICE_COUNTERS 10

/* Sums over one or more neighbouring readings. */
struct reading {
	int64_t start, end;
	int64_t count;
	int64_t sums[DEVICE_COUNTERS];
};

struct device {
	const char *name;
	VEC(struct reading) readings;
	int64_t readings_per_item; /* doubles each time that the history is full */
	uint32_t known;		   /* bit i: counter i has had a value */
	bool rdma, link_down, was_up, inexact;
};

struct job_host {
	char *name;
	int64_t end;	    /* INT64_MAX while its capture goes on */
	int64_t lost_until; /* the latest time at which calls or ranges may have been lost */
	struct map by_pid;  /* -> struct job_process *, the latest with that pid */
	struct map ports, gpus;
	VEC(struct event *) xids;
};

/* Communicators */

/* What all ranks must agree on. The strings are the job's, so that equal ones have one address. */
struct operation {
	const char *name, *dtype, *reduction;
	int64_t count, root;
};

/* The ranks that issued one operation at one place in the sequence. */
struct variant {
	struct operation operation;
	uint32_t ranks;
	int32_t rank, pid; /* of the first of them */
	const struct job_host *host;
	const char *where;
	int64_t time;
	int64_t run; /* how many operations before this one were, for it, all alike */
	struct operation before;
};

struct sequence_slot {
	int64_t seq;
	struct variant first;
};

struct communicator {
	const char *name;
	int64_t size;
	uint32_t members;
	struct sequence_slot *slots; /* the latest operations, by their number */
	int64_t divergence;	     /* the first number at which ranks differ, if they do */
	VEC(struct variant) variants;
};

/* A process's part in a communicator. */
struct member {
	struct communicator *comm;
	int64_t comm_rank;
	bool counted; /* its numbers run from the communicator's creation */
	bool left;
	int64_t seq, time; /* of its latest collective; seq is -1 before the first */
	int64_t run;	   /* how many up to that one were alike */
	struct operation last;
	const char *where;
	struct map peers; /* by their rank in the communicator -> struct exchange */
};

struct exchange {
	int64_t sends, receives;
};

/* One attempt of one job. */
struct job {
	const char *name, *key;
	int32_t attempt, world_size;
	size_t process_count;
	struct map living; /* rank -> how many of its processes have not ended */
	struct map comms;
	struct map texts;
};

/* Processes */

/* One training step of one process, or what stands for one in a job that marks none. */
struct step {
	int64_t number, start, end;
	uint64_t key; /* equal on all ranks for one step, or 0 */
	int64_t parts[TIME_PARTS];
	int64_t hidden; /* host time that the GPU was busy throughout, and that delayed nobody */
	uint32_t launches, exchanges;
	bool saved; /* it wrote enough to files to be a checkpoint */
	bool warm_up;
};

enum tally_kind {
	TALLY_SYNC,
	TALLY_ALLOC,
	TALLY_PREEMPTOR,
	TALLY_FILE,
	TALLY_FAULTS,
	TALLY_GC,
	TALLY_DATALOADER,
};

/* Time spent in one thing at one place, after warm-up. */
struct tally {
	enum tally_kind kind;
	const char *name, *where;
	uint64_t count;
	int64_t time, last_seen;
	uint64_t steps, first_step, last_step; /* in which it was seen, as history.closed counts */
};

struct step_history {
	VEC(struct step) steps;
	struct step current;
	VEC(struct edge) edges; /* of the intervals that `current` has yet to account for */
	int64_t settled;	/* until when it has */
	uint64_t closed, dropped;
	uint64_t written;
	int64_t last_enqueue;
	bool marked;	  /* by the job, rather than inferred */
	bool awaits_sync; /* a collective has been enqueued since the last wait */
	bool awaits_wake; /* one of gloo's has ended since the last sleep did */
	bool has_sched;
	bool meets_others; /* so that one rank can hold up another */
	struct map tallies;
};

struct last_call {
	const struct event_type *type;
	int64_t ts;
};

struct failed_allocations {
	struct event *first, *pending; /* `pending` has not been followed by a success */
	uint64_t count, retried;
	int64_t last;
};

struct job_process {
	uint32_t index, revision;
	struct job_host *host;
	struct job *job;
	int32_t pid, ppid, local_rank;
	int32_t given_rank, rank; /* the second may come from a communicator */
	char *comm, *cgroup, *visible_devices;
	bool is_worker, is_launcher;
	bool attached, has_library, watched;
	bool ended;
	int64_t first_seen, end;

	uint64_t progress_count; /* how often it has made progress */
	int64_t last_progress;
	int64_t blind_until, uncounted_until; /* its calls, or its collectives, went unseen */
	struct last_call last_calls[LAST_CALLS];
	uint64_t call_count;
	VEC(struct activity) open, incoming;
	VEC(struct activity)
	unfinished; /* what was cut short, or took very long, since its progress */
	struct event *snapshot, *waiting_snapshot;
	uint32_t waiting_thread; /* the index of the thread in the second */

	struct step_history history;
	struct map members; /* by communicator */
	struct event *affinity, *throttle;

	struct event *signal, *oom, *exit;
	struct event *failure, *probe_failure, *verbs_failure;
	uint64_t failure_count;
	bool collective_failed;
	struct failed_allocations allocations;
};

struct activity {
	struct event *event;
	enum role role;
	bool driving; /* on the main thread, or one that drives the GPU */
};

struct job_thread {
	uint32_t index;
	struct job_process *process;
	bool is_main;
	bool drives; /* its delays are the step's */
	int64_t last_seen;
	int64_t runnable_start, runnable_end, disk_start, disk_end, last_fault;
	int64_t ran_since_snapshot;
	bool in_snapshot;
};

/* An event type with what the model needs of it looked up. */
struct meaning {
	const struct event_type *type;
	enum role role;
	int ret;
	bool is_gpu_call;
};

#define MEANING_CACHE 256
#define THREAD_CACHE 4096

struct diagnosis {
	struct diagnosis_options options;
	struct map hosts, jobs, processes, threads, meanings;
	struct map latest_attempts; /* a job's key -> struct job * */
	uint64_t job_serial;
	size_t step_count;
	struct buffer scratch;
	const struct meaning *meaning_cache[MEANING_CACHE];
	struct job_thread *thread_cache[THREAD_CACHE];
};

/* entities.c */
struct job_host *host_of(struct diagnosis *diagnosis, const struct capture_info *capture);
struct job_thread *thread_of_event(struct diagnosis *diagnosis, const struct event *event);
struct job_process *host_process(const struct job_host *host, int64_t pid); /* or NULL */
void process_ended(struct job_process *process, int64_t time);
const char *job_text(struct job *job, const char *text);
/* Replaces what is kept there; `event` may be NULL. */
void keep_event(struct event **place, const struct event *event);
/* Appends the line of a stack that its owner could change, if there is a stack. */
void describe_site(const struct stack *stack, struct buffer *out);

#define drop_kept(list)                                                                            \
	do {                                                                                       \
		vec_for_each(kept_, list)                                                          \
			free(kept_->event);                                                        \
		(list)->count = 0;                                                                 \
	} while (0)

/* meanings.c */
const struct meaning *meaning_of(struct diagnosis *diagnosis, const struct event_type *type);
/* Whether a stack is inside a wait for the GPU or for other ranks; gives that frame, or NULL. */
const struct frame *waiting_frame(const struct stack *stack);

/* history.c. Besides the parts, an interval may be one of these. */
enum {
	MARK_COLLECTIVE = TIME_PARTS,
	MARK_BLOCKED,
	MARK_KINDS
};

void history_mark(struct step_history *history, int kind, int64_t start, int64_t end);
void history_tally(struct diagnosis *diagnosis, struct job_process *process, enum tally_kind kind,
		   const char *name, const struct event *event, int64_t time);
/* `step` is the job's own range, or NULL at the end of a wait for a collective. */
void history_close(struct diagnosis *diagnosis, struct job_process *process,
		   const struct event *step, int64_t end);
void history_throttle(struct step_history *history, int64_t start, int64_t end, int64_t throttled);
void history_forget(struct diagnosis *diagnosis, struct step_history *history, int64_t before);
void history_free(struct diagnosis *diagnosis, struct step_history *history);
/* The costliest of its kind, or NULL. */
const struct tally *history_top(const struct step_history *history, enum tally_kind kind);

/* communicators.c */
void comm_take(struct diagnosis *diagnosis, struct job_process *process, const struct event *event,
	       enum role role);
void comm_leave_all(struct job_process *process);
bool operations_equal(const struct operation *a, const struct operation *b);
void describe_operation(const struct operation *operation, struct buffer *out);

/* devices.c */
void devices_take(struct job_host *host, const struct event *event, enum role role);
void devices_forget(struct job_host *host, int64_t before);
struct reading device_total(const struct device *device);

/* failures.c */
void failures_take_call(struct job_process *process, const struct event *event,
			const struct meaning *meaning);
void failures_take_verbs(struct job_process *process, const struct event *event);
void failures_take_life(struct job_process *process, const struct event *event);
void failures_forget(struct job_process *process, int64_t before);
/* Whether it ended by a signal or with a status other than 0. */
bool process_died(const struct job_process *process);
