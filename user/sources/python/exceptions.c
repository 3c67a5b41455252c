/*
 * The source exception. Of all that a program raises, a trace gets only what ends a thread or a
 * process, with its causes.
 */
#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/module.h"
#include "exceptions.skel.h"
#include "sources/python/os_errors.h"
#include "sources/python/terminate.h"
#include "sources/registry.h"
#include "target/memory.h"
#include "target/python_build.h"
#include "target/python_exception.h"

#define CAUGHT_LATELY (5 * NS_PER_S) /* an interpreter takes a while to shut down */
#define TERMINATE_THROWN "instance of '"
#define TERMINATE_WHAT "what():  "

/* All but the first are on the way to printing one. Any may be stripped, or inlined into its
 * caller. */
static const char *const probed[] = { "PyTraceBack_Here", "_Py_HandleSystemExit",
				      "_Py_HandleSystemExitAndKeyboardInterrupt", "PyErr_Print",
				      "PyErr_PrintEx" };

struct raiser {
	const struct traced_process *process;
	struct python_reader reader;
	struct exception caught; /* the last that the user's own code caught, or an empty one */
	int64_t caught_at, os_error_at;
	uint32_t chain_tid; /* whose next link is expected... */
	enum chain {
		CHAIN_DROPPED,
		CHAIN_EMITTED,
		CHAIN_AFTER_EXIT
	} chain;	      /* ...and what became of the last */
	uint64_t last_escape; /* a hash, since several probes see it */
	struct buffer last_words;

	bool has_failed, has_ending;
};

struct exceptions {
	struct capture *capture;
	struct exceptions_bpf *bpf; /* the prober's thread loads it with the first interpreter */
	struct error failure;
	uint64_t addresses[ARRAY_SIZE(probed)]; /* in the file that it is examining */
	uint64_t terminate_handler;
	struct os_errors os_errors;
	struct map raisers; /* by image */
};

static void take_symbol(void *state, struct binary *binary, const struct symbol *symbol)
{
	if (symbol->defined && symbol->function && strcmp(symbol->name, TERMINATE_HANDLER) == 0)
		((struct exceptions *)state)->terminate_handler = symbol->address;
	for (size_t i = 0; symbol->defined && strchr("P_", *symbol->name) && i < ARRAY_SIZE(probed);
	     i++) {
		if (strcmp(symbol->name, probed[i]) == 0)
			((struct exceptions *)state)->addresses[i] = symbol->address;
	}
}

static bool is_loaded(struct exceptions *exceptions)
{
	struct kernel *kernel = capture_kernel(exceptions->capture);
	struct exceptions_bpf *bpf = exceptions->bpf;

	if (bpf || *exceptions->failure.text)
		return !*exceptions->failure.text;
	bpf = exceptions->bpf = exceptions_bpf__open();
	if (!bpf)
		return !error_set_errno(&exceptions->failure, errno,
					"cannot open its BPF programs");
	kernel_prepare_uprobes(kernel, (struct uprobe_program){ bpf->progs.exception_multi,
								bpf->progs.exception_single });
	return kernel_load(kernel, bpf->obj, &exceptions->failure) == 0;
}

static void add_site(struct exceptions *exceptions, struct site_list *sites, uint64_t address,
		     enum exception_probe probe)
{
	site_add_custom(sites,
			&(struct custom_site){
				SOURCE_EXCEPTION, probe == PROBE_TRACEBACK ? GROUP_HOT : GROUP_RARE,
				address, .cookie = probe, .exact = probe == PROBE_TERMINATE,
				.stands_alone = probe != PROBE_TRACEBACK,
				.multi = exceptions->bpf->progs.exception_multi,
				.single = exceptions->bpf->progs.exception_single });
}

/* Many libraries carry a copy of the handler, but the system's runtime is the one that runs. */
static void find_terminate(struct exceptions *exceptions, struct binary *binary,
			   struct site_list *sites)
{
	address_list calls = { 0 };

	if (exceptions->terminate_handler && capture_is_light(exceptions->capture) &&
	    text_starts_with(path_basename(binary_path(binary)), "libstdc++") &&
	    is_loaded(exceptions))
		terminate_find_calls(binary, exceptions->terminate_handler, &calls);
	vec_for_each(call, &calls)
		add_site(exceptions, sites, *call, PROBE_TERMINATE);
	vec_free(&calls);
	exceptions->terminate_handler = 0;
}

