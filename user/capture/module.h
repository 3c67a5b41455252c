/*
 * A module turns some of the kernel's records into events. It is a table of optional hooks around
 * a zeroed state that the capture allocates and frees.
 *
 * Hooks run on the event thread, in order of time, unless they say otherwise; the capture_*()
 * functions here are for that thread too. Times are ns since the capture began.
 */
#pragma once

#include "base/error.h"
#include "capture/capture.h"
#include "capture/processes.h"
#include "probes/api.h"
#include "probes/costs.h"

struct capture;
struct bpf_object;
struct bpf_program;
struct site_list;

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

/* One group of a process's probes has come or gone, or its calls have a new price. */
struct probe_change {
	enum source_id source;
	enum probe_group group;
	bool live;
	int64_t since;
	uint32_t links; /* on each address, for all processes together */
	bool stepped, entry_only;
	struct probe_costs costs;
};

struct module {
	const char *name;
	uint32_t sources; /* it runs if one of these is on, or always if 0 */
	size_t state_size;

	/* Before anything is loaded or launched, whatever the sources; failure is wrong usage. */
	int (*validate)(const struct capture_options *options, struct error *err);
	/* On the caller's thread, once the core programs run. A failure is reported, not fatal. */
	int (*start)(void *state, struct capture *capture, struct error *err);
	/* Before the last records are decoded: end producers here, quickly. */
	void (*stop)(void *state);
	/* After the trace is complete, on the caller's thread; also after a failed start. */
	void (*free)(void *state);

	/* On the prober's thread: each symbol of a file, then probes that no table's symbol gives.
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
	/* Every event on its way out; it may be changed, and false drops it. */
	bool (*event)(void *state, struct traced_thread *thread, struct event *event);

	/* `parent` is the process that it forked from, or NULL after an exec or an attach. */
	void (*process_started)(void *state, struct traced_process *process,
				struct traced_process *parent);
	void (*mapped)(void *state, struct traced_process *process,
		       const struct traced_mapping *mapping);
	/* Only for the sources that a budget may pause. */
	void (*probes_changed)(void *state, struct traced_process *process,
			       const struct probe_change *change);
	/* A module's probes took traps beyond the one that each edge of its events stands for. */
	void (*trapped)(void *state, struct traced_process *process, enum source_id source,
			unsigned traps);
	/* The budget took some of a source's probes away: pairs and counts that span this are void.
	 */
	void (*paused)(void *state, struct traced_process *process, enum source_id source,
		       int64_t time);
	void (*thread_ended)(void *state, struct traced_thread *thread, int64_t time);
	void (*process_ended)(void *state, struct traced_process *process, int64_t time);

	/* Twice a second and at the end: emit what is still open, with EVENT_OPEN. */
	void (*checkpoint)(void *state, int64_t now, bool last);
};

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

/* `thread` is NULL for an event of the whole host, and a process's main thread for one of it all.
 */
void capture_emit(struct capture *capture, struct traced_thread *thread, struct event *event);

/* Calls the `trapped` hooks. */
void capture_count_traps(struct capture *capture, struct traced_process *process,
			 enum source_id source, unsigned traps);

/* From any thread: a copy of an event of the whole host is emitted soon. */
void capture_post(struct capture *capture, const struct event *event);

/* From any thread: asks the owner of the capture to end it. */
void capture_request_stop(struct capture *capture);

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

/* Whether a process that maps a file of this name is taken to work on a GPU. */
bool is_gpu_library(const char *name);

/* The core object, for the maps and programs that bpf/core/ adds to it. */
struct bpf_object *capture_core_bpf(struct capture *capture);

/* From any thread: loads an opened object that includes core.h, sharing the core's maps. */
int capture_load_bpf(struct capture *capture, struct bpf_object *object, struct error *err);

/*
 * Before loading, for each uprobe program. Where a probe may need either kind of link, a program
 * comes twice under two names (bpf/core/calls.bpf.c shows how) and this loads those that can be
 * used.
 */
void capture_prepare_uprobes(struct capture *capture, struct bpf_program *multi,
			     struct bpf_program *single);

/* From any thread: attaches by the program's section; the capture closes the link. */
int capture_attach(struct capture *capture, struct bpf_program *program, enum source_id source,
		   struct error *err);

/* For `find_sites`. Addresses are as linked. A row is probed as if its symbol were there. */
void site_add_row(struct site_list *list, const struct api_table *table,
		  const struct api_function *function, uint64_t address);

/* The same for a program of the module's own, whose cookie keeps its upper half for
 * probed_thread(). */
struct custom_site {
	enum source_id source;
	enum probe_group group;
	uint64_t address;
	uint64_t semaphore; /* of a USDT probe, or 0 */
	uint32_t cookie;
	bool exact; /* it must not move past a costly instruction */
	bool on_return;
	struct bpf_program *multi, *single;
};

void site_add_custom(struct site_list *list, const struct custom_site *custom);

/* Notes in the coverage of each process that maps the file: STATE_STRIPPED or STATE_FAILED, and
 * why. */
void site_add_note(struct site_list *list, enum source_id source, const char *state,
		   const char *detail);

extern const struct module process_module, death_module, cuda_module, syscall_module, sched_module,
	budget_module, jobs_module, nccl_module, verbs_module, nic_module, gpu_module,
	resource_module, range_module, capture_range_module, stack_module, sample_module;
