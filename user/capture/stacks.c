/* Gives events their stacks: those that BPF copied, and snapshots of what does not move. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/clock.h"
#include "capture/event_thread.h"
#include "capture/snapshot.h"
#include "capture/stack_options.h"
#include "capture/stack_store.h"

#define TAKES_STACKS (1U << KIND_CALL | 1U << KIND_SYSCALL | 1U << KIND_RANGE | 1U << KIND_PROCESS)
#define OPEN_AFTER (100 * NS_PER_MS)
#define STALL_AFTER (2 * NS_PER_S)
#define STALL_SNAPSHOTS_APART (10 * NS_PER_S)
#define MAX_OPEN_REQUESTS 512 /* for one checkpoint; the rest wait for the next */

static const struct field snapshot_fields[] = {
	{ "state", FIELD_ENUM, thread_activity_names },
	{ "syscall", FIELD_TEXT },
	{ "uninterruptible", FIELD_BOOL },
	{ "reason", FIELD_TEXT },
};
static const struct field cpu_fields[] = { { "period_ns", FIELD_INT } };
static const struct event_type snapshot_type = { KIND_SAMPLE, "snapshot", "stacks", "",
						 EVENT_FIELDS(snapshot_fields) };
static const struct event_type cpu_type = { KIND_SAMPLE, "cpu", "stacks", "",
					    EVENT_FIELDS(cpu_fields) };

/* A thread to look at in the next checkpoint: for a snapshot event, or else for its open call. */
struct request {
	struct traced_thread *thread;
	const char *reason;
	int64_t start;
};

struct stacks {
	struct capture *capture;
	struct stack_settings settings;
	int64_t sample_period;
	int runtimes_fd;
	struct stack_store store;
	struct stack *lent; /* to the event that is on its way out */

	struct snapshotter *snapshotter; /* loaded when first needed */
	bool snapshots_failed;
	VEC(struct request) requests;
	VEC(pid_t) attached;
	int64_t stalled_since, last_stall_snapshot;
};

/* Under --all, most processes have nothing to do with training. */
static bool is_of_interest(const struct stacks *stacks, const struct traced_process *process)
{
	return capture_options(stacks->capture)->scope != SCOPE_ALL || process->process.rank >= 0;
}

static void take_record(void *state, struct traced_thread *thread, const struct record *head,
			size_t size)
{
	const struct stack_record *record = (const struct stack_record *)head;
	struct stacks *stacks = state;
	struct process_stacks *own = stack_store_obtain(&stacks->store, thread->process);
	struct stack *stack;
	int64_t start;

	if (head->type == RECORD_CODE) {
		python_reader_learn(&own->reader.python, (const struct code_record *)head, size);
		return;
	}
	stack = stack_reader_resolve_record(&own->reader, record, size);
	start = capture_time(stacks->capture, record->event_start);
	if (head->type == RECORD_SAMPLE) {
		capture_emit(stacks->capture,
			     &(struct event){ .type = &cpu_type,
					      .thread = &thread->thread,
					      .stack = stack,
					      .ts = start,
					      .values = { { .i = stacks->sample_period } } });
		free(stack);
	} else if (!head->detail) {
		waiting_put(own, thread->thread.tid, start, stack, start);
	} else if (!own->fatal) {
		own->fatal = stack;
	} else {
		free(stack); /* the main thread, dying of what another has done */
	}
}

static void watch_open(struct stacks *stacks, const struct event *event, bool has_stack)
{
	struct traced_thread *thread = event_thread(event);
	const char *category = event->type->category;

	if (!(stacks->settings.wishes & STACK_IF_OPEN) || event->dur < OPEN_AFTER || thread->ended)
		return;
	if (event->dur >= STALL_AFTER &&
	    (strcmp(category, "collective") == 0 || strcmp(category, "sync") == 0))
		stacks->stalled_since = MAX(stacks->stalled_since, event->ts + STALL_AFTER);
	if (has_stack || event->type->kind == KIND_RANGE ||
	    stacks->requests.count >= MAX_OPEN_REQUESTS)
		return;
	if (event->type->kind != KIND_CALL && !is_of_interest(stacks, thread->process))
		return;
	*vec_add(&stacks->requests) = (struct request){ thread, NULL, event->ts };
	waiting_put(stack_store_obtain(&stacks->store, thread->process), thread->thread.tid,
		    event->ts, NULL, 0);
}

static void on_process_event(struct stacks *stacks, struct event *event)
{
	struct traced_process *process = event_thread(event)->process;
	struct process_stacks *own = stack_store_find(&stacks->store, process);

	if (strcmp(event->type->name, "attach") == 0 && stacks->settings.wishes & STACK_ON_ATTACH)
		*vec_add(&stacks->attached) = process->process.pid;
	if (own && strcmp(event->type->name, "exit") == 0)
		event->stack = own->fatal;
}

