/* The subcommands. Each parses its arguments, calls the layers below and prints. */
#pragma once

#include "base/error.h"

enum {
	STATUS_DONE = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
};

struct command {
	const char *name;
	const char *summary; /* one line of `sidelight --help` */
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

extern const struct command record_command;
extern const struct command profile_command;
extern const struct command check_command;
extern const struct command status_command;
extern const struct command stacks_command;
extern const struct command monitor_command;
extern const struct command snapshot_command;
extern const struct command top_command;
extern const struct command info_command;
extern const struct command stats_command;
extern const struct command export_command;
extern const struct command report_command;
extern const struct command diff_command;