static void find_sites(void *state, struct binary *binary, struct site_list *sites)
{
	struct exceptions *exceptions = state;
	struct python_build build;
	bool wanted = *exceptions->addresses && python_identify(binary, &build) && build.supported;

	if (wanted && !is_loaded(exceptions)) {
		exceptions->failure.text[strcspn(exceptions->failure.text, "\n")] = '\0';
		site_add_note(sites, SOURCE_EXCEPTION, STATE_FAILED, exceptions->failure.text);
		wanted = false;
	}
	for (size_t i = 0; i < ARRAY_SIZE(probed); i++) {
		if (wanted && exceptions->addresses[i])
			add_site(exceptions, sites, exceptions->addresses[i],
				 i ? PROBE_PRINT : PROBE_TRACEBACK);
		exceptions->addresses[i] = 0;
	}
	find_terminate(exceptions, binary, sites);
}

static size_t read_process(void *context, uint64_t address, void *to, size_t size)
{
	const struct raiser *raiser = context;

	return target_read(raiser->process->process.pid, address, to, size);
}

static struct raiser *raiser_of(struct exceptions *exceptions, const struct traced_process *process)
{
	struct raiser *raiser =
		map_obtain_id(&exceptions->raisers, process->image, sizeof(*raiser), NULL);

	if (!raiser->reader.runtime.address)
		bpf_map_lookup_elem(
			kernel_map_fd(capture_kernel(exceptions->capture), "python_runtimes"),
			&process->image, &raiser->reader.runtime);
	raiser->process = process;
	raiser->reader.read = read_process;
	raiser->reader.context = raiser;
	return raiser;
}

static void emit_one(struct exceptions *exceptions, struct traced_thread *thread,
		     const struct exception *exception, enum exception_role role, int64_t time)
{
	struct event event = event_at(schema_type(TYPE_EXCEPTION), time);
	struct stack stack = { exception->frames, exception->frame_count, exception->truncated };
	char *message = capture_options(exceptions->capture)->no_messages
				? NULL
				: message_to_store(exception->message);

	event.stack = stack.frame_count ? &stack : NULL;
	event_set_text(&event, FIELD_TYPE, exception->type);
	event_set_text(&event, FIELD_MESSAGE, message);
	event_set_number(&event, FIELD_ROLE, role);
	capture_emit(exceptions->capture, thread, &event);
	free(message);
}

static void emit_exception(struct exceptions *exceptions, struct traced_thread *thread,
			   const struct exception *exception, enum exception_role role,
			   int64_t time)
{
	struct exception quoted = { 0 };

	emit_one(exceptions, thread, exception, role, time);
	if (exception_find_quoted(&quoted, exception->message))
		emit_one(exceptions, thread, &quoted, EXCEPTION_PASSED_ON, time);
	exception_free(&quoted);
}

/* These end loops, generators and programs, and are no failures. */
static bool is_control_flow(const struct exception *exception)
{
	static const char *const types[] = { "SystemExit", "StopIteration", "StopAsyncIteration",
					     "GeneratorExit", "CancelledError" };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (strcmp(exception->type, types[i]) == 0)
			return true;
	}
	return false;
}

static bool is_failing_exit(const struct exception *exception)
{
	return strcmp(exception->type, "SystemExit") == 0 && *exception->message &&
	       strcmp(exception->message, "0") != 0;
}

/* Where some went uncopied, the last that was copied says nothing. */
static void note_caught(struct raiser *raiser, const struct exception_record *record, size_t size,
			int64_t time)
{
	const struct python_exception *copy = &record->exception;
	struct exception exception = { 0 };
	struct frame outermost = { .file = "<frozen >", .python = true };

	if (copy->depth && copy->depth <= EXCEPTION_FRAMES)
		outermost = python_reader_describe(&raiser->reader, copy->frames);
	if (frame_is_installed(&outermost) || *outermost.file == '<' || record->traps > 1)
		return;
	exception_describe(&exception, &raiser->reader, record, size);
	if (is_control_flow(&exception)) {
		exception_free(&exception);
		return;
	}
	exception_free(&raiser->caught);
	raiser->caught = exception;
	raiser->caught_at = time;
}

