/* sidelight info: what a trace holds and what it lacks. */
#include "export/info.h"

#include "cli/command.h"
#include "cli/input.h"

enum {
	OPTION_JSON = 256,
	OPTION_ALL
};

static void gather(struct input *input, struct overview *overview, struct info *info)
{
	const struct trace_reader *reader = input->reader;

	for (const struct event *event; (event = input_next(input));)
		overview_add(overview, event);
	for (size_t i = 0; !input->filter.active && i < trace_reader_process_count(reader); i++)
		overview_add_process(overview, trace_reader_process(reader, i));
	overview_finish(overview);

	info->reader = reader;
	info->model = input->model;
	info->overview = overview;
	info->omissions = &input->omissions;
	info->events = input->events;
	for (size_t i = 0; i < trace_reader_file_count(reader); i++)
		info->bytes += trace_reader_file(reader, i)->bytes;
	for (size_t i = 0; i < trace_reader_capture_count(reader); i++) {
		const struct capture_status *capture = trace_reader_capture(reader, i);

		info->start = i ? MIN(info->start, capture->start) : capture->start;
		info->end = i ? MAX(info->end, capture->end) : capture->end;
	}
}

static const char *why_no_calls(const struct info *info)
{
	const struct coverage_entry *entry;

	if (!info->overview->sorted_lives.count)
		return "No process was in its scope while it ran. Check the target, or record for longer.";
	if (info->omissions->filtered)
		return "Events outside the capture range were left out. Check that the job entered it.";
	if (info->omissions->lost)
		return "Events were lost, and its calls may have been among them.";
	map_for_each(entry, &info->omissions->coverage) {
		if (coverage_is_lacking(entry))
			return "Some code could not be traced: its coverage says why.";
	}
	if (!map_count(&info->overview->libraries))
		return "No process loaded a traced library, such as CUDA or NCCL, or -t left them out.";
	return "Its probes were live, but the job made no traced call: it was idle, or already "
	       "inside one.\n'sidelight stacks --pid PID' shows where a running job is.";
}

static void explain_emptiness(const struct input *input, const struct info *info)
{
	const uint64_t *by_kind = info->overview->by_kind;

	if (by_kind[KIND_CALL] || by_kind[KIND_RANGE] || input->filter.active)
		return;
	if (!trace_reader_capture_count(info->reader))
		log_note("the trace holds no events: none of its blocks is whole.");
	else
		log_note("the trace holds no %s.\n%s", info->events ? "library calls" : "events",
			 why_no_calls(info));
}

static int describe(struct input *input, bool json, bool everything, struct error *err)
{
	struct info info = { .everything = everything };
	struct overview overview = { input->model };
	struct sink sink;
	int result = sink_open(&sink, &(struct sink_options){ 0 }, err);

	if (result < 0)
		return STATUS_FAILED;
	gather(input, &overview, &info);
	if (json)
		info_print_json(&info, &sink);
	else
		info_print_text(&info, &sink);
	result = sink_commit(&sink, err);
	input_warn_of_files(input);
	explain_emptiness(input, &info);
	overview_free(&overview);
	return result < 0 ? STATUS_FAILED : STATUS_DONE;
}

static int run_info(int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "all", no_argument, NULL, OPTION_ALL },
		INPUT_OPTIONS,
		{ 0 },
	};
	bool json = false, everything = false;
	struct input input = { .as_recorded = true };
	int status = STATUS_DONE, option;

	while (status == STATUS_DONE &&
	       (option = next_option(argc, argv, "", options, err)) != -1) {
		if (option == OPTION_JSON)
			json = true;
		else if (option == OPTION_ALL)
			everything = true;
		else
			status = input_option(&input, option, err);
	}
	if (status == STATUS_DONE)
		status = input_open(&input, argv + optind, argc - optind, err);
	if (status == STATUS_DONE)
		status = describe(&input, json, everything, err);
	input_close(&input);
	return status;
}

const struct command info_command = {
	.name = "info",
	.summary = "show what a trace holds and what it lacks",
	.help = "usage: sidelight info [--json] [--all] [FILTERS] FILE...\n"
		"\n"
		"Shows a trace's hosts, processes and libraries, what was covered and what was lost,\n"
		"and the calls that were still open at its end.\n"
		"\n"
		"      --json                   print all of it as one JSON object\n"
		"      --all                    do not shorten long lists\n"
		"\n" INPUT_HELP,
	.run = run_info,
};
