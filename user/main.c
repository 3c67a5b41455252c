/* Finds the subcommand, runs it, and turns its outcome into the exit status. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"

static const struct command *const commands[] = {
#if SIDELIGHT_CAPTURE
	&why_command,	 &record_command,  &profile_command,  &stacks_command, &check_command,
	&status_command, &monitor_command, &snapshot_command, &top_command,    &agent_command,
#endif
	&info_command,	 &stats_command,   &report_command,   &export_command, &diff_command,
	&import_command,
};

static void print_help(FILE *out)
{
	fputs("Sidelight shows why a GPU job is slow, hung or dead, from outside the job.\n\n"
	      "usage: sidelight COMMAND [OPTIONS]\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (commands[i]->summary)
			fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
	}
	if (!SIDELIGHT_CAPTURE)
		fputs("\nThis build only reads traces.\n", out);
	fputs("\n'sidelight COMMAND --help' lists a command's options.\n", out);
}

static bool asks_for_help(const char *word)
{
	return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static const struct command *find_command(const char *name, struct error *err)
{
	const char *similar = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcmp(commands[i]->name, name) == 0)
			return commands[i];
		if (commands[i]->summary && text_distance(commands[i]->name, name) <= 2)
			similar = commands[i]->name;
	}
	usage_error(err, "unknown command '%s'.%s", name,
		    SIDELIGHT_CAPTURE ? "" : " This build only reads traces.");
	if (similar)
		error_advise(err, "Did you mean '%s'?", similar);
	error_advise(err, "'sidelight --help' lists the commands.");
	return NULL;
}

static int run(int argc, char **argv, struct error *err)
{
	bool help = argc > 1 && (asks_for_help(argv[1]) || strcmp(argv[1], "help") == 0);
	const struct command *command;
	int status;

	if (argc < 2 || (help && argc == 2)) {
		print_help(help ? stdout : stderr);
		return help ? STATUS_DONE : STATUS_USAGE;
	}
	if (strcmp(argv[1], "--version") == 0) {
		puts("sidelight " SIDELIGHT_VERSION);
		return STATUS_DONE;
	}
	command = find_command(argv[help ? 2 : 1], err);
	if (!command)
		return STATUS_USAGE;
	if (help || (argc > 2 && asks_for_help(argv[2]))) {
		fputs(command->help, stdout);
		return STATUS_DONE;
	}
	status = command->run(argc - 1, argv + 1, err);
	if (status == STATUS_USAGE && *err->text)
		error_advise(err, "See 'sidelight %s --help'.", command->name);
	return status;
}

int main(int argc, char **argv)
{
	struct error err = { "" };
	int status = run(argc, argv, &err);

	if ((fflush(stdout) != 0 || ferror(stdout)) && status == STATUS_DONE) {
		error_set_errno(&err, errno, "cannot write to standard output");
		status = STATUS_FAILED;
	}
	if (status != STATUS_DONE && *err.text)
		log_note("%s", err.text);
	return status;
}
