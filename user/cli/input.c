#include "cli/input.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "analysis/condition.h"
#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"

#define PROGRESS_EVENTS 65536
#define PROGRESS_DELAY (500 * NS_PER_MS)
#define PROGRESS_PERIOD (100 * NS_PER_MS)

bool is_file(const char *word)
{
	return access(word, F_OK) == 0;
}

static int take_list(struct input *input, span_set *set, const char *option, struct error *err)
{
	int before = optind;

	join_numbers(is_file);
	if (optind > before)
		input->joined_option = option;
	if (spans_parse(set, optarg))
		return STATUS_DONE;
	usage_error(err, "%s takes numbers and ranges such as 3, 0,4-7 or 10-, not '%s'.", option,
		    optarg);
	if (set == &input->filter.pids && !isdigit((unsigned char)*skip_spaces(optarg)))
		error_advise(err, EMPTY_PGREP_ADVICE);
	return STATUS_USAGE;
}

int input_option(struct input *input, int option, struct error *err)
{
	switch (option) {
	case OPTION_RANK:
		return take_list(input, &input->filter.ranks, "--rank", err);
	case OPTION_PID:
		return take_list(input, &input->filter.pids, "--pid", err);
	case OPTION_STEPS:
		return take_list(input, &input->filter.steps, "--steps", err);
	case OPTION_FILTER_TIME:
		if (filter_set_time(&input->filter, optarg))
			return STATUS_DONE;
		return usage_error(
			err,
			"--filter-time takes START/END in that order, not '%s'.\n"
			"For example 1.5s/2s, 500ms/ or /1m. A bare number is nanoseconds.",
			optarg);
	case OPTION_FILTER_NVTX:
		if (filter_set_range(&input->filter, optarg))
			return STATUS_DONE;
		return usage_error(err, "--filter-nvtx needs the name of a range.");
	default:
		return STATUS_USAGE;
	}
}

static void hide_progress(struct input *input)
{
	if (input->progress_shown)
		fputs("\r\033[K", stderr);
	input->progress_shown = false;
}

static void show_progress(struct input *input, const char *activity, double done)
{
	int64_t now = clock_now();

	input->until_progress = PROGRESS_EVENTS;
	if (!input->next_progress)
		input->next_progress = isatty(STDERR_FILENO) ? now + PROGRESS_DELAY : INT64_MAX;
	if (now < input->next_progress || input->no_progress)
		return;
	fprintf(stderr, "\rsidelight: %s: %.0f%%\033[K", activity ? activity : "reading",
		100 * done);
	input->progress_shown = true;
	input->next_progress = now + PROGRESS_PERIOD;
}

void input_show_progress(struct input *input, double done)
{
	if (done < 1)
		show_progress(input, input->activity, done);
	else
		hide_progress(input);
}

static inline const struct event *read_event(struct input *input, const char *activity)
{
	const struct event *event = trace_reader_next(input->reader);

	if (!event)
		hide_progress(input);
	else if (input->until_progress-- == 0)
		show_progress(input, activity, trace_reader_progress(input->reader));
	return event;
}

int input_open(struct input *input, char *const *paths, int count, struct error *err)
{
	int result;

	if (count <= 0) {
		usage_error(err, "name a trace file, or a directory of them.");
		if (input->joined_option)
			error_advise(
				err,
				"All numbers after %s were taken as its list, since no file has such a name.",
				input->joined_option);
		return STATUS_USAGE;
	}
	if (trace_reader_open(&input->reader, (const char *const *)paths, (size_t)count, err) < 0)
		return STATUS_FAILED;
	input->path_count = trace_reader_file_count(input->reader);
	input->paths = xcalloc(input->path_count, sizeof(*input->paths));
	for (size_t i = 0; i < input->path_count; i++)
		input->paths[i] = trace_reader_file(input->reader, i)->path;

	input->model = xcalloc(1, sizeof(*input->model));
	model_read_from(input->model, input->reader);
	if (filter_needs_survey(&input->filter) ||
	    ((input->needs_ranks || input->filter.ranks.count) &&
	     model_must_learn_ranks(input->model))) {
		for (const struct event *event; (event = input_next_unfiltered(input));)
			filter_survey(&input->filter, input->model, event);
	}
	result = filter_prepare(&input->filter, input->reader, input->model, err);
	model_rewind(input->model);
	if (result == 0)
		return STATUS_DONE;
	if (input->label)
		error_advise(err, "That is in %s.", paths[0]);
	if (!trace_is_complete(input->reader))
		error_advise(err, "The trace is cut or damaged, which may be why.");
	return STATUS_FAILED;
}

