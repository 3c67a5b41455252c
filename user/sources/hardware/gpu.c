/*
 * The module that samples GPUs. Readings come from an nvidia-smi child, so that a hung driver hangs
 * only that. Xid errors come from the kernel's log, where both of NVIDIA's drivers write them.
 * No GPU can be reset while that child runs, so the monitor has it only while a GPU job lives.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "sources/hardware/gpu_text.h"
#include "sources/hardware/sampler.h"
#include "sources/registry.h"

#define TICK_MS 500
#define QUICK_TICK_MS 20
#define SILENCE_LIMIT (10 * NS_PER_S)
#define FIRST_RETRY NS_PER_S
#define LONGEST_RETRY (60 * NS_PER_S)
#define KERNEL_LOG_RECORD_SIZE 8192

enum {
	OUTPUT,
	KERNEL_LOG,
	FD_COUNT
};

struct watcher {
	struct sampler *sampler;
	struct gpu_parser parser;
	struct pollfd fds[FD_COUNT];
	bool has_gpu; /* the driver is loaded, or a GPU has answered */
	bool on_demand, idle, has_warned;
	bool asks_for_less; /* the child has refused a field, and the next follows it at once */

	pid_t child;   /* until it is reaped; 0 for none */
	int64_t heard; /* when it last gave a reading, started or ended */
	int64_t retry_delay;
	char line[GPU_LINE_SIZE];
	size_t line_size;
	char complaint[GPU_LINE_SIZE]; /* its first line since a reading that was not one */
};

