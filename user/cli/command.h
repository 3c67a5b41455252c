/* The subcommands. Each parses its arguments, calls the layers below and prints. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum {
	STATUS_DONE = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
};

struct command {
	const char *name;
	const char *summary; /* one line of `sidelight --help`, or NULL to be left out there */
	const char *help;    /* all of `sidelight NAME --help`, which main.c answers */
	/* argv[0] is the name. Returns the exit status; main.c prints err if it was set. */
	int (*run)(int argc, char **argv, struct error *err);
};

/* Describes wrong usage in err and returns STATUS_USAGE. */
int usage_error(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

struct option;
struct sink;

/* An output file is private, like the trace, so under sudo it must belong to the user. */
void give_to_invoking_user(const struct sink *sink);

/*
 * getopt_long() that explains its own failures: an unknown option, with a suggestion, a missing
 * value, or a typographic dash. Returns the option, -1 at the end, or '?' with err set.
 */
int next_option(int argc, char **argv, const char *letters, const struct option *options,
		struct error *err);

/* Whether a word is a file or a program that the command could take as an argument. */
typedef bool (*argument_test)(const char *word);

/*
 * The shell splits `-d 5 min`, `-t cuda, nccl` and `--pid $(pgrep python)` into several words.
 * Called after next_option(), these extend optarg by the words that belong to it. They stop at one
 * that passes `is_argument`, which is NULL where a command has no arguments.
 */
void join_quantity(enum quantity quantity, argument_test is_argument);
void join_names(argument_test is_argument);
void join_numbers(argument_test is_argument);

/* Formats a value that lasts as long as the command line does. */
const char *keep_value(const char *format, ...) PRINTF_LIKE(1, 2);

/* The word that follows optarg, or NULL. */
const char *word_after_value(void);

/*
 * usage_error() for optarg: says what the option takes, what it got, and what is wrong with that.
 */
int quantity_error(struct error *err, enum quantity quantity, const char *format, ...)
	PRINTF_LIKE(3, 4);

#define EMPTY_PGREP_ADVICE "If the pids were to come from $(pgrep ...), it matched no process."

extern const struct command why_command;
extern const struct command agent_command;
extern const struct command record_command;
extern const struct command profile_command;
extern const struct command check_command;
extern const struct command status_command;
extern const struct command stacks_command;
extern const struct command monitor_command;
extern const struct command snapshot_command;
extern const struct command top_command;
extern const struct command import_command;
extern const struct command info_command;
extern const struct command stats_command;
extern const struct command export_command;
extern const struct command report_command;
extern const struct command diff_command;
