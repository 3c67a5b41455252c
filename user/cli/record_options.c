/* The command line of `sidelight record`. */
#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/capture.h"
#include "capture/rings.h"
#include "cli/record.h"
#include "sources/sources.h"
#include "target/memory.h"
#include "target/procfs.h"

#define DEFAULT_SYSCALL_THRESHOLD (10 * NS_PER_US)

enum {
	OPTION_PID = 256,
	OPTION_CGROUP,
	OPTION_ALL,
	OPTION_NO_BPF,
	OPTION_BRIEF_NESTED,
	OPTION_RUN_AS,
	OPTION_THRESHOLD,
	OPTION_BUFFER_SIZE,
	OPTION_BUDGET,
	OPTION_NIC_METRICS,
	OPTION_DELAY,
	OPTION_CAPTURE_RANGE,
	OPTION_NVTX_CAPTURE,
	OPTION_RANGE_END,
	OPTION_STACKS,
	OPTION_SAMPLE,
	OPTION_FREQUENCY,
	OPTION_STEP_RANGE,
};

static const struct option options[] = {
	{ "output", required_argument, NULL, 'o' },
	{ "force", no_argument, NULL, 'f' },
	{ "duration", required_argument, NULL, 'd' },
	{ "trace", required_argument, NULL, 't' },
	{ "pid", required_argument, NULL, OPTION_PID },
	{ "cgroup", required_argument, NULL, OPTION_CGROUP },
	{ "all", no_argument, NULL, OPTION_ALL },
	{ "no-bpf", no_argument, NULL, OPTION_NO_BPF },
	{ "brief-nested", no_argument, NULL, OPTION_BRIEF_NESTED },
	{ "run-as", required_argument, NULL, OPTION_RUN_AS },
	{ "syscall-threshold", required_argument, NULL, OPTION_THRESHOLD },
	{ "buffer-size", required_argument, NULL, OPTION_BUFFER_SIZE },
	{ "budget", required_argument, NULL, OPTION_BUDGET },
	{ "nic-metrics", optional_argument, NULL, OPTION_NIC_METRICS },
	{ "delay", required_argument, NULL, OPTION_DELAY },
	{ "capture-range", required_argument, NULL, OPTION_CAPTURE_RANGE },
	{ "nvtx-capture", required_argument, NULL, OPTION_NVTX_CAPTURE },
	{ "capture-range-end", required_argument, NULL, OPTION_RANGE_END },
	{ "stacks", required_argument, NULL, OPTION_STACKS },
	{ "sample", required_argument, NULL, OPTION_SAMPLE },
	{ "sample-frequency", required_argument, NULL, OPTION_FREQUENCY },
	{ "step-range", required_argument, NULL, OPTION_STEP_RANGE },
	{ 0 },
};

struct parser {
	struct record_request *request;
	unsigned scopes; /* one bit for each kind that was given */
	const char *nic_metrics;
};

int parse_pids(struct record_request *request, const char *list, struct error *err)
{
	char *copy = xstrdup(list), *rest = copy, *word;
	int status = STATUS_DONE;
	int64_t pid;

	while (status == STATUS_DONE && (word = strsep(&rest, ", \n"))) {
		if (!*word && list[strspn(list, ", \n")])
			continue;
		if (!parse_integer(word, 1, INT32_MAX, &pid))
			status = usage_error(err, "--pid takes process ids, and '%s' is not one.",
					     word);
		else if (request->pids.count == SCOPE_MAX_PIDS)
			status = usage_error(err, "--pid takes at most %d processes.",
					     SCOPE_MAX_PIDS);
		else
			*vec_add(&request->pids) = (pid_t)pid;
	}
	free(copy);
	request->options.pids = request->pids.items;
	request->options.pid_count = request->pids.count;
	return status;
}

static int check_pid(pid_t pid, struct buffer *status, struct error *err)
{
	uint64_t group;

	if (read_small_file(status, 4096, "/proc/%d/status", pid) < 0)
		return error_set(
			err, ESRCH,
			"there is no process with pid %d.\nPids are as this PID namespace sees them; a container's own differ.",
			pid);
	group = labelled_number(buffer_text(status), "\nTgid:");
	if (group != (uint64_t)pid)
		return error_set(err, ESRCH, "%d is a thread, not a process.\nUse --pid %d.", pid,
				 (pid_t)group);
	if (pid == getpid())
		return error_set(err, ESRCH, "process %d is this tracer.", pid);
	if (strstr(buffer_text(status), "\nThreads:\t1\n") &&
	    !strstr(buffer_text(status), "\nVmSize:"))
		return error_set(err, ESRCH,
				 "process %d has already exited, or is a kernel thread.", pid);
	return 0;
}

int check_pids(const pid_t *pids, size_t count, struct error *err)
{
	struct buffer status = { 0 };
	int rc = 0;

	for (size_t i = 0; i < count && rc == 0; i++)
		rc = check_pid(pids[i], &status, err);
	buffer_free(&status);
	return rc;
}

static int take_duration(const char *option, int64_t unit, int64_t least, int64_t *ns,
			 struct error *err)
{
	if (parse_duration(optarg, unit, ns) && *ns >= least)
		return STATUS_DONE;
	return usage_error(
		err, "%s takes a %stime in %s, or one with a unit such as 500ms, not '%s'.", option,
		least ? "positive " : "", unit == NS_PER_S ? "seconds" : "microseconds", optarg);
}

