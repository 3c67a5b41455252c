/* sidelight why: finds the job, watches it lightly until the answer is clear, and reports. */
#include "cli/record.h"
#include "cli/report.h"
#include "cli/why_rounds.h"
#include "cli/why_unprivileged.h"
#include "export/sink.h"
#include "kernel/requirements.h"
#include "sources/registry.h"
#include "target/procfs.h"

#define DEFAULT_LIMIT (30 * NS_PER_S)
/* Whoever asks has a reason to, so this is less patient than a report. */
#define HANG_AFTER (10 * NS_PER_S)
#define HANG_AFTER_ATTACH (2 * NS_PER_S)
/* Few steps or checkpoints take longer. */
#define LONG_PAUSE (60 * NS_PER_S)

struct why {
	struct record_request request;
	struct report_output output;
	struct why_times times;
	struct nodes nodes;
	struct why_outcome outcome;
	bool keeps_trace;
};

static int take_time(const char *name, int64_t *ns, struct error *err)
{
	join_quantity(QUANTITY_DURATION, NULL);
	if (parse_duration(optarg, NS_PER_S, ns) && *ns > 0)
		return STATUS_DONE;
	return quantity_error(err, QUANTITY_DURATION, "%s takes a time such as 30s or 5m", name);
}

static int take_option(struct why *why, int option, struct error *err)
{
	struct record_request *request = &why->request;

	switch (option) {
	case 'P':
		return take_pids(request, err);
	case 'j':
		why->output.json = true;
		return STATUS_DONE;
	case 'a':
		why->output.everything = true;
		return STATUS_DONE;
	case 'H':
		why->output.html = optarg;
		return *optarg ? STATUS_DONE : usage_error(err, "--html needs the name of a file.");
	case 'o':
		request->output = optarg;
		return *optarg ? STATUS_DONE : usage_error(err, "-o needs a file name.");
	case 'f':
		request->force = true;
		return STATUS_DONE;
	case 'S':
		request->options.step_range = optarg;
		return STATUS_DONE;
	case 'M':
		request->options.no_messages = true;
		return STATUS_DONE;
	case 'd':
		return take_time("-d", &why->times.limit, err);
	case 'A':
		return take_time("--hang-after", &why->times.hang_after, err);
	default:
		return take_nodes_option(&request->nodes, option) ? STATUS_DONE : STATUS_USAGE;
	}
}

static void settle_times(struct why_times *times)
{
	times->hang_after_attach = times->hang_after ? times->hang_after : HANG_AFTER_ATTACH;
	times->hang_after = times->hang_after ? times->hang_after : HANG_AFTER;
	if (!times->limit)
		times->limit = MAX(DEFAULT_LIMIT, times->hang_after + HANG_AFTER_ATTACH);
}

static int parse(struct why *why, int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "pid", required_argument, NULL, 'P' },
		{ "json", no_argument, NULL, 'j' },
		{ "html", required_argument, NULL, 'H' },
		{ "all", no_argument, NULL, 'a' },
		{ "output", required_argument, NULL, 'o' },
		{ "force", no_argument, NULL, 'f' },
		{ "duration", required_argument, NULL, 'd' },
		{ "step-range", required_argument, NULL, 'S' },
		{ "no-messages", no_argument, NULL, 'M' },
		{ "hang-after", required_argument, NULL, 'A' },
		NODES_OPTIONS,
		{ 0 },
	};
	int option, status = STATUS_DONE;

	while (status == STATUS_DONE &&
	       (option = next_option(argc, argv, "o:fd:", options, err)) != -1)
		status = take_option(why, option, err);
	if (status != STATUS_DONE)
		return status;
	if (optind < argc) {
		usage_error(err, "why takes no argument such as '%s'.", argv[optind]);
		error_advise(err,
			     is_file(argv[optind])
				     ? "'sidelight report FILE' reads a trace."
				     : "Name a process with --pid, or nodes with --hosts a,b.");
		return STATUS_USAGE;
	}
	settle_times(&why->times);
	why->output.hang_after = why->times.hang_after;
	return check_nodes_options(&why->request.nodes, why->request.pids.count, err);
}

static bool descends_from(pid_t pid, pid_t ancestor)
{
	struct task_stat stat;

	while (pid != ancestor && pid > 1 && task_stat_read(pid, 0, &stat))
		pid = stat.ppid;
	return pid == ancestor;
}

static bool is_asked_for(const struct record_request *request, const struct found_job *job)
{
	vec_for_each(pid, &request->pids) {
		vec_for_each(member, &job->members) {
			if (descends_from(*member, *pid))
				return true;
		}
	}
	return !request->pids.count;
}

static int answer_from_proc(const struct why *why, struct error *refusal, struct error *err)
{
	const struct record_request *request = &why->request;
	struct found_jobs found, chosen = { 0 };
	struct sink sink;

	if (sink_open(&sink, &(struct sink_options){ 0 }, err) < 0)
		return STATUS_FAILED;
	if (why->output.html || request->output)
		log_warning("no file is written, since nothing can be traced.");
	refusal->text[strcspn(refusal->text, "\n")] = '\0';
	job_finder_search(&found, &(struct job_query){ sources_mark_job });
	chosen.unreadable = found.unreadable;
	vec_for_each(job, &found.jobs) {
		if (is_asked_for(request, job))
			*vec_add(&chosen.jobs) = *job;
	}
	why_unprivileged(&chosen, refusal->text, why->output.json, &sink.buffer);
	vec_free(&chosen.jobs);
	found_jobs_free(&found);
	return sink_commit(&sink, err) < 0 ? STATUS_FAILED : STATUS_DONE;
}

