/* What a monitor on this machine has kept of a job's last minutes, for the agent to send along. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "remote/uplink.h"
#include "trace/event.h"

/* A capture's description on the coordinator's clock. It borrows the texts of the original. */
struct aligned_info {
	struct capture_info info;
	struct attribute *attributes; /* the holder frees these */
	char offset[24];
};

void align_info(struct aligned_info *aligned, const struct capture_info *info,
		const struct uplink *uplink);

/* These processes and their descendants; else those of this Slurm job; else all. */
struct history_scope {
	const pid_t *roots;
	size_t root_count;
	const char *slurm_job;
};

/* Writes it to the uplink's trace as a finished capture. Returns false if there is none. */
bool history_send(const struct history_scope *scope, struct uplink *uplink);
