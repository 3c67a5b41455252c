/* Asks Slurm where a job runs. */
#pragma once

#include "remote/host_list.h"

struct slurm_id {
	char text[24];
};

/*
 * Adds the nodes of a running job, given as squeue shows it, and finds the id that its tasks know.
 * It also takes out of the environment what would make srun shape a step like the caller's own.
 */
int slurm_find_job(const char *job, struct slurm_id *id, struct host_list *hosts,
		   struct error *err);
