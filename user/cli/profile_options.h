/* The options of `nsys profile`, and what each means to Sidelight. docs/nsys.md follows this. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define NOT_KILLED "the command is never killed: it runs to its own end"

enum nsys_action {
	NSYS_NOTHING,
	NSYS_FORWARD,	  /* `text` is record's option for the same value */
	NSYS_SECONDS,	  /* the same, where 0 means not given */
	NSYS_NANOSECONDS, /* the same, where record needs the unit */
	NSYS_SOURCES,	  /* unless the value is off, adds the sources in `text` */
	NSYS_TRACE,
	NSYS_CONTEXT_SWITCHES,
	NSYS_SAMPLE,
	NSYS_BACKTRACES,
	NSYS_OUTPUT,
	NSYS_OVERWRITE,
	NSYS_STATS,
	NSYS_EXPORT,
	NSYS_ENVIRONMENT,
	NSYS_KILL,
	NSYS_COMMAND_FILE,
	NSYS_DRY_RUN,
	NSYS_HELP,
};

struct nsys_option {
	const char *name;
	char letter;
	enum nsys_action action;
	const char *choices; /* joined by '|'; NULL for any value */
	const char *caveat;  /* what will be missing, unless the value is off or `quiet` */
	const char *text;
	const char *quiet;   /* the value that asks for what Sidelight does anyway */
	const char *implied; /* if the value may be left out, what it is then */
};

extern const struct nsys_option nsys_options[];
extern const size_t nsys_option_count;

/* A value of --trace. */
struct nsys_api {
	const char *name;
	const char *sources; /* for record's -t, or NULL */
	const char *missing; /* or NULL */
};

extern const struct nsys_api nsys_apis[];
extern const size_t nsys_api_count;
