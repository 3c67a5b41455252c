/* sidelight report: who made a job slow, hung or dead, and why. */
#include "cli/report.h"

#include "analysis/condition.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "export/report.h"
#include "export/sink.h"
#include "job/shards.h"

#define HANG_AFTER (30 * NS_PER_S)
/* Whoever attaches to a job that seems hung will not record it for long. */
#define HANG_AFTER_ATTACH (2 * NS_PER_S)
/* No rule relies on the order of events on different hosts, whose clocks can differ by this. */
#define CLOCKS_DIFFER (10 * NS_PER_MS)
#define STEP_BUDGET (1 << 20)

enum {
	OPTION_JSON = 256,
	OPTION_HTML,
	OPTION_HANG_AFTER,
	OPTION_ALL
};

struct request {
	struct input input;
	struct report_output output;
};

static void read_in_order(struct input *input)
{
	input_preload(input);
	if (!input->model->captures_overlap)
		trace_reader_allow_runs(input->reader, CLOCKS_DIFFER);
	while (input_next(input))
		;
	model_checkpoint(input->model);
}

void report_from_input(struct input *input, int64_t hang_after, bool pictures,
		       struct report *report)
{
	struct model *model = input->model;
	int64_t end = 0;

	model->hang_after = hang_after ? hang_after : HANG_AFTER;
	model->hang_after_attach = MIN(model->hang_after, HANG_AFTER_ATTACH);
	model->step_budget = STEP_BUDGET;
	model->lines.keeps_stacks = pictures;
	model->start_is_cut = input->filter.active && input->filter.bounds.first > 0;
	model->end_is_cut = input->filter.active && input->filter.bounds.last != INT64_MAX;
	input->in_full = true;
	if (!input_read_by_host(input))
		read_in_order(input);
	for (size_t i = 0; i < trace_reader_capture_count(input->reader); i++)
		end = MAX(end, trace_reader_capture(input->reader, i)->end);
	/*
	 * What a rank did after the chosen time was not read, and its silence there means nothing.
	 */
	if (input->filter.active)
		end = MIN(end, input->filter.bounds.last);
	diagnose(model, end, pictures, report);

	if (input->filter.active)
		buffer_add_text(&report->not_covered, "whatever the filters left out\n");
	describe_condition(input->reader, &report->not_covered);
	omissions_describe(&input->omissions, &report->not_covered);
	describe_shards(model, &report->not_covered);
	describe_clocks(model, &report->not_covered);
}

static int print_report(const struct report_output *request, const struct report *report,
			struct error *err)
{
	struct sink sink;
	int rc = sink_open(&sink, &(struct sink_options){ 0 }, err);

	if (rc < 0)
		return rc;
	if (request->json)
		report_print_json(report, &sink.buffer);
	else
		report_print_text(report, request->everything, &sink.buffer);
	return sink_commit(&sink, err);
}

int report_write(struct input *input, const struct report_output *request, struct error *err)
{
	struct sink_options output = { request->html, false, input->paths, input->path_count };
	struct report report;
	struct sink page;
	int rc = 0;

	/* A page that cannot be written is refused before the traces are read. */
	if (request->html && sink_open(&page, &output, err) < 0)
		return STATUS_FAILED;
	if (request->html)
		give_to_invoking_user(&page);
	report_from_input(input, request->hang_after, request->html != NULL, &report);
	if (request->amend)
		rc = request->amend(request->context, input->model, &report, err);
	input_warn_of_files(input);
	if (request->html && rc < 0) {
		sink_discard(&page);
	} else if (request->html) {
		report_print_html(&report, &page.buffer);
		rc = sink_commit(&page, err);
	}
	if (rc == 0 && !(request->html && strcmp(request->html, "-") == 0)) {
		rc = print_report(request, &report, err);
		if (request->html)
			log_note("wrote %s", request->html);
	}
	report_free(&report);
	return rc < 0 ? STATUS_FAILED : STATUS_DONE;
}

static int take_option(struct request *request, int option, struct error *err)
{
	int64_t *hang_after = &request->output.hang_after;

	switch (option) {
	case OPTION_JSON:
		request->output.json = true;
		return STATUS_DONE;
	case OPTION_ALL:
		request->output.everything = true;
		return STATUS_DONE;
	case OPTION_HTML:
		request->output.html = optarg;
		return *optarg ? STATUS_DONE : usage_error(err, "--html needs the name of a file.");
	case OPTION_HANG_AFTER:
		join_quantity(QUANTITY_DURATION, is_file);
		if (parse_duration(optarg, NS_PER_S, hang_after) && *hang_after > 0)
			return STATUS_DONE;
		return quantity_error(err, QUANTITY_DURATION,
				      "--hang-after takes a time such as 30s or 5m");
	default:
		return input_option(&request->input, option, err);
	}
}

static int run_report(int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "html", required_argument, NULL, OPTION_HTML },
		{ "hang-after", required_argument, NULL, OPTION_HANG_AFTER },
		{ "all", no_argument, NULL, OPTION_ALL },
		INPUT_OPTIONS,
		{ 0 },
	};
	struct request request = { 0 };
	int status = STATUS_DONE, option;

	while (status == STATUS_DONE && (option = next_option(argc, argv, "", options, err)) != -1)
		status = take_option(&request, option, err);
	if (status == STATUS_DONE && request.output.html && optind == argc)
		status =
			usage_error(err, "--html takes the page's name, and the traces follow it.");
	if (status == STATUS_DONE)
		status = input_open(&request.input, argv + optind, argc - optind, err);
	if (status == STATUS_DONE)
		status = report_write(&request.input, &request.output, err);
	input_close(&request.input);
	return status;
}

const struct command report_command = {
	.name = "report",
	.summary = "name the rank and the cause when a job is slow, hung or dead",
	.help = "usage: sidelight report [--json] [--html OUT] [--hang-after TIME] [--all] [FILTERS] FILE...\n"
		"\n"
		"Says which rank is at fault, why, what it cost and what to try; or that the job is\n"
		"healthy; or why it cannot be judged. Then shows where each rank's step went, and\n"
		"what the traces did not cover. Give it the traces of all hosts.\n"
		"\n"
		"      --json                   print it as one JSON object\n"
		"      --html OUT               also write it as one page, with charts, that works offline\n"
		"      --hang-after TIME        a wait this long with no progress is a hang (30s)\n"
		"      --all                    do not shorten long lists\n"
		"\n" INPUT_HELP,
	.run = run_report,
};