void input_preload(struct input *input)
{
	const struct filter *filter = &input->filter;

	if (!filter->ranks.count && !filter->pids.count && !filter_needs_survey(filter))
		trace_reader_preload(input->reader);
}

const struct event *input_next(struct input *input)
{
	const struct event *event;
	bool repeats;

	do {
		do
			event = read_event(input, input->activity);
		while (event && input->filter.active && !filter_passes(&input->filter, event));
		if (!event)
			return NULL;
		repeats = input->model->captures_overlap && model_repeats(input->model, event);
	} while (repeats && !input->as_recorded);
	if (input->in_full)
		model_add(input->model, event);
	else if (!repeats)
		model_note(input->model, event);
	input->events += event->type->kind != KIND_COVERAGE;
	if (event->type->kind >= KIND_GAP)
		omissions_add(&input->omissions, event);
	return event;
}

const struct event *input_next_unfiltered(struct input *input)
{
	const struct event *event;

	do
		event = read_event(input, "finding ranges");
	while (event && model_repeats(input->model, event));
	if (event) {
		model_note(input->model, event);
	} else {
		model_meet_all(input->model);
		model_arrange(input->model);
	}
	return event;
}

void input_rewind(struct input *input)
{
	hide_progress(input);
	trace_reader_rewind(input->reader);
	trace_reader_seek(input->reader, input->filter.seek.first, input->filter.seek.last);
	model_rewind(input->model);
	omissions_free(&input->omissions);
	input->events = 0;
}

/* Consumes the lines. */
static void log_lines(const struct input *input, void (*log)(const char *, ...),
		      struct buffer *lines)
{
	for (char *line = buffer_text(lines), *end; (end = strchr(line, '\n')); line = end + 1) {
		*end = '\0';
		log("%s%s", input->label ? input->label : "", line);
	}
	buffer_free(lines);
}

static void warn_of_filter(const struct input *input)
{
	const struct filter *filter = &input->filter;
	int64_t end = 0;

	if (filter->range_name && !filter->instance_given && filter->most_instances > 1)
		log_note("--filter-nvtx chose the first of %" PRIu64
			 " ranges of that name, as nsys "
			 "does. '%s/all' chooses them all.",
			 filter->most_instances, filter->range_name);
	if (input->events || !filter->active)
		return;
	for (size_t i = 0; i < trace_reader_capture_count(input->reader); i++)
		end = MAX(end, trace_reader_capture(input->reader, i)->end);
	log_warning("no event passed the filters. The trace ends at %s.",
		    format_duration(end).text);
}

void input_warn_of_files(const struct input *input)
{
	struct buffer lines = { 0 };

	describe_condition(input->reader, &lines);
	log_lines(input, log_warning, &lines);
	warn_of_filter(input);
}

void input_warn(const struct input *input)
{
	struct buffer lines = { 0 };

	input_warn_of_files(input);
	omissions_describe(&input->omissions, &lines);
	log_lines(input, log_warning, &lines);
	if (input->omissions.filtered)
		buffer_printf(&lines,
			      "%s events outside the capture range were left out, as asked.\n",
			      format_count(input->omissions.filtered).text);
	describe_clocks(input->model, &lines);
	log_lines(input, log_note, &lines);
}

void input_close(struct input *input)
{
	hide_progress(input);
	omissions_free(&input->omissions);
	filter_free(&input->filter);
	if (input->model)
		model_free(input->model);
	free(input->model);
	trace_reader_close(input->reader);
	free(input->paths);
	*input = (struct input){ 0 };
}