static const char **text_option(struct parser *parser, int option)
{
	struct record_request *request = parser->request;
	struct capture_options *capture = &request->options;
	const struct {
		int option;
		const char **text;
	} texts[] = {
		{ 'o', &request->output },
		{ OPTION_RUN_AS, &request->run_as },
		{ OPTION_CGROUP, &capture->cgroup },
		{ OPTION_CAPTURE_RANGE, &capture->capture_range },
		{ OPTION_NVTX_CAPTURE, &capture->nvtx_capture },
		{ OPTION_RANGE_END, &capture->capture_range_end },
		{ OPTION_STACKS, &capture->stacks },
		{ OPTION_SAMPLE, &capture->sample },
		{ OPTION_FREQUENCY, &capture->sample_frequency },
		{ OPTION_STEP_RANGE, &capture->step_range },
	};

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		if (texts[i].option == option)
			return texts[i].text;
	}
	return NULL;
}

static int take_option(struct parser *parser, int option, struct error *err)
{
	struct record_request *request = parser->request;
	struct capture_options *capture = &request->options;
	const char **text = text_option(parser, option);

	switch (option) {
	case 'f':
		request->force = true;
		return STATUS_DONE;
	case 'd':
		return take_duration("-d", NS_PER_S, 1, &request->duration, err);
	case 't':
		return sources_parse(optarg, &capture->sources, err) < 0 ? STATUS_USAGE
									 : STATUS_DONE;
	case OPTION_PID:
		parser->scopes |= 1U << SCOPE_PIDS;
		return parse_pids(request, optarg, err);
	case OPTION_ALL:
		parser->scopes |= 1U << SCOPE_ALL;
		return STATUS_DONE;
	case OPTION_NO_BPF:
		capture->no_bpf = true;
		return STATUS_DONE;
	case OPTION_BRIEF_NESTED:
		capture->brief_nested = true;
		return STATUS_DONE;
	case OPTION_THRESHOLD:
		return take_duration("--syscall-threshold", NS_PER_US, 0,
				     &capture->syscall_threshold, err);
	case OPTION_DELAY:
		return take_duration("--delay", NS_PER_S, 0, &capture->delay, err);
	case OPTION_BUFFER_SIZE:
		if (parse_size(optarg, &capture->ring_size) &&
		    capture->ring_size >= RING_SIZE_MIN && capture->ring_size <= RING_SIZE_MAX)
			return STATUS_DONE;
		return usage_error(err, "--buffer-size takes a size from 64K to 1G, not '%s'.",
				   optarg);
	case OPTION_BUDGET:
		if (parse_share(optarg, &capture->budget))
			return STATUS_DONE;
		return usage_error(err, "--budget takes a percentage such as 1%%, not '%s'.",
				   optarg);
	case OPTION_NIC_METRICS:
		parser->nic_metrics = optarg ? optarg : "true";
		return STATUS_DONE;
	default:
		if (text)
			*text = optarg;
		return text ? STATUS_DONE : STATUS_USAGE;
	}
}

static int finish(struct parser *parser, struct error *err)
{
	struct record_request *request = parser->request;
	struct capture_options *capture = &request->options;

	parser->scopes |= (capture->cgroup ? 1U << SCOPE_CGROUP : 0) |
			  (capture->command ? 1U << SCOPE_COMMAND : 0);
	if (!parser->scopes)
		return usage_error(err,
				   "nothing to record: give a command, --pid, --cgroup or --all.");
	if (parser->scopes & (parser->scopes - 1))
		return usage_error(err, "give only one of a command, --pid, --cgroup and --all.");
	capture->scope = (enum scope_kind)__builtin_ctz(parser->scopes);
	if (request->run_as && !capture->command)
		return usage_error(err, "--run-as is for a launched command.");
	if (request->output && !*request->output)
		return usage_error(err, "-o needs a file name.");
	if (parser->nic_metrics && strcmp(parser->nic_metrics, "true") == 0)
		capture->sources |= SOURCE_BIT(SOURCE_NIC);
	else if (parser->nic_metrics && strcmp(parser->nic_metrics, "false") == 0)
		capture->sources &= ~SOURCE_BIT(SOURCE_NIC);
	else if (parser->nic_metrics)
		return usage_error(err, "--nic-metrics is true or false, not '%s'.",
				   parser->nic_metrics);
	return capture_validate(capture, err) < 0 ? STATUS_USAGE : STATUS_DONE;
}

int record_parse(struct record_request *request, int argc, char **argv, struct error *err)
{
	struct parser parser = { request };
	int option, status = STATUS_DONE;

	*request = (struct record_request){ .options = { .sources = sources_default(),
							 .syscall_threshold =
								 DEFAULT_SYSCALL_THRESHOLD } };
	while (status == STATUS_DONE &&
	       (option = next_option(argc, argv, "+o:fd:t:", options, err)) != -1) {
		if (option == '?' && optopt == 'p')
			error_advise(err, "To attach to a process, use --pid.");
		status = take_option(&parser, option, err);
	}
	if (optind < argc)
		request->options.command = argv + optind;
	return status == STATUS_DONE ? finish(&parser, err) : status;
}
