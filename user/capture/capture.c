#include "capture/capture.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/budget.h"
#include "capture/state.h"
#include "kernel/descriptors.h"
#include "kernel/rings.h"
#include "sources/registry.h"
#include "target/offload.h"
#include "target/predict.h"

#define SAME_SIGNAL_WITHIN (NS_PER_S / 2)

/* Hooks run in this order. */
static const struct module *const modules[] = {
	&process_module, &death_module,		&cuda_module,  &syscall_module, &sched_module,
	&nccl_module,	 &verbs_module,		&nic_module,   &gpu_module,	&resource_module,
	&range_module,	 &capture_range_module, &stack_module, &sample_module,
};

_Static_assert(ARRAY_SIZE(modules) + 3 <= MAX_MODULES, "too many modules");

static const struct module *const modules_without_bpf[] = { &process_module, &death_module,
							    &nic_module, &gpu_module,
							    &resource_module };

#define SOURCES_WITHOUT_BPF                                                                        \
	(SOURCE_BIT(SOURCE_PROCESS) | SOURCE_BIT(SOURCE_NIC) | SOURCE_BIT(SOURCE_GPU))

static int validate_without_bpf(const struct capture_options *options, struct error *err)
{
	if (options->scope != SCOPE_COMMAND && options->scope != SCOPE_PIDS)
		return error_set(err, EINVAL, "--no-bpf takes a command or --pid.");
	if (options->budget > 0 || options->delay || options->capture_range || options->stacks ||
	    options->sample || options->step_range)
		return error_set(
			err, EINVAL,
			"--no-bpf sees no calls, ranges or stacks, so options for those do not go with it.");
	return 0;
}

int capture_validate(const struct capture_options *options, struct error *err)
{
	int rc = options->no_bpf ? validate_without_bpf(options, err) : 0;

	for (size_t i = 0; i < ARRAY_SIZE(modules) && rc == 0; i++) {
		if (modules[i]->validate)
			rc = modules[i]->validate(options, err);
	}
	return rc;
}

static char *describe_target(const struct capture_options *options)
{
	struct identity identity = { 0 };
	struct buffer text = { 0 };
	char *target;

	for (size_t i = 0; i < options->pid_count; i++)
		buffer_printf(&text, "%s%d", i ? "," : "", options->pids[i]);
	if (options->scope == SCOPE_CGROUP)
		buffer_add_text(&text, options->cgroup);
	if (options->scope != SCOPE_COMMAND)
		return buffer_text(&text);
	for (char *const *word = options->command; *word && text.size < IDENTITY_COMMAND_LIMIT;
	     word++)
		buffer_add(&text, *word, strlen(*word) + 1);
	identity_take_command(&identity, &text);
	target = xstrdup(identity.command);
	identity_free(&identity);
	buffer_free(&text);
	return target;
}

static void describe(struct capture *capture)
{
	static const char *const scopes[] = { "command", "pid", "cgroup", "all", "jobs" };
	const struct capture_options *options = capture->options;
	struct host *host = &capture->host;
	const struct attribute attributes[] = {
		{ "version", xstrdup(SIDELIGHT_VERSION) },
		{ "kernel", xstrdup(host->names.release) },
		{ "arch", xstrdup(host->names.machine) },
		{ "cpus", xasprintf("%ld", sysconf(_SC_NPROCESSORS_ONLN)) },
		{ "scope", xstrdup(scopes[options->scope]) },
		{ "target", describe_target(options) },
		{ "sources", sources_format(options->sources) },
		{ "probes", xstrdup(options->no_bpf			    ? "none"
				    : capture->kernel.features.multi_uprobe ? "multi-uprobe"
									    : "perf-event") },
		{ "syscall_threshold_ns", xasprintf("%" PRId64, options->syscall_threshold) },
		{ "nvidia_driver", *host->nvidia_driver ? xstrdup(host->nvidia_driver) : NULL },
	};

	capture->epoch = clock_now();
	capture->info = (struct capture_info){
		.host = host->names.nodename,
		.boot_id = host->boot_id,
		.wall_start = clock_read(CLOCK_REALTIME),
		.clock_uncertainty = host->clock_uncertainty,
		.attributes = xmemdup(attributes, sizeof(attributes)),
		.attribute_count = ARRAY_SIZE(attributes) - !*host->nvidia_driver,
	};
}

