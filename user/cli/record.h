/* `sidelight record`, and what its parts share. */
#pragma once

#include "base/memory.h"
#include "capture/options.h"
#include "cli/command.h"
#include "cli/nodes_options.h"
#include "target/account.h"

/* Names the output, once the command's pid (or 0) is known. The namer owns the string. */
typedef const char *(*output_namer)(void *context, pid_t command_pid, struct error *err);

/* record_command.run() with a namer in place of -o. It is asked again while its name is taken. */
int record_run_named(int argc, char **argv, output_namer namer, void *context, struct error *err);

/* The command line, parsed. It points into argv. */
struct record_request {
	struct capture_options options;
	VEC(pid_t) pids;
	struct nodes_options nodes;
	const char *output, *run_as;
	bool force;
	int64_t duration; /* 0 for no limit */
};

/* Returns an exit status: STATUS_DONE to go on. */
int record_parse(struct record_request *request, int argc, char **argv, struct error *err);

/* The same for an agent, which launches nothing. With no scope given, it is to find the pids. */
int record_parse_order(struct record_request *request, int argc, char **argv, struct error *err);

/* Records on the nodes that the request names, each of which gets `argv`. */
int record_nodes(const struct record_request *request, char **argv, struct error *err);

/* If stderr is closed, the trace must not get its number, and with it our messages. */
void occupy_standard_descriptors(void);

/* The argument_test of the commands that launch one. */
bool is_program(const char *word);

/* These take the value of the option that next_option() has just returned. */
int take_pids(struct record_request *request, struct error *err);
int take_sources(struct capture_options *capture, argument_test is_argument, struct error *err);
int take_detail(struct capture_options *capture, enum detail detail, struct error *err);
int take_budget(struct capture_options *capture, struct error *err);
void take_stacks(struct capture_options *capture, argument_test is_argument);

/* A value of --stacks as the capture reads it: in lower case, with only commas between items. */
const char *spell_stacks(const char *typed);

/* Fails unless each is a running process. */
int check_pids(const pid_t *pids, size_t count, struct error *err);

/* Fails as output_create() would, but changes nothing. */
int output_check(const char *path, bool force, struct error *err);
/* Returns the descriptor of a new file of mode 0600, which belongs to `owner` if that is known. */
int output_create(const char *path, bool force, const struct account *owner, struct error *err);