/* In a process group of its own, out of reach of Ctrl-C. SIGPIPE ends it if the tracer dies. */
static int spawn(const struct gpu_parser *parser, pid_t *child, int output)
{
	char *argv[] = { "nvidia-smi", gpu_query_option(parser), "--format=csv,noheader,nounits",
			 "--loop-ms=500", NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;
	int code;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigaddset(&signals, SIGPIPE);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	code = posix_spawnp(child, argv[0], &actions, &attributes, argv, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	free(argv[1]);
	return code;
}

static void report_trouble(struct watcher *watcher, const char *what, const char *why)
{
	char *detail = xasprintf("nvidia-smi %s%s%s", what, *why ? ": " : "", why);

	sampler_cover(watcher->sampler, watcher->has_gpu ? STATE_FAILED : STATE_ABSENT, detail);
	/* Nobody reads the coverage of a capture that never ends. */
	if (watcher->on_demand && watcher->has_gpu && !watcher->has_warned) {
		log_warning(
			"GPU readings are missing: %s.\n"
			"Check that nvidia-smi works here. A container gets it from NVIDIA's runtime.",
			detail);
		watcher->has_warned = true;
	}
	free(detail);
}

static void start_child(struct watcher *watcher)
{
	int ends[2], code = pipe2(ends, O_CLOEXEC) ? errno : 0;
	pid_t child = 0;

	watcher->heard = sampler_now(watcher->sampler);
	watcher->retry_delay = MIN(2 * watcher->retry_delay, LONGEST_RETRY);
	watcher->asks_for_less = false;
	watcher->line_size = 0;
	watcher->complaint[0] = '\0';
	if (!code) {
		code = spawn(&watcher->parser, &child, ends[1]);
		close(ends[1]);
		if (code)
			close(ends[0]);
	}
	if (code) {
		report_trouble(watcher, code == ENOENT ? "is not on PATH" : "cannot be run",
			       code == ENOENT ? "" : strerror(code));
		return;
	}
	watcher->child = child;
	watcher->fds[OUTPUT].fd = ends[0];
}

static void end_child(struct watcher *watcher)
{
	if (watcher->fds[OUTPUT].fd < 0)
		return;
	close(watcher->fds[OUTPUT].fd);
	watcher->fds[OUTPUT].fd = -1;
	kill(-watcher->child, SIGKILL);
	watcher->heard = sampler_now(watcher->sampler);
}

/* A hung driver holds even a killed child, and that is just when its Xids must be read. */
static void reap_child(struct watcher *watcher, int options)
{
	if (watcher->child && watcher->fds[OUTPUT].fd < 0 &&
	    waitpid(watcher->child, NULL, options) != 0)
		watcher->child = 0;
}

static void take_line(struct watcher *watcher)
{
	struct event event;

	if (gpu_parse_refusal(&watcher->parser, watcher->line)) {
		watcher->asks_for_less = true;
		watcher->retry_delay = FIRST_RETRY;
		return;
	}
	if (!gpu_parse_reading(&watcher->parser, watcher->line, &event)) {
		if (!watcher->complaint[0])
			text_copy(watcher->complaint, sizeof(watcher->complaint), watcher->line);
		return;
	}
	event.ts = watcher->heard = sampler_now(watcher->sampler);
	watcher->has_gpu = true;
	watcher->retry_delay = FIRST_RETRY;
	watcher->complaint[0] = '\0';
	sampler_cover(watcher->sampler, STATE_LIVE, "");
	sampler_post(watcher->sampler, &event);
}

static void read_output(struct watcher *watcher)
{
	char bytes[4096];
	ssize_t size = read(watcher->fds[OUTPUT].fd, bytes, sizeof(bytes));

	if (size <= 0) {
		if (!watcher->asks_for_less)
			report_trouble(watcher, "ended", watcher->complaint);
		end_child(watcher);
	}
	for (ssize_t i = 0; i < size; i++) {
		if (bytes[i] == '\n') {
			watcher->line[watcher->line_size] = '\0';
			watcher->line_size = 0;
			take_line(watcher);
		} else if (watcher->line_size < GPU_LINE_SIZE - 1) {
			watcher->line[watcher->line_size++] = bytes[i];
		}
	}
}

static void open_kernel_log(struct watcher *watcher)
{
	int fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd >= 0)
		lseek(fd, 0, SEEK_END);
	else if (watcher->has_gpu)
		log_warning("Xid errors will not be seen: cannot read /dev/kmsg: %s.\n"
			    "It needs CAP_SYSLOG, and a container must be given the device.",
			    strerror(errno));
	watcher->fds[KERNEL_LOG].fd = fd;
}

/* Each read gives one message. EPIPE says that some were overwritten before they were read. */
static void read_kernel_log(struct watcher *watcher)
{
	char message[KERNEL_LOG_RECORD_SIZE];
	struct event event;
	ssize_t size;

	while ((size = read(watcher->fds[KERNEL_LOG].fd, message, sizeof(message) - 1)) > 0 ||
	       (size < 0 && errno == EPIPE)) {
		message[MAX(size, 0)] = '\0';
		if (!gpu_parse_xid(&watcher->parser, message, &event) &&
		    !gpu_parse_sxid(&watcher->parser, message, &event))
			continue;
		event.ts = sampler_now(watcher->sampler);
		sampler_post(watcher->sampler, &event);
	}
	if (size == 0 || errno != EAGAIN) {
		close(watcher->fds[KERNEL_LOG].fd);
		watcher->fds[KERNEL_LOG].fd = -1;
	}
}

static void follow_demand(struct watcher *watcher)
{
	if (watcher->idle != sampler_in_demand(watcher->sampler))
		return;
	watcher->idle = !watcher->idle;
	if (watcher->idle) {
		end_child(watcher);
		sampler_cover_idle(watcher->sampler,
				   "no GPU job runs, so only Xid errors are read");
	} else {
		watcher->retry_delay = FIRST_RETRY;
		watcher->heard = sampler_now(watcher->sampler) - FIRST_RETRY;
	}
}

static void supervise(struct watcher *watcher)
{
	int64_t silence;

	if (watcher->on_demand)
		follow_demand(watcher);
	reap_child(watcher, WNOHANG);
	if (watcher->idle)
		return;
	silence = sampler_now(watcher->sampler) - watcher->heard;
	if (!watcher->child && (watcher->asks_for_less || silence >= watcher->retry_delay)) {
		start_child(watcher);
	} else if (watcher->child && silence >= SILENCE_LIMIT) {
		watcher->has_gpu = true;
		report_trouble(watcher, "does not answer, so the driver may be hung",
			       watcher->complaint);
	}
}

/* A monitor may be up before the driver is. */
static bool may_have_gpu(const struct watcher *watcher)
{
	return watcher->fds[OUTPUT].fd >= 0 || watcher->has_gpu || watcher->on_demand ||
	       watcher->asks_for_less;
}

static void watch(struct sampler *sampler, bool on_demand)
{
	struct watcher watcher = {
		.sampler = sampler,
		.fds = { { -1, POLLIN }, { -1, POLLIN } },
		.has_gpu = access("/proc/driver/nvidia/version", F_OK) == 0,
		.on_demand = on_demand,
		.retry_delay = FIRST_RETRY,
	};
	struct pollfd *fds = watcher.fds;

	if (on_demand)
		follow_demand(&watcher);
	else
		start_child(&watcher);
	if (may_have_gpu(&watcher))
		open_kernel_log(&watcher);
	while (may_have_gpu(&watcher) &&
	       sampler_wait(sampler, fds, FD_COUNT,
			    watcher.asks_for_less && !watcher.idle ? QUICK_TICK_MS : TICK_MS)) {
		if (fds[OUTPUT].revents)
			read_output(&watcher);
		if (fds[KERNEL_LOG].revents)
			read_kernel_log(&watcher);
		if (may_have_gpu(&watcher))
			supervise(&watcher);
	}
	if (fds[KERNEL_LOG].fd >= 0)
		read_kernel_log(&watcher);
	if (fds[KERNEL_LOG].fd >= 0)
		close(fds[KERNEL_LOG].fd);
	if (fds[OUTPUT].fd >= 0 && !map_count(&watcher.parser.indexes))
		report_trouble(&watcher, "gave no reading before the capture ended",
			       watcher.complaint);
	end_child(&watcher);
	reap_child(&watcher, 0);
	gpu_parser_free(&watcher.parser);
}

static void watch_always(struct sampler *sampler)
{
	watch(sampler, false);
}

static void watch_on_demand(struct sampler *sampler)
{
	watch(sampler, true);
}

struct gpu_state {
	struct sampler *sampler;
	struct map jobs; /* the images of the processes that work on a GPU; no values */
};

static void on_mapped(void *state, struct traced_process *process,
		      const struct traced_mapping *mapping)
{
	const struct source *source =
		source_of_library(source_registry, path_basename(binary_path(mapping->binary)));

	/* Else `nvidia-smi --gpu-reset` would start the very process that makes it fail. */
	if (!process->ended && source && source->on_gpu && !is_management_tool(process->comm))
		map_obtain_id(&((struct gpu_state *)state)->jobs, process->image, 0, NULL);
}

static void on_process_ended(void *state, struct traced_process *process, int64_t time)
{
	struct gpu_state *gpu = state;
	void *job = map_find_id(&gpu->jobs, process->image);

	if (job)
		map_remove(&gpu->jobs, job);
	/* At once, since a scheduler's epilogue may be about to reset the GPU. */
	if (gpu->sampler && !map_count(&gpu->jobs))
		sampler_set_demand(gpu->sampler, false);
}

/* Only here does demand begin, so that a flurry of short programs is no flurry of children. */
static void on_checkpoint(void *state, int64_t now, bool last)
{
	struct gpu_state *gpu = state;

	if (gpu->sampler)
		sampler_set_demand(gpu->sampler, map_count(&gpu->jobs));
}

static int gpu_start(void *state, struct capture *capture, struct error *err)
{
	return sampler_start(&((struct gpu_state *)state)->sampler, capture, SOURCE_GPU,
			     capture_options(capture)->scope == SCOPE_JOBS ? watch_on_demand
									   : watch_always,
			     err);
}

static void gpu_stop(void *state)
{
	sampler_stop(&((struct gpu_state *)state)->sampler);
}

static void gpu_free(void *state)
{
	gpu_stop(state);
	map_clear(&((struct gpu_state *)state)->jobs);
}

static const struct module gpu_module = {
	.name = "gpu",
	.works_without_bpf = true,
	.state_size = sizeof(struct gpu_state),
	.start = gpu_start,
	.stop = gpu_stop,
	.free = gpu_free,
	.mapped = on_mapped,
	.process_ended = on_process_ended,
	.checkpoint = on_checkpoint,
};

const struct source gpu_source = {
	.name = "gpu",
	.by_default = true,
	.modules = { &gpu_module },
};
