#include "capture/capture.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/budget.h"
#include "capture/cost.h"
#include "capture/coverage.h"
#include "capture/mappings.h"
#include "capture/module_list.h"
#include "capture/polling.h"
#include "capture/process_table.h"
#include "capture/state.h"
#include "capture/stream.h"
#include "capture/window.h"
#include "kernel/descriptors.h"
#include "kernel/rings.h"
#include "probes/prober.h"
#include "target/offload.h"
#include "target/predict.h"

#define SAME_SIGNAL_WITHIN (NS_PER_S / 2)

static int validate_without_bpf(const struct capture_options *options, struct error *err)
{
	if (options->scope != SCOPE_COMMAND && options->scope != SCOPE_PIDS)
		return error_set(err, EINVAL, "--no-bpf takes a command or --pid.");
	if (options->budget > 0 || options->delay || options->capture_range || options->stacks ||
	    options->sample || options->step_range || options->detail != DETAIL_FULL)
		return error_set(
			err, EINVAL,
			"--no-bpf sees no calls, ranges or stacks, so options for those do not go with it.");
	return 0;
}

int capture_validate(const struct capture_options *options, struct error *err)
{
	int rc = options->no_bpf ? validate_without_bpf(options, err) : 0;

	if (rc == 0)
		rc = windows_validate(options, err);
	return rc < 0 ? rc : modules_validate(options, err);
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
	static const char *const scopes[] = { "command", "pid", "cgroup", "all", SCOPE_OF_MONITOR };
	static const char *const details[] = { DETAIL_NAME_FULL, "brief", "light" };
	const struct capture_options *options = capture->options;
	struct host *host = &capture->host;
	const struct attribute attributes[] = {
		{ ATTRIBUTE_VERSION, xstrdup(SIDELIGHT_VERSION) },
		{ "kernel", xstrdup(host->names.release) },
		{ "arch", xstrdup(host->names.machine) },
		{ "cpus", xasprintf("%ld", sysconf(_SC_NPROCESSORS_ONLN)) },
		{ ATTRIBUTE_SCOPE, xstrdup(scopes[options->scope]) },
		{ ATTRIBUTE_TARGET, describe_target(options) },
		{ ATTRIBUTE_SOURCES, sources_format(options->registry, options->sources) },
		{ "probes", xstrdup(options->no_bpf			    ? "none"
				    : capture->kernel.features.multi_uprobe ? "multi-uprobe"
									    : "perf-event") },
		{ ATTRIBUTE_BUDGET, xasprintf("%g", options->budget) },
		{ ATTRIBUTE_DETAIL, xstrdup(details[options->detail]) },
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
	const struct kernel_options target = {
		options->scope,	      options->pids,
		options->pid_count,   options->cgroup,
		options->command_pid, options->sources,
		options->ring_size,   options->detail != DETAIL_FULL
	};
	int rc;

	capture->options = options;
	capture->coverage = coverage_new();
	capture->mappings = mappings_new();
	capture->windows = windows_new(options, &capture->sink);
	mailbox_init(&capture->notices);
	mailbox_init(&capture->posted);
	host_describe(&capture->host);
	rc = options->no_bpf ? 0 : kernel_open(&capture->kernel, &target, err);
	if (rc == 0)
		rc = modules_load(capture, err);
	if (rc < 0) {
		capture_close(capture);
		return rc;
	}
	describe(capture);
	*opened = capture;
	return 0;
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

static bool is_library_of(const struct api_table *table, const char *name, bool in_system_directory)
{
	if (!table || (table->flags & API_PER_PROCESS) ||
	    (in_system_directory && (!table->device || access(table->device, F_OK) != 0)))
		return false;
	for (const char *const *pattern = table->libraries; pattern && *pattern; pattern++) {
		if (fnmatch(*pattern, name, 0) == 0)
			return true;
	}
	return false;
}

static bool is_wanted(void *context, const char *name, bool in_system_directory)
{
	const struct capture *capture = context;

	for (enum source_id source = 0; source < SOURCE_COUNT; source++) {
		for (size_t i = 0; i < SOURCE_TABLES && capture_wants(capture, source); i++) {
			if (is_library_of(capture->options->registry[source]->tables[i], name,
					  in_system_directory))
				return true;
		}
	}
	return false;
}

static void offer_symbol(void *context, struct binary *binary, const struct symbol *symbol)
{
	for_each_hook((struct capture *)context, symbol, binary, symbol);
}

static void offer_file(void *context, struct binary *binary, struct site_list *sites)
{
	for_each_hook((struct capture *)context, find_sites, binary, sites);
}

static int start_prober(struct capture *capture)
{
	const struct capture_options *options = capture->options;
	struct prober_setup setup = {
		.kernel = &capture->kernel,
		.notices = &capture->notices,
		.epoch = capture->epoch,
		.per_file = (options->scope == SCOPE_COMMAND || options->scope == SCOPE_ALL) &&
			    options->budget == 0,
		.gpu_jobs_only = options->scope == SCOPE_ALL,
		.brief_nested = options->brief_nested,
		.context = capture,
		.symbol = offer_symbol,
		.find_sites = offer_file,
	};

	for (enum source_id id = 0; id < SOURCE_COUNT; id++) {
		struct probed_source *source = &setup.sources[id];

		source->name = options->registry[id]->name;
		source->pause_reason = budget_pause_reason(options, id);
		source->brief_classes = options->registry[id]->brief_classes;
		if (capture_is_light(capture) && options->registry[id]->hot_is_detail)
			source->hot = options->detail == DETAIL_BRIEF && source->brief_classes
					      ? HOT_BRIEF
					      : HOT_LEFT_OUT;
		if (capture_wants(capture, id))
			memcpy(source->tables, options->registry[id]->tables,
			       sizeof(source->tables));
	}
	return prober_start(&capture->prober, &setup);
}

static int start_threads(struct capture *capture)
{
	const struct capture_options *options = capture->options;
	const struct prediction prediction = { open_predicted, is_wanted, capture };
	int rc = start_prober(capture);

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

int capture_start(struct capture *capture, const struct capture_sink *sink, struct error *err)
{
	bool no_bpf = capture->options->no_bpf;
	int rc = no_bpf ? 0 : kernel_attach_core(&capture->kernel, err);

	if (rc < 0)
		return rc;
	capture->sink = *sink;
	/* Until the first search is over: the job may be hanging on a mount. */
	offload_enable(!no_bpf);
	rc = modules_start(capture, err);
	if (rc < 0) {
		offload_enable(false);
		return rc;
	}
	rc = no_bpf ? thread_start(&capture->thread, "sl-events", 0, polling_run, capture)
		    : start_threads(capture);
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
	modules_free(capture);
	processes_reap(capture, true);
	prober_free(capture->prober);
	mappings_free(capture);
	windows_free(capture->windows);
	if (!capture->options->no_bpf)
		kernel_close(&capture->kernel);
	coverage_free(capture->coverage);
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

bool capture_wants_to_stop(const struct capture *capture)
{
	return capture->wants_to_stop;
}

int64_t capture_call_cost(struct capture *capture)
{
	struct probe_costs costs;
	int rc = probe_costs_measure(&capture->kernel, &costs);

	return rc < 0 ? rc : costs.pair;
}

bool capture_estimate_cost(struct capture *capture, struct capture_cost *cost)
{
	return capture->modules->module == &cost_module &&
	       cost_estimate(capture->modules->state, &capture->kernel, cost);
}

void capture_ask_for_stacks(struct capture *capture)
{
	capture->wants_stacks = true;
}

void capture_set_detail(struct capture *capture, enum detail detail)
{
	if (capture->options->detail != DETAIL_LIGHT || !capture->prober || capture->stopping)
		return;
	capture->kernel.control->few_stacks = detail == DETAIL_LIGHT;
	for (enum source_id id = 0; id < SOURCE_COUNT; id++) {
		if (capture->options->registry[id]->brief_classes)
			prober_leave_out(capture->prober, id, detail == DETAIL_LIGHT);
	}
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