int capture_open(struct capture **opened, const struct capture_options *options, struct error *err)
{
	struct capture *capture = xcalloc(1, sizeof(*capture));
	int rc;

	capture->options = options;
	mailbox_init(&capture->notices);
	mailbox_init(&capture->posted);
	host_describe(&capture->host);
	rc = options->no_bpf ? 0 : kernel_open(&capture->kernel, options, err);
	if (rc < 0) {
		capture_close(capture);
		return rc;
	}
	describe(capture);
	*opened = capture;
	return 0;
}

static void start_module(struct capture *capture, const struct module *module)
{
	struct running_module *running = &capture->modules[capture->module_count++];
	struct error err = { "" };

	*running = (struct running_module){ module, xcalloc(1, module->state_size) };
	running->started = !module->start || module->start(running->state, capture, &err) == 0;
	for (int type = module->first_record;
	     running->started && module->record && type <= module->last_record; type++)
		capture->record_owners[type] = running;
	if (running->started)
		return;
	log_warning("%s is not traced: %s", module->name, err.text);
	err.text[strcspn(err.text, "\n")] = '\0';
	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		if (module->sources & capture->options->sources & SOURCE_BIT(source))
			capture_cover(capture, source, STATE_FAILED, err.text);
	}
}

static void start_module_if_wanted(struct capture *capture, const struct module *module)
{
	if (!module->sources || (module->sources & capture->options->sources))
		start_module(capture, module);
}

static struct binary *open_predicted(void *context, const char *path)
{
	struct capture *capture = context;
	int fd = open_regular(path);
	struct binary *binary = fd < 0 ? NULL : binary_open(fd, path), *shared;

	if (is_out_of_descriptors(MIN(fd, 0)))
		log_warning("the first calls in %s may be missed: %s.", path,
			    descriptor_shortage().text);
	if (!binary)
		return NULL;
	shared = binary_share(capture, binary);
	binary_put(binary);
	prober_predict(capture->prober, shared);
	return shared;
}

static bool is_wanted(void *context, const char *name, bool in_system_directory)
{
	const struct api_table *table;

	for (size_t i = 0; (table = api_table_at(i)); i++) {
		if (!capture_wants(context, table->source) || (table->flags & API_PER_PROCESS) ||
		    (in_system_directory && (!table->device || access(table->device, F_OK) != 0)))
			continue;
		for (const char *const *pattern = table->libraries; pattern && *pattern;
		     pattern++) {
			if (fnmatch(*pattern, name, 0) == 0)
				return true;
		}
	}
	return false;
}

static int start_threads(struct capture *capture)
{
	const struct capture_options *options = capture->options;
	const struct prediction prediction = { open_predicted, is_wanted, capture };
	int rc = prober_start(&capture->prober, capture);

	if (rc == 0)
		rc = rings_start(capture->kernel.rings);
	/* The first search also tells the programs who the tracer is. */
	if (rc == 0)
		rc = stream_search(capture, false);
	offload_enable(false);
	if (rc == 0 && (options->scope == SCOPE_COMMAND || options->scope == SCOPE_ALL))
		predict_files(&prediction, options->command_path, options->command);
	if (rc == 0)
		rc = thread_start(&capture->thread, "sl-events", 0, stream_run, capture);
	return rc;
}

static int start_polling(struct capture *capture)
{
	uint32_t unseen = capture->options->sources & ~SOURCES_WITHOUT_BPF;

	for (size_t i = 0; i < ARRAY_SIZE(modules_without_bpf); i++)
		start_module_if_wanted(capture, modules_without_bpf[i]);
	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		if (unseen & SOURCE_BIT(source))
			capture_cover(capture, source, STATE_FAILED, "--no-bpf was given");
	}
	return thread_start(&capture->thread, "sl-events", 0, polling_run, capture);
}

static int start_tracing(struct capture *capture)
{
	const struct capture_options *options = capture->options;

	/* Until the first search is over: the job may be hanging on a mount. */
	offload_enable(true);
	/* First, so that it counts calls before another module drops them. */
	if (budget_sources(options))
		start_module(capture, &budget_module);
	if (options->scope == SCOPE_JOBS)
		start_module(capture, &jobs_module);
	for (size_t i = 0; i < ARRAY_SIZE(modules); i++)
		start_module_if_wanted(capture, modules[i]);
	if (options->extra_module)
		start_module(capture, options->extra_module);
	return start_threads(capture);
}

int capture_start(struct capture *capture, const struct capture_sink *sink, struct error *err)
{
	bool no_bpf = capture->options->no_bpf;
	int rc = no_bpf ? 0 : kernel_attach_core(&capture->kernel, capture->options, err);

	if (rc < 0)
		return rc;
	capture->sink = *sink;
	rc = no_bpf ? start_polling(capture) : start_tracing(capture);
	capture->running = rc == 0;
	if (is_out_of_descriptors(rc))
		return error_set(err, -rc, "cannot start the capture: %s.",
				 descriptor_shortage().text);
	return rc < 0 ? error_set_errno(err, -rc, "cannot start the capture") : 0;
}

