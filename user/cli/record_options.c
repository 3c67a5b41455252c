/* The command line of `sidelight record`. */
#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/capture.h"
#include "cli/record.h"
#include "kernel/rings.h"
#include "sources/registry.h"
#include "target/memory.h"
#include "target/procfs.h"

#define DEFAULT_SYSCALL_THRESHOLD (10 * NS_PER_US)

enum {
	OPTION_PID = 256,
	OPTION_CGROUP,
	OPTION_ALL,
	OPTION_NO_BPF,
	OPTION_LIGHT,
	OPTION_BRIEF,
	OPTION_BRIEF_NESTED,
	OPTION_NO_MESSAGES,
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
	{ "light", no_argument, NULL, OPTION_LIGHT },
	{ "brief", no_argument, NULL, OPTION_BRIEF },
	{ "brief-nested", no_argument, NULL, OPTION_BRIEF_NESTED },
	{ "no-messages", no_argument, NULL, OPTION_NO_MESSAGES },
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
	NODES_OPTIONS,
	{ 0 },
};

struct parser {
	struct record_request *request;
	unsigned scopes; /* one bit for each kind that was given */
	const char *nic_metrics;
	bool is_order; /* of an agent */
};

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
	join_quantity(QUANTITY_DURATION, is_program);
	if (parse_duration(optarg, unit, ns) && *ns >= least)
		return STATUS_DONE;
	return quantity_error(
		err, QUANTITY_DURATION, "%s takes a %stime in %s, or one with a unit such as 500ms",
		option, least ? "positive " : "", unit == NS_PER_S ? "seconds" : "microseconds");
}

/* Takes a keyword in any case, and respells it as the capture reads it. */
static int take_keyword(const char **keyword)
{
	static const char *const spellings[] = {
		"none", "cpu",		 "cudaProfilerApi", "nvtx",
		"stop", "stop-shutdown", "repeat",	    "repeat-shutdown"
	};
	size_t length = strcspn(optarg, ":");

	*keyword = optarg;
	for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
		if (strlen(spellings[i]) == length &&
		    strncasecmp(optarg, spellings[i], length) == 0)
			*keyword = keep_value("%s%s", spellings[i], optarg + length);
	}
	return STATUS_DONE;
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
		{ OPTION_NVTX_CAPTURE, &capture->nvtx_capture },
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
		return take_sources(capture, is_program, err);
	case OPTION_PID:
		parser->scopes |= 1U << SCOPE_PIDS;
		return take_pids(request, err);
	case OPTION_ALL:
		parser->scopes |= 1U << SCOPE_ALL;
		return STATUS_DONE;
	case OPTION_NO_BPF:
		capture->no_bpf = true;
		return STATUS_DONE;
	case OPTION_LIGHT:
		return take_detail(capture, DETAIL_LIGHT, err);
	case OPTION_BRIEF:
		return take_detail(capture, DETAIL_BRIEF, err);
	case OPTION_BRIEF_NESTED:
		capture->brief_nested = true;
		return STATUS_DONE;
	case OPTION_NO_MESSAGES:
		capture->no_messages = true;
		return STATUS_DONE;
	case OPTION_THRESHOLD:
		return take_duration("--syscall-threshold", NS_PER_US, 0,
				     &capture->syscall_threshold, err);
	case OPTION_DELAY:
		return take_duration("--delay", NS_PER_S, 0, &capture->delay, err);
	case OPTION_BUFFER_SIZE:
		join_quantity(QUANTITY_SIZE, is_program);
		if (parse_size(optarg, &capture->ring_size) &&
		    capture->ring_size >= RING_SIZE_MIN && capture->ring_size <= RING_SIZE_MAX)
			return STATUS_DONE;
		return quantity_error(err, QUANTITY_SIZE,
				      "--buffer-size takes a size from 64K to 1G");
	case OPTION_BUDGET:
		return take_budget(capture, err);
	case OPTION_STACKS:
		take_stacks(capture, is_program);
		return STATUS_DONE;
	case OPTION_SAMPLE:
		return take_keyword(&capture->sample);
	case OPTION_CAPTURE_RANGE:
		return take_keyword(&capture->capture_range);
	case OPTION_RANGE_END:
		return take_keyword(&capture->capture_range_end);
	case OPTION_NIC_METRICS:
		parser->nic_metrics = optarg ? optarg : "true";
		return STATUS_DONE;
	default:
		if (text)
			*text = optarg;
		return text || take_nodes_option(&request->nodes, option) ? STATUS_DONE
									  : STATUS_USAGE;
	}
}

static int finish(struct parser *parser, struct error *err)
{
	struct record_request *request = parser->request;
	struct capture_options *capture = &request->options;
	bool is_remote = parser->is_order || names_nodes(&request->nodes);

	parser->scopes |= (capture->cgroup ? 1U << SCOPE_CGROUP : 0) |
			  (capture->command ? 1U << SCOPE_COMMAND : 0);
	if (check_nodes_options(&request->nodes, capture->pid_count, err) != STATUS_DONE)
		return STATUS_USAGE;
	if (is_remote && capture->command)
		return usage_error(
			err,
			"on other nodes, record attaches to a running job, and launches no command such as '%s'.",
			*capture->command);
	if (is_remote && !parser->scopes)
		parser->scopes = 1U << SCOPE_PIDS;
	if (!parser->scopes)
		return usage_error(err,
				   "nothing to record: give a command, --pid, --cgroup or --all.");
	if (parser->scopes & (parser->scopes - 1)) {
		usage_error(err, "give only one of a command, --pid, --cgroup and --all.");
		if (capture->command)
			error_advise(err, "'%s' was taken as a command%s.", *capture->command,
				     capture->pid_count ? ", and not as a process id" : "");
		return STATUS_USAGE;
	}
	capture->scope = (enum scope_kind)__builtin_ctz(parser->scopes);
	if (request->run_as && !capture->command)
		return usage_error(err, "--run-as is for a launched command.");
	if (request->output && !*request->output)
		return usage_error(err, "-o needs a file name.");
	if (parser->nic_metrics && strcasecmp(parser->nic_metrics, "true") == 0)
		capture->sources |= SOURCE_BIT(SOURCE_NIC);
	else if (parser->nic_metrics && strcasecmp(parser->nic_metrics, "false") == 0)
		capture->sources &= ~SOURCE_BIT(SOURCE_NIC);
	else if (parser->nic_metrics)
		return usage_error(err, "--nic-metrics is true or false, not '%s'.",
				   parser->nic_metrics);
	return capture_validate(capture, err) < 0 ? STATUS_USAGE : STATUS_DONE;
}

static int parse(struct parser parser, int argc, char **argv, struct error *err)
{
	struct record_request *request = parser.request;
	int option, status = STATUS_DONE;

	*request = (struct record_request){ .options = { .registry = source_registry,
							 .sources = sources_default(),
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

int record_parse(struct record_request *request, int argc, char **argv, struct error *err)
{
	return parse((struct parser){ request }, argc, argv, err);
}

int record_parse_order(struct record_request *request, int argc, char **argv, struct error *err)
{
	return parse((struct parser){ request, .is_order = true }, argc, argv, err);
}
