/* sidelight diff: what changed between two runs. */
#include "export/diff.h"

#include <math.h>

#include "cli/command.h"
#include "cli/input.h"

enum {
	OPTION_JSON = 256,
	OPTION_ALL,
	OPTION_THRESHOLD
};

struct request {
	struct input inputs[2];
	struct run_summary runs[2];
	struct diff diff;
	struct diff_view view;
	double threshold;
	bool json;
};

static int take_threshold(struct request *request, struct error *err)
{
	join_quantity(QUANTITY_PERCENTAGE, is_file);
	if (parse_percentage(optarg, &request->threshold))
		return STATUS_DONE;
	return quantity_error(err, QUANTITY_PERCENTAGE, "--threshold takes a percentage such as 5");
}

static int parse(struct request *request, int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "all", no_argument, NULL, OPTION_ALL },
		{ "threshold", required_argument, NULL, OPTION_THRESHOLD },
		INPUT_OPTIONS,
		{ 0 },
	};
	int status = STATUS_DONE, option;

	while (status == STATUS_DONE &&
	       (option = next_option(argc, argv, "", options, err)) != -1) {
		if (option == OPTION_JSON)
			request->json = true;
		else if (option == OPTION_ALL)
			request->view.everything = true;
		else if (option == OPTION_THRESHOLD)
			status = take_threshold(request, err);
		else if ((status = input_option(&request->inputs[0], option, err)) == STATUS_DONE)
			status = input_option(&request->inputs[1], option, err);
	}
	if (status == STATUS_DONE && argc - optind != 2)
		return usage_error(
			err, "name two runs, each a trace or a directory of one job's traces.");
	return status;
}

/* Libraries are loaded long before the chosen steps, so this pass sees what the filters drop. */
static void survey(struct input *input, struct run_summary *run)
{
	const struct filter *filter = &input->filter;
	struct span within = { INT64_MIN, INT64_MAX };
	const struct event *event;

	trace_reader_rewind(input->reader);
	while ((event = input_next_unfiltered(input))) {
		if (event->thread && filter_passes_process(filter, event->thread->process))
			run_survey(run, event, filter_passes(filter, event));
	}
	run_plan(run, input->reader, filter->time.count ? *filter->time.items : within,
		 filter->steps.count);
	input_rewind(input);
}

static int compare(struct request *request, struct error *err)
{
	struct run_summary *runs = request->runs;
	struct sink sink;

	if (sink_open(&sink, &(struct sink_options){ 0 }, err) < 0)
		return STATUS_FAILED;
	for (int i = 0; i < 2; i++)
		survey(&request->inputs[i], &runs[i]);
	for (int i = 0; i < 2; i++) {
		if (!runs[0].steps || !runs[1].steps)
			run_ignore_steps(&runs[i]);
		for (const struct event *event; (event = input_next(&request->inputs[i]));)
			run_add(&runs[i], event);
		request->view.runs[i] = &runs[i];
	}
	diff_compare(&request->diff, &runs[0], &runs[1], request->threshold);
	request->view.diff = &request->diff;
	if (request->json)
		diff_print_json(&request->view, &sink);
	else
		diff_print_text(&request->view, &sink);
	diff_free(&request->diff);
	return sink_commit(&sink, err) < 0 ? STATUS_FAILED : STATUS_DONE;
}

static int run_diff(int argc, char **argv, struct error *err)
{
	static const char *const labels[] = { "in A, ", "in B, " };
	struct request request = { .threshold = NAN };
	int status = parse(&request, argc, argv, err);

	for (int i = 0; i < 2 && status == STATUS_DONE; i++) {
		request.view.paths[i] = argv[optind + i];
		request.inputs[i].label = labels[i];
		status = input_open(&request.inputs[i], &argv[optind + i], 1, err);
	}
	if (status == STATUS_DONE)
		status = compare(&request, err);
	for (int i = 0; i < 2; i++) {
		if (status == STATUS_DONE)
			input_warn(&request.inputs[i]);
		run_free(&request.runs[i]);
		input_close(&request.inputs[i]);
	}
	return status;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "show what changed between two runs",
	.help = "usage: sidelight diff [--json] [--all] [--threshold PERCENT] [FILTERS] A B\n"
		"\n"
		"Compares the calls, ranges and waits in each step of two runs, and their library\n"
		"versions. Only what changed by more than the steps' own noise is shown.\n"
		"\n"
		"      --json                   print one JSON object\n"
		"      --all                    also show what stayed within the noise\n"
		"      --threshold PERCENT      the least change that counts (10; 5 for the step itself)\n"
		"\n" INPUT_HELP,
	.run = run_diff,
};
