/* sidelight diff: what changed between two runs, or between two windows of one. */
#include "export/diff.h"

#include <math.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/input.h"

enum {
	OPTION_JSON = 256,
	OPTION_ALL,
	OPTION_THRESHOLD
};

/* Where a filter stands on the command line: a bit for the number of inputs before it. */
enum {
	BEFORE_A = 1 << 0,
	BEFORE_B = 1 << 1,
	AFTER_B = 1 << 2,
};

struct given_filter {
	int option;
	char *value;
	unsigned place;
};

struct request {
	char *paths[2];
	size_t path_count;
	VEC(struct given_filter) filters;
	struct buffer filter_texts[2];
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

/* Whose it is shows only at the end, but the words of its value must be taken now. */
static int take_filter(struct request *request, int option, struct error *err)
{
	struct input trial = { 0 };
	int status = input_option(&trial, option, err);

	*vec_add(&request->filters) =
		(struct given_filter){ option, optarg, 1U << MIN(request->path_count, 2) };
	input_close(&trial);
	return status;
}

static void take_path(struct request *request, char *path)
{
	if (request->path_count < ARRAY_SIZE(request->paths))
		request->paths[request->path_count] = path;
	request->path_count++;
}

static int take_words(struct request *request, int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, OPTION_JSON },
		{ "all", no_argument, NULL, OPTION_ALL },
		{ "threshold", required_argument, NULL, OPTION_THRESHOLD },
		INPUT_OPTIONS,
		{ 0 },
	};
	int status = STATUS_DONE;

	while (status == STATUS_DONE && optind < argc) {
		int before = MAX(optind, 1), option = next_option(argc, argv, "+", options, err);

		if (option == -1) {
			/* It moves on only past "--", after which every word is a path. */
			for (int end = optind > before ? argc : MIN(optind + 1, argc);
			     optind < end;)
				take_path(request, argv[optind++]);
		} else if (option == OPTION_JSON) {
			request->json = true;
		} else if (option == OPTION_ALL) {
			request->view.everything = true;
		} else if (option == OPTION_THRESHOLD) {
			status = take_threshold(request, err);
		} else {
			status = take_filter(request, option, err);
		}
	}
	return status;
}

/* In one spelling, however it was typed. */
static void describe_filter(const struct option *kind, const char *value, struct buffer *out)
{
	span_set list = { 0 };

	buffer_printf(out, "%s--%s ", out->size ? " " : "", kind->name);
	if (kind->val == OPTION_FILTER_NVTX) {
		buffer_add_text(out, value);
	} else if (kind->val != OPTION_FILTER_TIME && spans_parse(&list, value)) {
		spans_print(&list, SIZE_MAX, out);
	} else {
		for (; *(value = skip_spaces(value)); value++)
			buffer_add(out, value, 1);
	}
	vec_free(&list);
}

/* One kind of filter goes to each input that it stands before, or else to both. */
static int assign_filters(struct request *request, const struct option *kind, struct error *err)
{
	unsigned places = 0;

	vec_for_each(filter, &request->filters)
		places |= filter->option == kind->val ? filter->place : 0;
	if (places == (BEFORE_A | BEFORE_B | AFTER_B))
		return usage_error(
			err,
			"--%s stands before each run and also after both, where it has no run to choose from.\n"
			"Put all of it before the run that it is for.",
			kind->name);
	if (places > AFTER_B)
		log_warning(
			"--%s is given in two places, but not before each run, so all of it applies to both.\n"
			"To give each run its own: sidelight diff --%s ... A --%s ... B",
			kind->name, kind->name, kind->name);
	vec_for_each(filter, &request->filters) {
		for (int i = 0; i < 2 && filter->option == kind->val; i++) {
			struct buffer *text = &request->filter_texts[i];

			if (places == (BEFORE_A | BEFORE_B) && filter->place != 1U << i)
				continue;
			describe_filter(kind, filter->value, text);
			request->view.filters[i] = buffer_text(text);
			optarg = filter->value;
			if (input_option(&request->inputs[i], kind->val, err) != STATUS_DONE)
				return STATUS_USAGE;
		}
	}
	return STATUS_DONE;
}

static int parse(struct request *request, int argc, char **argv, struct error *err)
{
	static const struct option kinds[] = { INPUT_OPTIONS };
	int status = take_words(request, argc, argv, err);

	if (status == STATUS_DONE && request->path_count != 2)
		return usage_error(
			err, "name two runs, each a trace or a directory of one job's traces.");
	for (size_t i = 0; i < ARRAY_SIZE(kinds) && status == STATUS_DONE; i++)
		status = assign_filters(request, &kinds[i], err);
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
			run_survey(run, input->model, event, filter_passes(filter, event));
	}
	run_plan(run, input->model, filter->time.count ? *filter->time.items : within,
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
		request.view.paths[i] = request.paths[i];
		request.inputs[i].label = labels[i];
		status = input_open(&request.inputs[i], &request.paths[i], 1, err);
	}
	if (status == STATUS_DONE)
		status = compare(&request, err);
	for (int i = 0; i < 2; i++) {
		if (status == STATUS_DONE)
			input_warn(&request.inputs[i]);
		run_free(&request.runs[i]);
		input_close(&request.inputs[i]);
		buffer_free(&request.filter_texts[i]);
	}
	vec_free(&request.filters);
	return status;
}

const struct command diff_command = {
	.name = "diff",
	.summary = "show what changed between two runs",
	.help = "usage: sidelight diff [--json] [--all] [--threshold PERCENT] [FILTERS] A [FILTERS] B\n"
		"\n"
		"Compares the calls, ranges and waits in each step of two runs, and their library\n"
		"versions. Only what changed by more than the steps' own noise is shown.\n"
		"Where both runs come from 'sidelight import', kernels are compared by their GPU time.\n"
		"\n"
		"A filter that stands before each run applies to the run that follows it. So this\n"
		"compares two windows of one trace: sidelight diff --steps 3-50 A --steps 65- A\n"
		"Any other filter applies to both runs.\n"
		"\n"
		"      --json                   print one JSON object\n"
		"      --all                    also show what stayed within the noise\n"
		"      --threshold PERCENT      the least change that counts (10; 5 for the step itself)\n"
		"\n" INPUT_HELP,
	.run = run_diff,
};