static uint64_t hash_of(const struct exception *exception)
{
	return hash_bytes(exception->type, strlen(exception->type)) ^
	       hash_bytes(exception->message, strlen(exception->message)) ^ exception->frame_count;
}

/* BPF knows the start of a thread or a worker by its function's name alone. */
static bool has_escaped(const struct exception *exception)
{
	const struct frame *outermost =
		&exception->frames[exception->frame_count - (exception->frame_count > 0)];

	return !exception->frame_count || exception->truncated ||
	       !text_starts_with(outermost->function, "_bootstr") ||
	       text_ends_with(outermost->file, "/threading.py") ||
	       text_ends_with(outermost->file, "/process.py");
}

static void take_escape(struct exceptions *exceptions, struct raiser *raiser,
			struct traced_thread *thread, const struct exception *exception,
			int64_t time)
{
	bool on_main = thread == thread->process->main_thread;
	bool is_new = raiser->last_escape != hash_of(exception) && has_escaped(exception);

	raiser->last_escape = hash_of(exception);
	raiser->chain = CHAIN_DROPPED;
	if (is_new && on_main && is_failing_exit(exception)) {
		raiser->chain = CHAIN_AFTER_EXIT;
	} else if (is_new && !is_control_flow(exception)) {
		raiser->chain = CHAIN_EMITTED;
		raiser->has_ending |= on_main;
		emit_exception(exceptions, thread, exception,
			       on_main ? EXCEPTION_UNCAUGHT : EXCEPTION_IN_THREAD, time);
	}
}

static void take_exception(struct exceptions *exceptions, struct traced_thread *thread,
			   const struct exception_record *record, size_t size)
{
	int64_t time = capture_time(exceptions->capture, record->head.time);
	struct raiser *raiser = raiser_of(exceptions, thread->process);
	enum exception_link link = record->head.detail;
	struct exception exception = { 0 };

	if (record->traps)
		capture_count_traps(exceptions->capture, thread->process, SOURCE_EXCEPTION,
				    record->traps + record->repeats, time);
	if (capture_is_light(exceptions->capture) &&
	    capture_wants(exceptions->capture, SOURCE_SYSCALL))
		os_errors_take(&exceptions->os_errors, exceptions->capture, thread, record,
			       &raiser->os_error_at);
	if (link == LINK_PASSING) {
		note_caught(raiser, record, size, time);
		return;
	}
	exception_describe(&exception, &raiser->reader, record, size);
	if (link == LINK_ESCAPED) {
		take_escape(exceptions, raiser, thread, &exception, time);
	} else if (raiser->chain_tid == record->head.tid && raiser->chain == CHAIN_AFTER_EXIT) {
		raiser->chain = CHAIN_EMITTED;
		raiser->has_ending = true;
		emit_exception(exceptions, thread, &exception, EXCEPTION_HANDLED, time);
	} else if (raiser->chain_tid == record->head.tid && raiser->chain == CHAIN_EMITTED) {
		emit_exception(exceptions, thread, &exception,
			       link == LINK_CAUSE ? EXCEPTION_CAUSE : EXCEPTION_CONTEXT, time);
	}
	raiser->chain_tid = record->has_more ? record->head.tid : 0;
	exception_free(&exception);
}

/* "terminate called after throwing an instance of 'X'\n  what():  text\n", or without one. */
static void emit_last_words(struct exceptions *exceptions, struct raiser *raiser, int64_t time)
{
	const char *text = buffer_text(&raiser->last_words);
	const char *type = strstr(text, TERMINATE_THROWN), *what = strstr(text, TERMINATE_WHAT);
	struct exception exception = { 0 };

	type = type ? type + strlen(TERMINATE_THROWN) : "std::terminate'";
	what = what ? what + strlen(TERMINATE_WHAT) : text;
	exception.type =
		xasprintf("%.*s", (int)MIN(strcspn(type, "'\n"), EXCEPTION_TYPE_SIZE), type);
	exception.message =
		xasprintf("%.*s", (int)(strlen(what) - text_ends_with(what, "\n")), what);
	emit_exception(exceptions, raiser->process->main_thread, &exception, EXCEPTION_TERMINATE,
		       time);
	exception_free(&exception);
	buffer_free(&raiser->last_words);
	raiser->has_ending = true;
}

