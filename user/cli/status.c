/* `sidelight status`: check, spelled as an nsys command line. */
#include <getopt.h>
#include <stddef.h>

#include "cli/command.h"

static int run_status(int argc, char **argv, struct error *err)
{
	static const struct option options[] = {
		{ "environment", no_argument, NULL, 'e' },   { "network", no_argument, NULL, 'n' },
		{ "all", no_argument, NULL, 'a' },	     { "json", no_argument, NULL, 'j' },
		{ "session", required_argument, NULL, 's' }, { 0 },
	};
	char *check[] = { "check", NULL, NULL };
	int option;

	while ((option = next_option(argc, argv, "en", options, err)) != -1) {
		if (option == '?')
			return STATUS_USAGE;
		if (option == 's')
			return usage_error(
				err, "there are no sessions.\n"
				     "`sidelight info FILE` shows a capture, even a running one.");
		if (option == 'j')
			check[1] = "--json";
	}
	if (optind < argc)
		return usage_error(err, "status takes no argument, but was given '%s'.",
				   argv[optind]);
	optind = 0;
	return check_command.run(check[1] ? 2 : 1, check, err);
}

const struct command status_command = {
	.name = "status",
	.summary = "check, with an nsys command line",
	.help = "usage: sidelight status [-e | --environment] [-n | --network] [--all] [--json]\n"
		"\n"
		"Each of these runs all of `sidelight check`: can this machine trace, and if not, why?\n",
	.run = run_status,
};
