/* sidelight record: runs a capture into a file, around a command or until it is told to stop. */
#include "cli/record.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/capture.h"
#include "capture/launch.h"
#include "cli/record_tally.h"
#include "target/predict.h"
#include "trace/writer.h"

#define TICK (100 * NS_PER_MS)
#define NAME_ATTEMPTS 10000

struct recording {
	struct record_request request;
	struct account invoker, runner;
	char *command_path, *path;
	struct launch launch;
	sigset_t signals;

	struct capture *capture;
	struct trace_writer *writer;
	int fd;
	struct error write_error; /* set by the event thread, read once that has stopped */
	struct tally tally;
	struct progress progress;
};

static void write_event(void *context, const struct event *event)
{
	struct recording *recording = context;

	trace_writer_add(recording->writer, event);
	tally_event(&recording->tally, event);
}

static int flush_trace(void *context, int64_t now, bool last)
{
	struct recording *recording = context;
	int rc = (last ? trace_writer_finish : trace_writer_flush)(recording->writer, now,
								   &recording->write_error);

	if (rc == 0)
		tally_flush(&recording->tally, now, trace_writer_bytes(recording->writer), last);
	return rc;
}

static int find_command(struct recording *recording, struct error *err)
{
	const char *name = recording->request.options.command[0];
	struct stat status;

	recording->command_path = find_program(name);
	if (!recording->command_path) {
		error_set(
			err, ENOENT,
			"%s: command not found.\n"
			"sudo replaces PATH and drops LD_LIBRARY_PATH. To keep the job's environment:\n"
			"sudo -E env \"PATH=$PATH\" \"LD_LIBRARY_PATH=$LD_LIBRARY_PATH\" sidelight record -- %s ...",
			name, name);
		return STATUS_NOT_FOUND;
	}
	if (stat(recording->command_path, &status) != 0 || !S_ISREG(status.st_mode) ||
	    access(recording->command_path, X_OK) != 0) {
		error_set(err, EACCES,
			  "cannot run %s: Permission denied; it is not an executable file.", name);
		return STATUS_CANNOT_RUN;
	}
	return STATUS_DONE;
}

