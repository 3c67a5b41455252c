/*
 * A module turns some of the kernel's records into events. It is a table of optional hooks around
 * a zeroed state that the capture allocates and frees.
 *
 * Hooks run on the event thread, in order of time, unless they say otherwise; the capture_*()
 * functions here are for that thread too. Times are ns since the capture began.
 */
#pragma once

#include "base/error.h"
#include "capture/options.h"
#include "capture/processes.h"
#include "capture/source.h"
#include "probes/notice.h"
#include "probes/sites.h"

struct capture;

/* A decoded call of a table row. The values of its private parameters follow its fields. */
struct call {
	struct event event;
	struct traced_thread *thread;
	const struct api_table *table;
	const struct api_function *function;
	const struct api_library *library;
	const struct call_plan *plan;
	const struct call_record *record;
};

/* `field` is an enum field_id or a PRIVATE_FIELD(). */
bool call_get(const struct call *call, int field, uint64_t *value);
/* A string must last until the module's next hook. Does nothing if the row has no such field. */
void call_set(struct call *call, enum field_id field, union value value);
void call_unset(struct call *call, enum field_id field);

struct module {
	const char *name;
	bool works_without_bpf;
	bool discovers_code; /* in a full capture, its programs do the work of kernel/discovery.h */
	size_t state_size;

	/* Before anything is loaded or launched, whatever the sources; failure is wrong usage. */
	int (*validate)(const struct capture_options *options, struct error *err);
	/*
	 * Both on the caller's thread, and a failure is reported but not fatal. `load` is for BPF
	 * programs, and comes before time 0; it may use only the options and the kernel. `start`
	 * comes once the core programs run, before any task is in scope.
	 */
	int (*load)(void *state, struct capture *capture, struct error *err);
	int (*start)(void *state, struct capture *capture, struct error *err);
	/* Before the last records are decoded: end producers here, quickly. */
	void (*stop)(void *state);
	/* After the trace is complete, on the caller's thread; also if it never started. */
	void (*free)(void *state);

	/*
	 * On the prober's thread: each symbol of a file, then probes that no table's symbol gives.
	 */
	void (*symbol)(void *state, struct binary *binary, const struct symbol *symbol);
	void (*find_sites)(void *state, struct binary *binary, struct site_list *sites);

	/* Records of types first_record to last_record. `thread` is NULL if the image is 0. */
	uint8_t first_record, last_record;
	void (*record)(void *state, struct traced_thread *thread, const struct record *record,
		       size_t size);
	/*
	 * Every call of every table, before it is emitted; false drops it. An open call comes at
	 * each checkpoint and again when it ends, so keep no count of those.
	 */
	bool (*call)(void *state, struct call *call);
	/* Every event on its way out, which may be given a stack. */
	void (*event)(void *state, struct traced_thread *thread, struct event *event);
	/* The same once it is out, as it was written. This may not emit. */
	void (*emitted)(void *state, struct traced_thread *thread, const struct event *event);

	/* `parent` is the process that it forked from, or NULL after an exec or an attach. */
	void (*process_started)(void *state, struct traced_process *process,
				struct traced_process *parent);
	void (*mapped)(void *state, struct traced_process *process,
		       const struct traced_mapping *mapping);
	/* Only for the sources that a budget may pause, or a light capture leave out. */
	void (*probes_changed)(void *state, struct traced_process *process,
			       const struct probe_change *change);
	/* See capture_emit_probed(). */
	void (*trapped)(void *state, struct traced_process *process, const struct event *event,
			enum source_id source, unsigned traps);
	/*
	 * Before a checkpoint: someone wants to know where every thread is. Or, if `process` is not
	 * NULL, that one may be in a call that it entered while it was unprobed.
	 */
	void (*stacks_wanted)(void *state, struct traced_process *process);
	/*
	 * The budget took some of a source's probes away: pairs and counts that span this are void.
	 */
	void (*paused)(void *state, struct traced_process *process, enum source_id source,
		       int64_t time);
	/* The process uses a communicator that it had not been seen to use. */
	void (*communicates)(void *state, struct traced_process *process,
			     const struct membership *membership, int64_t time);
	void (*thread_ended)(void *state, struct traced_thread *thread, int64_t time);
	void (*process_ended)(void *state, struct traced_process *process, int64_t time);

	/* Twice a second and at the end: emit what is still open, with EVENT_OPEN. */
	void (*checkpoint)(void *state, int64_t now, bool last);
};

/* From any thread. The kernel is for loading and attaching programs, and closes their links. */
const struct capture_options *capture_options(const struct capture *capture);
struct kernel *capture_kernel(struct capture *capture);
bool capture_wants(const struct capture *capture, enum source_id source);
bool capture_is_light(const struct capture *capture); /* or brief */
/* For the whole capture, and only for a source with `hot_is_detail` in a light one. */
void capture_leave_out_hot(struct capture *capture, enum source_id source, bool left_out);

/* From any thread: the time now, and that of a record. */
int64_t capture_now(const struct capture *capture);
int64_t capture_time(const struct capture *capture, uint64_t kernel_time);

/* These three make events whose fields are unknown until they are set. */
static inline struct event event_over(const struct event_type *type, int64_t from, int64_t to)
{
	struct event event = event_of(type);

	event.ts = from;
	event.dur = to - from;
	return event;
}

static inline struct event event_at(const struct event_type *type, int64_t time)
{
	return event_over(type, time, time);
}

/* The span that a record ends, with the record's flags. `start` is the kernel's time. */
struct event event_of_record(const struct capture *capture, const struct event_type *type,
			     const struct record *record, uint64_t start);

/* `thread` is NULL for an event of the whole host. One of a whole process has its main thread. */
void capture_emit(struct capture *capture, struct traced_thread *thread, struct event *event);

/* The same for an event that took `traps` traps of a module's own probes, which a budget counts. */
void capture_emit_probed(struct capture *capture, struct traced_thread *thread, struct event *event,
			 enum source_id source, unsigned traps);

/* For traps that leave no event. */
void capture_count_traps(struct capture *capture, struct traced_process *process,
			 enum source_id source, unsigned traps, int64_t time);

/* A process enters or leaves the --capture-range, if that is the one that `source` offers. */
void capture_range_edge(struct capture *capture, const struct traced_process *process,
			enum source_id source, bool enters, int64_t time);

/* From any thread: a copy of an event of the whole host is emitted soon. */
void capture_post(struct capture *capture, const struct event *event);

/* Calls the `communicates` hooks, which may revise any process. */
void capture_note_communicator(struct capture *capture, struct traced_process *process,
			       const struct membership *membership, int64_t time);

/*
 * From any thread: the state of a source that is not found through files, from now on:
 * STATE_LIVE, STATE_ABSENT or STATE_FAILED. `detail` says why, and is copied.
 */
void capture_cover(struct capture *capture, enum source_id source, const char *state,
		   const char *detail);

/* By pid: the process that is running now, or NULL. */
struct traced_process *capture_find_process(struct capture *capture, pid_t pid);
/* By a record's image and tid; made if it is new. */
struct traced_thread *capture_thread(struct capture *capture, uint64_t image, uint32_t tid);
/* Values are struct traced_process, ended ones among them. */
const struct map *capture_processes(const struct capture *capture);