/* A page that cannot be written is refused before the job is touched. */
static int check_page(const struct why *why, struct error *err)
{
	const char *trace = why->nodes.files.path;
	struct sink page;
	int rc;

	if (!why->output.html)
		return 0;
	rc = sink_open(&page, &(struct sink_options){ why->output.html, false, &trace, 1 }, err);
	if (rc == 0)
		sink_discard(&page);
	return rc;
}

static int start(struct why *why, struct error *err)
{
	const struct record_request *request = &why->request;
	VEC(char *) command = { 0 };
	struct buffer pids = { 0 };
	int rc;

	*vec_add(&command) = "why";
	*vec_add(&command) = "--light";
	vec_for_each(pid, &request->pids)
		buffer_printf(&pids, "%s%d", pids.size ? "," : "--pid=", *pid);
	if (pids.size)
		*vec_add(&command) = buffer_text(&pids);
	if (request->options.step_range)
		*vec_add(&command) =
			(char *)keep_value("--step-range=%s", request->options.step_range);
	if (request->options.no_messages)
		*vec_add(&command) = "--no-messages";
	*vec_add(&command) = NULL;
	/* A monitor may have kept messages. */
	rc = nodes_start(&why->nodes, command.items, !request->options.no_messages, err);
	vec_free(&command);
	buffer_free(&pids);
	return rc;
}

static void qualify_hang(struct report *report)
{
	const struct finding *first = report->findings.count ? report->findings.items : NULL;

	if (first && strcmp(first->rule, "hang") == 0 && first->severity != SEVERITY_INFO &&
	    first->cost < LONG_PAUSE && strcmp(first->cause, "node_unreachable") != 0)
		buffer_printf(
			&report->not_covered,
			"a step or pause of more than %s looks like a hang. If the job has those, give a longer --hang-after.\n",
			format_duration(first->cost).text);
}

/* Where no job runs, a monitor's history is worth showing only if it holds the job's bad end. */
static int amend(void *context, const struct model *model, struct report *report, struct error *err)
{
	struct why *why = context;

	if (!nodes_traced(&why->nodes) && report->verdict != VERDICT_PROBLEM) {
		why->keeps_trace = false;
		return nodes_explain_failure(&why->nodes, err);
	}
	if (!nodes_traced(&why->nodes))
		log_note("no job is running now. This is from the monitor's history.");
	why_add_nodes(&why->nodes, model, report);
	qualify_hang(report);
	return 0;
}

static int answer(struct why *why, struct error *err)
{
	struct node_files *files = &why->nodes.files;
	const struct why_outcome *outcome = &why->outcome;
	char *source = node_files_source(files);
	struct input input = { 0 };
	int status = input_open(&input, &source, 1, err);

	why->output.amend = amend;
	why->output.context = why;
	if (status == STATUS_DONE)
		status = report_write(&input, &why->output, err);
	input_close(&input);
	if (status == STATUS_DONE && outcome->ran_out)
		log_note("stopped after %s without being sure; -d allows longer.",
			 format_duration(why->times.limit).text);
	if (why->keeps_trace && files->is_file)
		log_note("the trace is in %s (%s).", files->path, format_bytes(files->bytes).text);
	return status;
}

static int investigate(struct why *why, struct error *err)
{
	const struct record_request *request = &why->request;
	struct nodes *nodes = &why->nodes;

	if (node_files_create(&nodes->files, request->output, request->force, err) < 0 ||
	    check_page(why, err) < 0 || start(why, err) < 0)
		return STATUS_FAILED;
	why->outcome = why_rounds(nodes, &why->times);
	if (nodes_finish(nodes, err) < 0)
		return STATUS_FAILED;
	why->keeps_trace = true;
	return node_files_join(&nodes->files, err) < 0 ? STATUS_FAILED : answer(why, err);
}

static int run(int argc, char **argv, struct error *err)
{
	struct why why = { 0 };
	struct record_request *request = &why.request;
	int status = parse(&why, argc, argv, err);
	struct error refusal;

	if (status == STATUS_DONE && check_pids(request->pids.items, request->pids.count, err) < 0)
		status = STATUS_FAILED;
	if (status == STATUS_DONE && !names_nodes(&request->nodes) &&
	    requirements_enforce(&refusal) < 0) {
		status = answer_from_proc(&why, &refusal, err);
	} else if (status == STATUS_DONE) {
		status = nodes_open(&why.nodes, &request->nodes, err);
		if (status == STATUS_DONE)
			status = investigate(&why, err);
		nodes_close(&why.nodes, why.keeps_trace);
	}
	vec_free(&request->pids);
	return status;
}

const struct command why_command = {
	.name = "why",
	.summary = "say why a running job is slow or hung, on this machine or on all its nodes",
	.help = "usage: sidelight why [OPTIONS] [--pid PID... | --slurm JOB | --hosts LIST | --hostfile FILE]\n"
		"\n"
		"Finds the training and serving jobs, watches them lightly until the answer is clear, prints\n"
		"the report and keeps the trace. Without root it says what /proc shows.\n"
		"\n"
		"  --pid PID...               only these processes and their descendants\n"
		"  -d, --duration TIME        watch for at most this long; default 30s\n"
		"  --hang-after TIME          a standstill this long is a hang; default 10s, or 2s from the start\n"
		"  -o, --output FILE          for the trace; default: the first free sidelightN.sltrace\n"
		"  -f, --force                replace FILE if it exists\n"
		"  --json                     print the report as one JSON object\n"
		"  --html OUT                 also write it as one page, with charts\n"
		"  --all                      do not shorten long lists\n"
		"  --step-range NAME          as for record\n"
		"  --no-messages              as for record; a monitor's history is then left out\n"
		"\n" NODES_HELP,
	.run = run,
};
