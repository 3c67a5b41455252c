/*
 * The module that samples GPUs. Readings come from an nvidia-smi child, so that a hung driver hangs
 * only that. Xid errors come from the kernel's log, where both of NVIDIA's drivers write them.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "sources/gpu_text.h"
#include "sources/sampler.h"

#define TICK_MS 500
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

	pid_t child;   /* while there is an OUTPUT */
	int64_t heard; /* when it last gave a reading, started or ended */
	int64_t retry_delay;
	char line[GPU_LINE_SIZE];
	size_t line_size;
	char complaint[GPU_LINE_SIZE]; /* its first line since a reading that was not one */
};

/* In a process group of its own, out of reach of Ctrl-C. SIGPIPE ends it if the tracer dies. */
static int spawn(pid_t *child, int output)
{
	char *argv[] = { "nvidia-smi", gpu_query_option(), "--format=csv,noheader,nounits",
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

	sampler_cover(watcher->sampler, watcher->has_gpu ? "failed" : "absent", detail);
	free(detail);
}

static void start_child(struct watcher *watcher)
{
	int ends[2], code = pipe2(ends, O_CLOEXEC) ? errno : 0;

	watcher->heard = sampler_now(watcher->sampler);
	watcher->retry_delay = MIN(2 * watcher->retry_delay, LONGEST_RETRY);
	watcher->line_size = 0;
	watcher->complaint[0] = '\0';
	if (!code) {
		code = spawn(&watcher->child, ends[1]);
		close(ends[1]);
		if (code)
			close(ends[0]);
	}
	if (code)
		report_trouble(watcher, code == ENOENT ? "is not on PATH" : "cannot be run",
			       code == ENOENT ? "" : strerror(code));
	else
		watcher->fds[OUTPUT].fd = ends[0];
}

/* Blocks while the driver holds the child, which only this thread can afford. */
static void end_child(struct watcher *watcher)
{
	if (watcher->fds[OUTPUT].fd < 0)
		return;
	close(watcher->fds[OUTPUT].fd);
	watcher->fds[OUTPUT].fd = -1;
	kill(-watcher->child, SIGKILL);
	waitpid(watcher->child, NULL, 0);
	watcher->heard = sampler_now(watcher->sampler);
}

static void take_line(struct watcher *watcher)
{
	struct event event;

	if (!gpu_parse_reading(&watcher->parser, watcher->line, &event)) {
		if (!watcher->complaint[0])
			text_copy(watcher->complaint, sizeof(watcher->complaint), watcher->line);
		return;
	}
	event.ts = watcher->heard = sampler_now(watcher->sampler);
	watcher->has_gpu = true;
	watcher->retry_delay = FIRST_RETRY;
	watcher->complaint[0] = '\0';
	sampler_cover(watcher->sampler, "live", "");
	sampler_post(watcher->sampler, &event);
}

static void read_output(struct watcher *watcher)
{
	char bytes[4096];
	ssize_t size = read(watcher->fds[OUTPUT].fd, bytes, sizeof(bytes));

	if (size <= 0) {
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
		if (!gpu_parse_xid(&watcher->parser, message, &event))
			continue;
		event.ts = sampler_now(watcher->sampler);
		sampler_post(watcher->sampler, &event);
	}
	if (size == 0 || errno != EAGAIN) {
		close(watcher->fds[KERNEL_LOG].fd);
		watcher->fds[KERNEL_LOG].fd = -1;
	}
}

static void supervise(struct watcher *watcher)
{
	int64_t silence = sampler_now(watcher->sampler) - watcher->heard;

	if (watcher->fds[OUTPUT].fd < 0 && silence >= watcher->retry_delay) {
		start_child(watcher);
	} else if (watcher->fds[OUTPUT].fd >= 0 && silence >= SILENCE_LIMIT) {
		watcher->has_gpu = true;
		report_trouble(watcher, "does not answer, so the driver may be hung",
			       watcher->complaint);
	}
}

static void watch(struct sampler *sampler)
{
	struct watcher watcher = {
		.sampler = sampler,
		.fds = { { -1, POLLIN }, { -1, POLLIN } },
		.has_gpu = access("/proc/driver/nvidia/version", F_OK) == 0,
		.retry_delay = FIRST_RETRY,
	};
	struct pollfd *fds = watcher.fds;

	start_child(&watcher);
	if (fds[OUTPUT].fd >= 0 || watcher.has_gpu)
		open_kernel_log(&watcher);
	while ((fds[OUTPUT].fd >= 0 || watcher.has_gpu) &&
	       sampler_wait(sampler, fds, FD_COUNT, TICK_MS)) {
		if (fds[OUTPUT].revents)
			read_output(&watcher);
		if (fds[KERNEL_LOG].revents)
			read_kernel_log(&watcher);
		if (fds[OUTPUT].fd >= 0 || watcher.has_gpu)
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
	gpu_parser_free(&watcher.parser);
}

static int gpu_start(void *state, struct capture *capture, struct error *err)
{
	return sampler_start(state, capture, SOURCE_GPU, watch, err);
}

const struct module gpu_module = {
	.name = "gpu",
	.sources = SOURCE_BIT(SOURCE_GPU),
	.state_size = sizeof(struct sampler *),
	.start = gpu_start,
	.stop = sampler_stop,
	.free = sampler_stop,
};