/* After the fork, so that the command inherits none of this. */
static void take_signals(struct recording *recording)
{
	static const int taken[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
				     SIGUSR2, SIGALRM, SIGXCPU, SIGCHLD };
	struct sigaction before;

	sigemptyset(&recording->signals);
	for (size_t i = 0; i < ARRAY_SIZE(taken); i++) {
		/* Under nohup a hang-up is to be ignored. */
		if (taken[i] != SIGHUP || sigaction(SIGHUP, NULL, &before) != 0 ||
		    before.sa_handler != SIG_IGN)
			sigaddset(&recording->signals, taken[i]);
	}
	sigprocmask(SIG_BLOCK, &recording->signals, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

/* If stderr is closed, the trace must not get its number, and with it our messages. */
static void occupy_standard_descriptors(void)
{
	int fd;

	while ((fd = open("/", O_PATH | O_CLOEXEC)) >= 0 && fd <= STDERR_FILENO)
		continue;
	close(fd);
}

/* Everything that can be found wrong before the kernel is touched. Returns an exit status. */
static int prepare(struct recording *recording, struct error *err)
{
	struct record_request *request = &recording->request;
	struct capture_options *options = &request->options;
	int status;

	occupy_standard_descriptors();
	account_of_invoker(&recording->invoker);
	if (request->run_as && account_find(&recording->runner, request->run_as, err) < 0)
		return STATUS_FAILED;
	if (check_pids(options->pids, options->pid_count, err) < 0 ||
	    (request->output && output_check(request->output, request->force, err) < 0))
		return STATUS_FAILED;
	if (options->command) {
		status = find_command(recording, err);
		if (status != STATUS_DONE)
			return status;
		if (launch_hold(&recording->launch, recording->command_path, options->command,
				request->run_as ? &recording->runner : &recording->invoker,
				err) < 0)
			return STATUS_FAILED;
		options->command_path = recording->command_path;
		options->command_pid = recording->launch.pid;
	}
	take_signals(recording);
	return STATUS_DONE;
}

static int create_output(struct recording *recording, output_namer namer, void *context,
			 struct error *err)
{
	const struct record_request *request = &recording->request;
	int rc = -EEXIST;

	for (int attempt = 1; attempt <= NAME_ATTEMPTS && rc == -EEXIST; attempt++) {
		const char *name =
			namer ? namer(context, recording->launch.pid, err) : request->output;

		if (namer && !name)
			return -EINVAL;
		if (name && recording->path && strcmp(name, recording->path) == 0)
			return rc;
		free(recording->path);
		recording->path = name ? xstrdup(name) : xasprintf("sidelight%d.sltrace", attempt);
		rc = output_create(recording->path, request->force && name, &recording->invoker,
				   err);
	}
	if (rc < 0)
		return rc;
	*err->text = '\0';
	recording->fd = rc;
	recording->writer = trace_writer_new(recording->fd, capture_info(recording->capture));
	rc = trace_writer_flush(recording->writer, 0, err);
	if (rc < 0)
		error_advise(err,
			     "Nothing was started. Give -o a file on a disk with room, not %s.",
			     recording->path);
	return rc;
}

/* Not one from the terminal or to the whole process group: the command has that already. */
static void forward(const struct recording *recording, const siginfo_t *info)
{
	bool from_process =
		info->si_code == SI_USER || info->si_code == SI_QUEUE || info->si_code == SI_TKILL;
	pid_t command = recording->launch.pid;

	if (info->si_signo == SIGCHLD || recording->launch.ended)
		return;
	if (!from_process && !(info->si_signo == SIGHUP && getsid(0) == getpid()))
		return;
	if (from_process &&
	    (info->si_pid == command ||
	     (recording->capture &&
	      capture_command_got_signal(recording->capture, info->si_signo, info->si_pid))))
		return;
	kill(command, info->si_signo);
}

/* Waits for a signal and deals with it. Returns false if it ends an attached capture. */
static bool await_signal(struct recording *recording, int64_t timeout)
{
	struct timespec limit = { timeout / NS_PER_S, timeout % NS_PER_S };
	siginfo_t info;

	if (sigtimedwait(&recording->signals, &info, &limit) < 0)
		return true;
	if (recording->launch.pid)
		forward(recording, &info);
	return recording->launch.pid || info.si_signo == SIGCHLD;
}

static bool has_nothing_left(struct recording *recording)
{
	if (recording->launch.pid)
		return launch_ended(&recording->launch);
	return recording->request.options.scope == SCOPE_PIDS &&
	       !capture_process_count(recording->capture);
}

static void announce(const struct recording *recording)
{
	const struct record_request *request = &recording->request;
	size_t count = capture_process_count(recording->capture);

	if (recording->launch.pid)
		log_note("recording %s to %s", request->options.command[0], recording->path);
	else
		log_note("recording %zu process%s to %s; %s%s", count, count == 1 ? "" : "es",
			 recording->path, request->duration ? "for " : "Ctrl-C stops",
			 request->duration ? format_duration(request->duration).text : "");
}

static int watch(struct recording *recording, struct error *err)
{
	const struct record_request *request = &recording->request;
	struct tally *tally = &recording->tally;
	int64_t start, left,
		limit = request->duration ? request->duration + request->options.delay : INT64_MAX;

	while (!capture_settle(recording->capture, TICK)) {
		progress_show(&recording->progress, "attaching probes");
		if (!await_signal(recording, 0))
			return 0;
	}
	progress_clear(&recording->progress);
	announce(recording);
	if (recording->launch.pid &&
	    launch_release(&recording->launch, recording->command_path, err) < 0)
		return -ENOEXEC;

	recording->progress.in_title = recording->launch.pid != 0;
	start = clock_now();
	while ((left = limit - (clock_now() - start)) > 0 && !has_nothing_left(recording) &&
	       !capture_wants_to_stop(recording->capture) &&
	       await_signal(recording, MIN(left, TICK)))
		progress_show(&recording->progress, "%.0f s, %s events, %s lost, %s",
			      (double)(clock_now() - start) / NS_PER_S,
			      format_count(tally->events).text, format_count(tally->lost).text,
			      format_bytes(tally->bytes).text);
	return 0;
}

/* The file is complete before any link closes: old kernels take 100 ms to detach each probe. */
static void finish(struct recording *recording, bool summarise)
{
	size_t left;

	capture_stop(recording->capture);
	progress_clear(&recording->progress);
	capture_detach(recording->capture, 0);
	if (*recording->write_error.text)
		log_warning(
			"the capture ended early: %s\n%s holds what came before, and the job is not affected.",
			recording->write_error.text, recording->path);
	else if (summarise)
		tally_print(&recording->tally, recording->capture, recording->path);

	for (int tick = 0; (left = capture_detach(recording->capture, TICK)); tick++) {
		if (tick == 10)
			log_note(
				"the trace is complete; detaching %zu probes, which this kernel does slowly.",
				left);
		if (tick >= 10)
			progress_show(&recording->progress, "detaching: %zu probes left", left);
		await_signal(recording, 0);
	}
	progress_clear(&recording->progress);
}

static int record(struct recording *recording, output_namer namer, void *context, struct error *err)
{
	const struct capture_sink sink = { recording, write_event, flush_trace };
	struct launch *launch = &recording->launch;
	int rc;

	rc = capture_open(&recording->capture, &recording->request.options, err);
	if (rc < 0 && (launch->pid || recording->request.options.pid_count))
		error_advise(
			err,
			"Failing that, --no-bpf samples what /proc and /sys show: thread states, I/O and counters, but no calls.");
	if (rc < 0 || create_output(recording, namer, context, err) < 0 ||
	    capture_start(recording->capture, &sink, err) < 0)
		return STATUS_FAILED;
	rc = watch(recording, err);
	finish(recording, rc == 0);
	if (!launch->pid)
		return *recording->write_error.text ? STATUS_FAILED : STATUS_DONE;

	trace_writer_free(recording->writer);
	recording->writer = NULL;
	capture_close(recording->capture);
	recording->capture = NULL;
	while (!launch_ended(launch))
		await_signal(recording, NS_PER_S);
	return launch->status;
}

int record_run_named(int argc, char **argv, output_namer namer, void *context, struct error *err)
{
	struct recording recording = { .fd = -1 };
	int status = record_parse(&recording.request, argc, argv, err);

	if (status == STATUS_DONE)
		status = prepare(&recording, err);
	if (status == STATUS_DONE)
		status = record(&recording, namer, context, err);

	launch_close(&recording.launch);
	if (recording.capture)
		capture_stop(recording.capture);
	if (recording.writer)
		trace_writer_free(recording.writer);
	capture_close(recording.capture);
	if (recording.fd >= 0)
		close(recording.fd);
	tally_free(&recording.tally);
	account_free(&recording.invoker);
	account_free(&recording.runner);
	vec_free(&recording.request.pids);
	free(recording.command_path);
	free(recording.path);
	return status;
}

static int run(int argc, char **argv, struct error *err)
{
	return record_run_named(argc, argv, NULL, NULL, err);
}

const struct command record_command = {
	.name = "record",
	.summary = "trace a command, running processes, a cgroup or the machine into a file",
	.help = "usage: sidelight record [OPTIONS] [--] COMMAND...\n"
		"       sidelight record [OPTIONS] --pid PID[,PID...] | --cgroup DIR | --all\n"
		"\n"
		"Traces processes, with their threads and descendants, into one file. Needs root.\n"
		"\n"
		"  -o, --output FILE          default: the first free sidelightN.sltrace\n"
		"  -f, --force                replace FILE if it exists\n"
		"  -d, --duration SECS        stop the capture after this long; the job goes on\n"
		"  -t, --trace SOURCES        by default cuda (cuda-runtime, cuda-driver), nccl, verbs, nic,\n"
		"                             gpu, nvtx, torch, python, syscall and sched; on request\n"
		"                             cuda-poll, verbs-poll, cublas, cudnn and python-gil.\n"
		"                             -t default,cublas adds one and -t default,-sched drops one\n"
		"  --no-bpf                   without privileges: only sample /proc and /sys\n"
		"  --run-as USER              default: whoever ran sudo\n"
		"  --syscall-threshold US     shorter system calls are counted, not stored; default 10\n"
		"  --buffer-size SIZE         of each CPU's ring buffer\n"
		"  --brief-nested             save a trap on driver launches and copies inside other calls\n"
		"  --budget PERCENT           sample the probes that would take more of a thread's time\n"
		"  --nic-metrics              add the nic source\n"
		"  --stacks WHEN              which events get a stack: default, none, all, or a list\n"
		"  --sample cpu               also sample running threads' stacks\n"
		"  --sample-frequency HZ\n"
		"  --step-range NAME          number steps by this range, in a job without PyTorch\n"
		"  --delay SECS               keep nothing of the first seconds\n"
		"  --capture-range KIND       keep only what lies in a cudaProfilerApi or nvtx range\n"
		"  --nvtx-capture NAME        that range's name\n"
		"  --capture-range-end WHAT   stop, repeat[:N] or none\n",
	.run = run,
};
