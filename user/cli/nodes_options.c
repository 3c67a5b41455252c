#include "cli/nodes_options.h"

#include <ctype.h>
#include <getopt.h>
#include <string.h>

#include "cli/command.h"

bool take_nodes_option(struct nodes_options *options, int option)
{
	switch (option) {
	case OPTION_SLURM:
		options->slurm = optarg;
		return true;
	case OPTION_HOSTS:
		join_names(NULL);
		options->hosts =
			options->hosts ? keep_value("%s,%s", options->hosts, optarg) : optarg;
		return true;
	case OPTION_HOSTFILE:
		options->hostfile = optarg;
		return true;
	case OPTION_VIA:
		options->via = optarg;
		return true;
	default:
		return false;
	}
}

int check_nodes_options(const struct nodes_options *options, bool has_pids, struct error *err)
{
	const char *job = options->slurm;

	if (has_pids + !!job + !!options->hosts + !!options->hostfile > 1)
		return usage_error(err, "give only one of --pid, --slurm, --hosts and --hostfile.");
	if (options->via && !names_nodes(options))
		return usage_error(err,
				   "--via needs the nodes: give --hosts, --hostfile or --slurm.");
	if (job && (!isdigit((unsigned char)*job) || job[strspn(job, "0123456789_+")]))
		return usage_error(
			err,
			"--slurm takes a job's id as squeue shows it, such as 4242 or 4242_7, not '%s'.",
			job);
	return STATUS_DONE;
}