static bool add_stack(void *state, struct event *event)
{
	enum event_kind kind = event->type->kind;
	struct stacks *stacks = state;
	struct waiting_stack *waiting;
	struct process_stacks *own;

	if (kind == KIND_PROCESS && event->thread)
		on_process_event(stacks, event);
	if (!(TAKES_STACKS & 1U << kind) || !event->thread)
		return true;
	own = stack_store_find(&stacks->store, event_thread(event)->process);
	waiting = own ? waiting_find(own, event->thread->tid, event->ts) : NULL;
	/* A snapshot is not of a call that turns out to have ended before it. */
	if (waiting && waiting->stack &&
	    (event->flags & EVENT_OPEN || event_end(event) >= waiting->taken))
		event->stack = waiting->stack;
	if (event->flags & EVENT_OPEN) {
		watch_open(stacks, event, waiting != NULL);
	} else if (waiting) {
		free(stacks->lent);
		stacks->lent = waiting_remove(own, waiting);
	}
	return true;
}

static void request_process(struct stacks *stacks, struct traced_process *process,
			    const char *reason)
{
	struct traced_thread *thread;

	if (!process || process->ended || !is_of_interest(stacks, process))
		return;
	map_for_each(thread, &process->threads) {
		if (!thread->ended)
			*vec_add(&stacks->requests) = (struct request){ thread, reason };
	}
}

/* The rank that the others wait for may be in no call at all. */
static void request_snapshots(struct stacks *stacks, int64_t now)
{
	struct traced_process *process;

	vec_for_each(pid, &stacks->attached)
		request_process(stacks, capture_find_process(stacks->capture, *pid), "attach");
	vec_free(&stacks->attached);
	if (stacks->stalled_since <= stacks->last_stall_snapshot ||
	    (stacks->last_stall_snapshot &&
	     now - stacks->last_stall_snapshot < STALL_SNAPSHOTS_APART)) {
		stacks->stalled_since = 0;
		return;
	}
	stacks->last_stall_snapshot = now;
	map_for_each(process, capture_processes(stacks->capture))
		request_process(stacks, process, "stall");
}

static void emit_snapshot(struct stacks *stacks, const struct request *request,
			  const struct thread_snapshot *seen, int64_t now)
{
	struct event event = {
		.type = &snapshot_type,
		.thread = &request->thread->thread,
		.stack = seen->stack,
		.ts = now,
		.absent = (uint32_t)!seen->syscall << 1 | (uint32_t)!seen->uninterruptible << 2,
		.values = { { .i = seen->activity },
			    { .text = seen->syscall },
			    { .u = seen->uninterruptible },
			    { .text = request->reason } },
	};

	capture_emit(stacks->capture, &event);
}

/* Looks once at each thread that is asked for, however often. `seen` is keyed by tid. */
static int look(struct stacks *stacks, struct map *seen, struct error *err)
{
	VEC(struct thread_snapshot) threads = { 0 };
	int result = stacks->snapshotter ? 0 : snapshotter_open(&stacks->snapshotter, err);

	vec_for_each(request, &stacks->requests) {
		struct traced_thread *thread = request->thread;
		bool added;

		map_obtain_id(seen, thread->thread.tid, sizeof(*threads.items), &added);
		if (added)
			*vec_add(&threads) = (struct thread_snapshot){
				&stack_store_obtain(&stacks->store, thread->process)->reader,
				thread->thread.tid
			};
	}
	if (result == 0)
		result = snapshotter_take(stacks->snapshotter, threads.items, threads.count, err);
	vec_for_each(thread, &threads)
		*(struct thread_snapshot *)map_find_id(seen, thread->tid) = *thread;
	vec_free(&threads);
	return result;
}

static void serve_requests(struct stacks *stacks, int64_t now)
{
	struct thread_snapshot *thread;
	struct map seen = { 0 };
	struct error err;

	if (look(stacks, &seen, &err) < 0) {
		stacks->snapshots_failed = true;
		log_warning("threads that do not move will have no stacks: %s", err.text);
	}
	vec_for_each(request, &stacks->requests) {
		thread = map_find_id(&seen, request->thread->thread.tid);
		if (!thread || !thread->stack)
			continue;
		if (request->reason)
			emit_snapshot(stacks, request, thread, now);
		else
			waiting_put(stack_store_obtain(&stacks->store, request->thread->process),
				    thread->tid, request->start, stack_clone(thread->stack),
				    capture_now(stacks->capture));
	}
	map_for_each(thread, &seen)
		free(thread->stack);
	map_clear(&seen);
}

