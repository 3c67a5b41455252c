/* sidelight monitor: the always-on capture, with its flight recorder and its metrics. */
#include "monitor/monitor.h"

#include <getopt.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "capture/capture.h"
#include "cli/record.h"
#include "kernel/requirements.h"
#include "monitor/server.h"
#include "monitor/store.h"
#include "sources/registry.h"

#define DEFAULT_ADDRESS "127.0.0.1:9464"
#define LONGEST_TIME (INT64_C(86400) * NS_PER_S)

enum {
	OPTION_DIR = 256,
	OPTION_MAX_DISK,
	OPTION_LISTEN,
	OPTION_BUDGET,
	OPTION_HANG_AFTER,
	OPTION_EXPIRE_AFTER,
	OPTION_INCIDENT_SPAN,
	OPTION_INCIDENT_INTERVAL,
	OPTION_THRESHOLD,
	OPTION_STACKS,
	OPTION_STEP_RANGE,
	OPTION_NO_MESSAGES,
	OPTION_LIGHT,
};

static const struct option options[] = {
	{ "dir", required_argument, NULL, OPTION_DIR },
	{ "max-disk", required_argument, NULL, OPTION_MAX_DISK },
	{ "listen", required_argument, NULL, OPTION_LISTEN },
	{ "budget", required_argument, NULL, OPTION_BUDGET },
	{ "hang-after", required_argument, NULL, OPTION_HANG_AFTER },
	{ "expire-after", required_argument, NULL, OPTION_EXPIRE_AFTER },
	{ "incident-span", required_argument, NULL, OPTION_INCIDENT_SPAN },
	{ "incident-interval", required_argument, NULL, OPTION_INCIDENT_INTERVAL },
	{ "syscall-threshold", required_argument, NULL, OPTION_THRESHOLD },
	{ "stacks", required_argument, NULL, OPTION_STACKS },
	{ "step-range", required_argument, NULL, OPTION_STEP_RANGE },
	{ "no-messages", no_argument, NULL, OPTION_NO_MESSAGES },
	{ "light", no_argument, NULL, OPTION_LIGHT },
	{ "trace", required_argument, NULL, 't' },
	{ 0 },
};

struct request {
	struct monitor_options monitor;
	struct listen_address address;
};

static int take_time(const char *name, int64_t *ns, struct error *err)
{
	join_quantity(QUANTITY_DURATION, NULL);
	if (parse_duration(optarg, NS_PER_S, ns) && *ns >= NS_PER_S && *ns <= LONGEST_TIME)
		return STATUS_DONE;
	return quantity_error(err, QUANTITY_DURATION, "%s takes a time from 1s to 24h", name);
}

static int take_option(struct request *request, int option, struct error *err)
{
	struct monitor_options *monitor = &request->monitor;
	struct capture_options *capture = &monitor->capture;

	switch (option) {
	case OPTION_DIR:
		monitor->directory = optarg;
		return STATUS_DONE;
	case OPTION_MAX_DISK:
		join_quantity(QUANTITY_SIZE, NULL);
		if (parse_size(optarg, &monitor->max_disk) && monitor->max_disk >= STORE_CAP_MIN)
			return STATUS_DONE;
		return quantity_error(err, QUANTITY_SIZE,
				      "--max-disk takes a size of at least 1M, such as 200M");
	case OPTION_LISTEN:
		if (server_parse_address(optarg, &request->address))
			return STATUS_DONE;
		return usage_error(
			err, "--listen takes a numeric address and a port, such as %s, not '%s'.",
			DEFAULT_ADDRESS, optarg);
	case OPTION_BUDGET:
		return take_budget(capture, err);
	case OPTION_HANG_AFTER:
		return take_time("--hang-after", &monitor->hang_after, err);
	case OPTION_EXPIRE_AFTER:
		return take_time("--expire-after", &monitor->expire_after, err);
	case OPTION_INCIDENT_SPAN:
		return take_time("--incident-span", &monitor->incident_span, err);
	case OPTION_INCIDENT_INTERVAL:
		return take_time("--incident-interval", &monitor->incident_interval, err);
	case OPTION_THRESHOLD:
		join_quantity(QUANTITY_DURATION, NULL);
		if (parse_duration(optarg, NS_PER_US, &capture->syscall_threshold))
			return STATUS_DONE;
		return quantity_error(err, QUANTITY_DURATION,
				      "--syscall-threshold takes a time in microseconds");
	case OPTION_STACKS:
		take_stacks(capture, NULL);
		return STATUS_DONE;
	case OPTION_STEP_RANGE:
		capture->step_range = optarg;
		return STATUS_DONE;
	case OPTION_NO_MESSAGES:
		capture->no_messages = true;
		return STATUS_DONE;
	case OPTION_LIGHT:
		return take_detail(capture, DETAIL_LIGHT, err);
	case 't':
		return take_sources(capture, NULL, err);
	default:
		return STATUS_USAGE;
	}
}