bool capture_settle(struct capture *capture, int64_t timeout)
{
	if (capture->prober)
		return prober_settle(capture->prober, timeout);
	nanosleep(&(struct timespec){ 0, MIN(timeout, NS_PER_MS) }, NULL);
	return capture->polled;
}

bool capture_stop_within(struct capture *capture, int64_t timeout)
{
	struct timespec deadline = to_timespec(clock_now() + timeout);

	if (!capture->running)
		return true;
	if (!atomic_exchange(&capture->stopping, true) && capture->prober) {
		capture->kernel.control->stopped = 1;
		prober_give_up(capture->prober);
		rings_stop(capture->kernel.rings);
	}
	capture->running =
		pthread_clockjoin_np(capture->thread, NULL, CLOCK_MONOTONIC, &deadline) != 0;
	return !capture->running;
}

void capture_stop(struct capture *capture)
{
	while (!capture_stop_within(capture, NS_PER_S))
		continue;
}

size_t capture_detach(struct capture *capture, int64_t timeout)
{
	if (capture->options->no_bpf)
		return 0;
	kernel_detach(&capture->kernel);
	if (!prober_stop(capture->prober, timeout))
		return 1 + closer_wait(capture->kernel.closer, 0);
	return closer_wait(capture->kernel.closer, timeout);
}

void capture_close(struct capture *capture)
{
	if (!capture)
		return;
	capture_stop(capture);
	while (capture_detach(capture, NS_PER_S))
		continue;
	while (capture->module_count) {
		struct running_module *running = &capture->modules[--capture->module_count];

		if (running->module->free)
			running->module->free(running->state);
		free(running->state);
	}
	stalled_files_free(&capture->stalled);
	processes_reap(capture, true);
	prober_free(capture->prober);
	binaries_reap(capture);
	if (!capture->options->no_bpf)
		kernel_close(&capture->kernel);
	coverage_free(&capture->coverage);
	mailbox_destroy(&capture->notices);
	mailbox_destroy(&capture->posted);
	for (size_t i = 0; i < capture->info.attribute_count; i++)
		free((char *)capture->info.attributes[i].value);
	free((void *)capture->info.attributes);
	free(capture);
}

const struct capture_info *capture_info(const struct capture *capture)
{
	return &capture->info;
}

const struct capture_options *capture_options(const struct capture *capture)
{
	return capture->options;
}

int64_t capture_now(const struct capture *capture)
{
	return clock_now() - capture->epoch;
}

int64_t capture_time(const struct capture *capture, uint64_t kernel_time)
{
	return (int64_t)kernel_time + capture->host.monotonic_offset - capture->epoch;
}

void capture_request_stop(struct capture *capture)
{
	capture->wants_to_stop = true;
}

bool capture_wants_to_stop(const struct capture *capture)
{
	return capture->wants_to_stop;
}

size_t capture_process_count(const struct capture *capture)
{
	return capture->processes.live;
}

bool capture_command_got_signal(const struct capture *capture, int signal, pid_t sender)
{
	struct control *control = capture->kernel.control;
	struct watched_signal *sent =
		control && signal <= LAST_SIGNAL ? &control->watched_signals[signal] : NULL;
	bool got = sent && sent->sender == (uint32_t)sender && sent->answered != sent->count;

	if (!got)
		return false;
	got = capture_now(capture) - capture_time(capture, sent->time) < SAME_SIGNAL_WITHIN;
	/* Only real-time signals are queued, and so asked about one by one. */
	sent->answered = got && signal > LAST_STANDARD_SIGNAL ? sent->answered + 1 : sent->count;
	return got;
}

struct bpf_object *capture_core_bpf(struct capture *capture)
{
	return capture->kernel.object;
}

int capture_load_bpf(struct capture *capture, struct bpf_object *object, struct error *err)
{
	return kernel_load_shared(&capture->kernel, object, err);
}

void capture_prepare_uprobes(struct capture *capture, struct bpf_program *multi,
			     struct bpf_program *single)
{
	kernel_prepare_uprobes(&capture->kernel, (struct uprobe_program){ multi, single });
}

int capture_attach(struct capture *capture, struct bpf_program *program, enum source_id source,
		   struct error *err)
{
	return kernel_attach(&capture->kernel, program, source, err);
}