/* Keeps the requests whose thread lives, and whose call is still open. */
static void prune_requests(struct stacks *stacks)
{
	size_t kept = 0;

	vec_for_each(request, &stacks->requests) {
		const struct traced_thread *thread = request->thread;
		const struct process_stacks *own =
			stack_store_find(&stacks->store, thread->process);

		if (!thread->ended && own && waiting_find(own, thread->thread.tid, request->start))
			stacks->requests.items[kept++] = *request;
	}
	stacks->requests.count = kept;
}

static void checkpoint(void *state, int64_t now, bool last)
{
	struct stacks *stacks = state;

	prune_requests(stacks);
	request_snapshots(stacks, now);
	if (stacks->requests.count && !stacks->snapshots_failed)
		serve_requests(stacks, now);
	stacks->requests.count = 0;
}

/* Tells BPF where the frames of the process are. */
static void find_interpreter(const struct stacks *stacks, uint64_t image,
			     const struct traced_mapping *mapping)
{
	struct python_runtime runtime;
	struct python_build build;
	uint64_t bias;

	if (bpf_map_lookup_elem(stacks->runtimes_fd, &image, &runtime) == 0 ||
	    !python_identify(mapping->binary, &build) || !build.supported ||
	    !mapping_bias(mapping->binary, mapping->start, mapping->offset, &bias))
		return;
	runtime = python_runtime_at(&build, bias);
	bpf_map_update_elem(stacks->runtimes_fd, &image, &runtime, BPF_NOEXIST);
}

static void note_unknown_interpreter(void *state, struct binary *binary, struct site_list *sites)
{
	struct python_build build;
	char *note;

	if (!python_identify(binary, &build) || build.supported)
		return;
	note = xasprintf(
		"this Python (%s) is not CPython 3.10 to 3.14, so stacks have native frames only",
		build.version);
	site_add_note(sites, SOURCE_STACK, "failed", note);
	free(note);
}

static void on_process_start(void *state, struct traced_process *process,
			     struct traced_process *parent)
{
	const struct stacks *stacks = state;
	struct python_runtime runtime;

	if (parent && bpf_map_lookup_elem(stacks->runtimes_fd, &parent->image, &runtime) == 0)
		bpf_map_update_elem(stacks->runtimes_fd, &process->image, &runtime, BPF_ANY);
}

static void on_mapping(void *state, struct traced_process *process,
		       const struct traced_mapping *mapping)
{
	const struct stacks *stacks = state;
	struct process_stacks *own = stack_store_find(&stacks->store, process);

	find_interpreter(stacks, process->image, mapping);
	if (own)
		process_stacks_map(own, mapping);
}

static void on_process_end(void *state, struct traced_process *process, int64_t time)
{
	struct stacks *stacks = state;
	struct process_stacks *own = stack_store_find(&stacks->store, process);

	bpf_map_delete_elem(stacks->runtimes_fd, &process->image);
	if (own)
		stack_store_drop(&stacks->store, own);
}

static int validate(const struct capture_options *options, struct error *err)
{
	struct stack_settings settings;

	return stack_settings_parse(&settings, options, err);
}

static int start(void *state, struct capture *capture, struct error *err)
{
	struct bpf_object *core = capture_core_bpf(capture);
	struct stacks *stacks = state;
	uint32_t zero = 0;
	int result;

	stacks->capture = capture;
	stacks->runtimes_fd = bpf_object__find_map_fd_by_name(core, "python_runtimes");
	stack_settings_parse(&stacks->settings, capture_options(capture), NULL);
	sample_period_parse(&stacks->sample_period, capture_options(capture), NULL);
	result = bpf_map_update_elem(bpf_object__find_map_fd_by_name(core, "stack_settings"), &zero,
				     &stacks->settings, BPF_ANY);
	if (result < 0)
		return error_set_errno(err, -result, "cannot tell BPF which stacks to take");
	if (!(stacks->settings.wishes & STACK_IF_SIGNAL))
		return 0;
	return capture_attach(capture, bpf_object__find_program_by_name(core, "on_fatal_signal"),
			      err);
}

static void free_stacks(void *state)
{
	struct stacks *stacks = state;

	snapshotter_close(stacks->snapshotter);
	stack_store_free(&stacks->store);
	vec_free(&stacks->requests);
	vec_free(&stacks->attached);
	free(stacks->lent);
}

const struct module stack_module = {
	.name = "stacks",
	.state_size = sizeof(struct stacks),
	.validate = validate,
	.start = start,
	.free = free_stacks,
	.find_sites = note_unknown_interpreter,
	.first_record = RECORD_CODE,
	.last_record = RECORD_SAMPLE,
	.record = take_record,
	.event = add_stack,
	.process_started = on_process_start,
	.mapped = on_mapping,
	.process_ended = on_process_end,
	.checkpoint = checkpoint,
};
