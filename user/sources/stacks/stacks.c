/* Gives events their stacks: those that BPF copied, and stack dumps of what does not move. */
#include <bpf/bpf.h>

#include "sources/registry.h"
#include "sources/stacks/options.h"
#include "sources/stacks/requests.h"
#include "sources/stacks/sampling.h"

#define TAKES_STACKS (1U << KIND_CALL | 1U << KIND_SYSCALL | 1U << KIND_RANGE | 1U << KIND_PROCESS)

struct stacks {
	struct capture *capture;
	struct stack_settings settings;
	int64_t sample_period;
	int runtimes_fd;
	struct stack_store store;
	struct stack_requests requests;
	struct stack *lent; /* to the event that is on its way out */
};

static void take_request(void *state, struct traced_process *process)
{
	struct stacks *stacks = state;

	if (!process)
		stacks->requests.everyone = true;
	else if (stacks->settings.wishes & STACK_IF_OPEN)
		stack_requests_add_process(&stacks->requests, process, "resume");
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
	stack = process_stacks_complete(own, thread, stack);
	start = capture_time(stacks->capture, record->event_start);
	if (head->type == RECORD_SAMPLE) {
		struct event sample = event_at(schema_type(TYPE_CPU_SAMPLE), start);

		sample.stack = stack;
		event_set_number(&sample, FIELD_PERIOD_NS, stacks->sample_period);
		capture_emit(stacks->capture, thread, &sample);
		free(stack);
	} else if (head->detail == STACK_IF_BACKWARD) {
		free(own->backward);
		own->backward = stack;
	} else if (!head->detail) {
		waiting_put(own, thread->thread.tid, start, stack, start);
	} else if (!own->fatal) {
		own->fatal = stack;
	} else {
		free(stack); /* the main thread, dying of what another has done */
	}
}

static void add_stack(void *state, struct traced_thread *thread, struct event *event)
{
	enum event_kind kind = event->type->kind;
	struct stacks *stacks = state;
	struct waiting_stack *waiting;
	struct process_stacks *own;

	if (!(TAKES_STACKS & 1U << kind) || !thread)
		return;
	own = stack_store_find(&stacks->store, thread->process);
	if (event->type->id == TYPE_EXCEPTION)
		return;
	if (own && event->type->id == TYPE_EXIT)
		event->stack = own->fatal;
	waiting = own ? waiting_find(own, event->thread->tid, event->ts) : NULL;
	/* A stack dump is not of a call that turns out to have ended before it. */
	if (waiting && waiting->stack &&
	    (event->flags & EVENT_OPEN || event_end(event) >= waiting->taken))
		event->stack = waiting->stack;
	if (event->flags & EVENT_OPEN) {
		if (waiting)
			waiting->age = 0;
		if (stacks->settings.wishes & STACK_IF_OPEN)
			stack_requests_watch(&stacks->requests, thread, event, waiting != NULL);
	} else if (waiting) {
		free(stacks->lent);
		stacks->lent = waiting_remove(own, waiting);
	}
}

static void note_event(void *state, struct traced_thread *thread, const struct event *event)
{
	struct stacks *stacks = state;

	if (thread)
		quiet_take(&stacks->requests.quiet, thread, event);
}

static void checkpoint(void *state, int64_t now, bool last)
{
	struct stacks *stacks = state;

	stack_requests_serve(&stacks->requests, now, last);
	stack_store_expire(&stacks->store);
}

/* Tells BPF where the frames of the process are. */
static void find_interpreter(struct stacks *stacks, uint64_t image,
			     const struct traced_mapping *mapping)
{
	struct python_runtime runtime;
	struct python_build build;
	uint64_t bias;

	if (bpf_map_lookup_elem(stacks->runtimes_fd, &image, &runtime) < 0) {
		if (!python_identify(mapping->binary, &build) || !build.supported ||
		    !mapping_bias(mapping->binary, mapping->start, mapping->offset, &bias))
			return;
		runtime = python_runtime_at(&build, bias);
		bpf_map_update_elem(stacks->runtimes_fd, &image, &runtime, BPF_NOEXIST);
	}
	quiet_note_python(&stacks->requests.quiet, image);
}

static void note_unknown_interpreter(void *state, struct binary *binary, struct site_list *sites)
{
	struct python_build build;
	char *note;

	if (!python_identify(binary, &build) || build.supported)
		return;
	note = xasprintf(
		"this Python (%s) is not CPython 3.9 to 3.15, or 3.13 or 3.14 free-threaded, so stacks have native frames only",
		build.version);
	site_add_note(sites, SOURCE_STACK, STATE_FAILED, note);
	free(note);
}

static void on_process_start(void *state, struct traced_process *process,
			     struct traced_process *parent)
{
	struct stacks *stacks = state;
	struct python_runtime runtime;

	if (stacks->settings.wishes & STACK_IF_OPEN)
		quiet_add(&stacks->requests.quiet, process, capture_now(stacks->capture));
	if (process->attached && stacks->settings.wishes & STACK_ON_ATTACH)
		stack_requests_add_process(&stacks->requests, process, "attach");
	if (parent && bpf_map_lookup_elem(stacks->runtimes_fd, &parent->image, &runtime) == 0)
		bpf_map_update_elem(stacks->runtimes_fd, &process->image, &runtime, BPF_ANY);
}

static void on_mapping(void *state, struct traced_process *process,
		       const struct traced_mapping *mapping)
{
	struct stacks *stacks = state;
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
	quiet_forget(&stacks->requests.quiet, process);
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
	struct kernel *kernel = capture_kernel(capture);
	struct stacks *stacks = state;
	uint32_t zero = 0;
	int result;

	stacks->capture = capture;
	stacks->requests = (struct stack_requests){ capture, &stacks->store };
	stacks->runtimes_fd = kernel_map_fd(kernel, "python_runtimes");
	stack_settings_parse(&stacks->settings, capture_options(capture), NULL);
	sample_period_parse(&stacks->sample_period, capture_options(capture), NULL);
	result = bpf_map_update_elem(kernel_map_fd(kernel, "stack_settings"), &zero,
				     &stacks->settings, BPF_ANY);
	if (result < 0)
		return error_set_errno(err, -result, "cannot tell BPF which stacks to take");
	if (!(stacks->settings.wishes & STACK_IF_SIGNAL))
		return 0;
	return kernel_attach(kernel, kernel->object, "on_fatal_signal", SOURCE_STACK,
			     TRACEPOINT_EVENT, err);
}

static void free_stacks(void *state)
{
	struct stacks *stacks = state;

	stack_requests_free(&stacks->requests);
	stack_store_free(&stacks->store);
	free(stacks->lent);
}

static const struct module stack_module = {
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
	.emitted = note_event,
	.stacks_wanted = take_request,
	.process_started = on_process_start,
	.mapped = on_mapping,
	.process_ended = on_process_end,
	.checkpoint = checkpoint,
};

const struct source stack_source = {
	.name = "stack",
	.always = true,
	.modules = { &stack_module, &sample_module },
};
