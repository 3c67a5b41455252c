/*
 * What every reading command takes: traces or directories of them, and the common filters. It
 * shows progress on a terminal and warns of what the traces lack. Start from all zeros:
 *
 *	for each option that is not the command's own: status = input_option(&input, option, err);
 *	status = input_open(&input, argv + optind, argc - optind, err);
 *	while ((event = input_next(&input))) ...;
 *	input_warn(&input);
 *	input_close(&input);	(always)
 *
 * The functions that can fail return an exit status.
 */
#pragma once

#include <getopt.h>

#include "analysis/omissions.h"
#include "job/filter.h"

enum input_option {
	OPTION_RANK = 0x1000,
	OPTION_PID,
	OPTION_FILTER_TIME,
	OPTION_FILTER_NVTX,
	OPTION_STEPS,
};

/* clang-format off */
#define INPUT_OPTIONS \
	{ "rank", required_argument, NULL, OPTION_RANK }, \
	{ "pid", required_argument, NULL, OPTION_PID }, \
	{ "filter-time", required_argument, NULL, OPTION_FILTER_TIME }, \
	{ "filter-nvtx", required_argument, NULL, OPTION_FILTER_NVTX }, \
	{ "steps", required_argument, NULL, OPTION_STEPS }

#define INPUT_HELP \
	"A FILE is a trace or a directory of them. Filters keep the events that overlap:\n" \
	"      --rank LIST              these ranks and their workers, as in 0,4-7\n" \
	"      --pid LIST               these processes, as in 41,42 or $(pgrep python)\n" \
	"      --steps LIST             these training steps, as in 10-20 or 3-\n" \
	"      --filter-time [A]/[B]    this time, as in 1.5s/2s; a bare number is nanoseconds\n" \
	"      --filter-nvtx NAME[/N]   the first range of this name, or number N from 0, or /all\n"
/* clang-format on */

struct input {
	struct filter filter;
	struct trace_reader *reader;
	struct model *model; /* of the events of this pass */
	const char **paths;  /* of the files, with directories expanded */
	size_t path_count;
	const char *activity; /* for the progress line; NULL is "reading" */
	const char *label;    /* begins each message, where a command has two inputs */
	bool no_progress;     /* set it while printing to a terminal as events come */

	/* Before input_open(). */
	bool needs_ranks; /* model_rank() must be right from the first event on */
	bool as_recorded; /* also give the events that captures which overlap have in common */
	bool in_full;	  /* the model takes every event, not only those that say who is who */

	/* Of the events that passed the filter, in this pass. */
	uint64_t events; /* without coverage, which describes the capture and not the job */
	struct omissions omissions;

	const char *joined_option; /* took several words, of which one may have meant a file */
	uint32_t until_progress;
	int64_t next_progress;
	bool progress_shown;
};

/* The argument_test of the reading commands. */
bool is_file(const char *word);

/* Takes what next_option() returned, with its optarg. For '?' it keeps err and gives usage. */
int input_option(struct input *input, int option, struct error *err);

int input_open(struct input *input, char *const *paths, int count, struct error *err);

/* Before the first event: makes the reader's processes and threads complete and final. Cheap. */
void input_preload(struct input *input);

/* The next event that passes the filter, valid until the next call, or NULL at the end. */
const struct event *input_next(struct input *input);

/*
 * In place of a pass of input_next(), for a model that takes every event: reads one host after
 * another, on several threads, and makes the model's last checkpoint. Returns false, having read
 * nothing, if the hosts are few or a filter is in force.
 */
bool input_read_by_host(struct input *input);

/* For input_read_by_host(): from 0 to 1. At 1 the line goes away. */
void input_show_progress(struct input *input, double done);

/*
 * For a pass that applies the filter itself. It counts nothing, and arranges the model at its end.
 */
const struct event *input_next_unfiltered(struct input *input);

/* Starts another pass over exactly the same events, even if the files have grown. */
void input_rewind(struct input *input);

/* After a whole pass: cut and damaged files, lost events, uncovered periods, clocks. */
void input_warn(const struct input *input);

/* The part of that which is about the files and the filter, for commands that show the rest. */
void input_warn_of_files(const struct input *input);

void input_close(struct input *input);