static void take_last_words(struct exceptions *exceptions, struct traced_thread *thread,
			    const struct last_words_record *record)
{
	struct raiser *raiser = raiser_of(exceptions, thread->process);
	const char *text;

	if (!raiser->last_words.size && !text_starts_with(record->text, "terminate called"))
		return;
	if (raiser->last_words.size && raiser->chain_tid != record->head.tid)
		return;
	raiser->chain_tid = record->head.tid;

	buffer_add(&raiser->last_words, record->text, MIN(record->size, sizeof(record->text)));
	text = buffer_text(&raiser->last_words);
	if (strstr(text, TERMINATE_THROWN) ? strstr(text, TERMINATE_WHAT) && record->size == 1
					   : true)
		emit_last_words(exceptions, raiser,
				capture_time(exceptions->capture, record->head.time));
}

static void take_record(void *state, struct traced_thread *thread, const struct record *head,
			size_t size)
{
	if (thread->process->ended)
		return;
	if (head->type == RECORD_EXCEPTION_CODE)
		python_reader_learn(&raiser_of(state, thread->process)->reader,
				    (const struct code_record *)head, size);
	else if (head->type == RECORD_EXCEPTION)
		take_exception(state, thread, (const struct exception_record *)head, size);
	else
		take_last_words(state, thread, (const struct last_words_record *)head);
}

static void take_event(void *state, struct traced_thread *thread, const struct event *event)
{
	struct raiser *raiser = event->type->id == TYPE_EXIT
					? map_find_id(&((struct exceptions *)state)->raisers,
						      thread->process->image)
					: NULL;

	if (raiser)
		raiser->has_failed = event_int(event, FIELD_EXIT_CODE, 0) != 0;
}

static void forget(struct exceptions *exceptions, struct raiser *raiser)
{
	python_reader_free(&raiser->reader);
	exception_free(&raiser->caught);
	buffer_free(&raiser->last_words);
	map_remove(&exceptions->raisers, raiser);
}

static void on_process_end(void *state, struct traced_process *process, int64_t time)
{
	struct exceptions *exceptions = state;
	struct raiser *raiser = map_find_id(&exceptions->raisers, process->image);

	if (!raiser)
		return;
	if (raiser->last_words.size)
		emit_last_words(exceptions, raiser, time);
	if (raiser->has_failed && !raiser->has_ending && raiser->caught.type &&
	    time - raiser->caught_at <= CAUGHT_LATELY)
		emit_exception(exceptions, process->main_thread, &raiser->caught, EXCEPTION_CAUGHT,
			       time);
	forget(exceptions, raiser);
}

static int load(void *state, struct capture *capture, struct error *err)
{
	((struct exceptions *)state)->capture = capture;
	return 0;
}

static void free_exceptions(void *state)
{
	struct exceptions *exceptions = state;
	struct raiser *raiser;

	map_for_each(raiser, &exceptions->raisers)
		forget(exceptions, raiser);
	os_errors_free(&exceptions->os_errors);
	exceptions_bpf__destroy(exceptions->bpf);
}

static const struct module exception_module = {
	.name = "exception",
	.state_size = sizeof(struct exceptions),
	.load = load,
	.free = free_exceptions,
	.symbol = take_symbol,
	.find_sites = find_sites,
	.first_record = RECORD_EXCEPTION_CODE,
	.last_record = RECORD_LAST_WORDS,
	.record = take_record,
	.emitted = take_event,
	.process_ended = on_process_end,
};

static const struct api_table exception_table = { .source = SOURCE_EXCEPTION,
						  .flags = API_PER_PROCESS | API_GPU_JOBS_ONLY };

const struct source exception_source = {
	.name = "exception",
	.by_default = true,
	.tables = { &exception_table },
	.modules = { &exception_module },
	.hot_share = 0.02,
	.light_share = 0.005,
	.hot_burst = 200 * NS_PER_MS, /* imports raise thousands */
	.hot_reason = "exceptions were raised so often that following each would slow the job",
	.fires_when_idle = true,
};