static int parse(struct request *request, int argc, char **argv, struct error *err)
{
	int option, status = STATUS_DONE;

	request->monitor = (struct monitor_options){
		.capture = { .scope = SCOPE_JOBS,
			     .registry = source_registry,
			     .sources = sources_default(),
			     .syscall_threshold = 100 * NS_PER_US,
			     .budget = 0.01 },
		.max_disk = UINT64_C(1) << 30,
		.hang_after = 60 * NS_PER_S,
		.expire_after = 300 * NS_PER_S,
		.incident_span = 300 * NS_PER_S,
		.incident_interval = 60 * NS_PER_S,
	};
	server_parse_address(DEFAULT_ADDRESS, &request->address);
	while (status == STATUS_DONE &&
	       (option = next_option(argc, argv, "t:", options, err)) != -1)
		status = take_option(request, option, err);
	if (status != STATUS_DONE)
		return status;
	if (optind < argc)
		return usage_error(err,
				   "monitor finds jobs itself and takes no argument such as '%s'.",
				   argv[optind]);
	if (!request->monitor.directory)
		return usage_error(err, "give --dir, the directory for the flight recorder.");
	return capture_validate(&request->monitor.capture, err) < 0 ? STATUS_USAGE : STATUS_DONE;
}

/* Nobody reads a monitor's summary, and a job that it cannot look into would pass unnoticed. */
static void warn_of_blindness(void)
{
	struct requirement checks[REQUIREMENT_COUNT];

	requirements_check(checks);
	for (size_t i = 0; i < REQUIREMENT_COUNT; i++) {
		if (checks[i].unmet && strcmp(checks[i].name, "other_processes") == 0)
			log_warning("%s.\n%s", checks[i].detail, checks[i].fix);
	}
}

static int run(int argc, char **argv, struct error *err)
{
	struct request request;
	struct monitor *monitor = NULL;
	struct server *server = NULL;
	int status = parse(&request, argc, argv, err);

	if (status != STATUS_DONE)
		return status;
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (monitor_open(&monitor, &request.monitor, err) < 0 ||
	    server_open(&server, monitor, &request.address, err) < 0 ||
	    monitor_start(monitor, err) < 0) {
		status = STATUS_FAILED;
	} else {
		warn_of_blindness();
		log_note(
			"monitoring: recording GPU jobs to %s, within %s; metrics at http://%s/metrics",
			request.monitor.directory, format_bytes(request.monitor.max_disk).text,
			server_address(server));
		server_run(server);
	}
	server_close(server);
	monitor_close(monitor);
	return status;
}

const struct command monitor_command = {
	.name = "monitor",
	.summary = "watch every GPU job of this node: a flight recorder and Prometheus metrics",
	.help = "usage: sidelight monitor --dir DIR [OPTIONS]\n"
		"\n"
		"Traces every process that maps CUDA, NCCL or a verbs provider, until SIGINT or SIGTERM.\n"
		"A crash, OOM kill, Xid or hang is kept in DIR/incidents. Needs root.\n"
		"\n"
		"  --dir DIR                  for the flight recorder; made if it is missing\n"
		"  --max-disk SIZE            a hard cap on all that is kept there; default 1G\n"
		"  --listen ADDRESS:PORT      for /metrics and /healthz; default " DEFAULT_ADDRESS
		"\n"
		"  --budget PERCENT           of a thread's time that probes may take; default 1%, 0 is no limit\n"
		"  --hang-after TIME          a job that waits this long is hung; default 60s\n"
		"  --incident-span TIME       how much an incident keeps; default 5m\n"
		"  --incident-interval TIME   the least time between two incidents; default 1m\n"
		"  --expire-after TIME        series and findings outlast their job by this; default 5m\n"
		"  --light                    as for record: no probe on launches or system calls\n"
		"  -t, --trace SOURCES        as for record\n"
		"  --no-messages              as for record\n"
		"  --stacks WHEN              as for record\n"
		"  --step-range NAME          as for record\n"
		"  --syscall-threshold US     as for record, but by default 100\n"
		"\n"
		"A SIZE is as in 200MB or 1Gi, in powers of 1024. A TIME is as in 90s, 5min or 1m30s.\n",
	.run = run,
};
