/* The options by which `why`, `record` and `stacks` name the nodes of a job. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum nodes_option {
	OPTION_SLURM = 0x2000,
	OPTION_HOSTS,
	OPTION_HOSTFILE,
	OPTION_VIA,
};

/* clang-format off */
#define NODES_OPTIONS \
	{ "slurm", required_argument, NULL, OPTION_SLURM }, \
	{ "hosts", required_argument, NULL, OPTION_HOSTS }, \
	{ "hostfile", required_argument, NULL, OPTION_HOSTFILE }, \
	{ "via", required_argument, NULL, OPTION_VIA }

#define NODES_HELP \
	"On every node of a job, given root or sudo without a password there:\n" \
	"  --slurm JOB                the nodes of a running Slurm job, through srun\n" \
	"  --hosts LIST               these, through ssh, as in a,b or n[01-16]\n" \
	"  --hostfile FILE            those of an MPI or DeepSpeed hostfile, through ssh\n" \
	"  --via COMMAND              reach a node so instead, as in 'kubectl exec -i {} --'\n"
/* clang-format on */

/* As typed, or NULL. */
struct nodes_options {
	const char *slurm, *hosts, *hostfile, *via;
};

/* Takes what next_option() returned, with its optarg. Returns false if it is none of these. */
bool take_nodes_option(struct nodes_options *options, int option);

static inline bool names_nodes(const struct nodes_options *options)
{
	return options->slurm || options->hosts || options->hostfile;
}

/* Returns an exit status. `has_pids` says whether --pid was given too. */
int check_nodes_options(const struct nodes_options *options, bool has_pids, struct error *err);
