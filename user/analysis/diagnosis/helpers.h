/* A rank that waits for its workers or its other threads is slow because they are. */
#pragma once

#include "analysis/diagnosis/delays.h"

/* Adds what they were doing to the finding, and returns the end of its summary, or "". */
const char *follow_into_helpers(const struct diagnosis_context *context, struct finding *finding,
				const struct delay *delay);

/* How long the workers of its process run the user's own code, in one step of the delay. */
int64_t cpu_of_workers(const struct diagnosis_context *context, const struct delay *delay);

/* The threads of OpenMP and BLAS that work and often wait for a CPU, with their caller. */
int64_t pool_size(const struct model *model, const struct job_process *process);

/* How many CPUs a process may run on, or 0 if that is unknown. */
int64_t cpus_of(const struct job_process *process);
