/*
 * Launches at one trap each. Every launch passes the driver, so a brief capture keeps that one. But
 * a handle that the driver made before the capture began has a name only through the runtime's
 * launch around it. So the runtime is probed as well, for as long as that teaches new names. All
 * zeros is the start of both structures.
 */
#pragma once

#include "sources/cuda/kernels.h"

struct brief {
	bool runtime_is_off, wants_runtime;
	int64_t needed_at; /* when the runtime's probes last were, or were asked for */
	uint64_t needless; /* launches since then */
};

struct brief_process {
	bool passes_on; /* its runtime has been seen to call its driver */
	bool has_runtime;
	struct probe_change runtime;
	struct map pending;  /* by tid: the runtime's call that the driver is about to get */
	struct map nameless; /* the handles that no call of the runtime stands for */
};

/* Takes a launch or a copy, before it is named. Returns false if it is not to be stored. */
bool brief_take_call(struct brief *brief, struct brief_process *process, struct kernels *kernels,
		     struct call *call);
void brief_take_change(struct brief_process *process, const struct probe_change *runtime);
void brief_steer(struct brief *brief, struct capture *capture, int64_t now);
void brief_process_clear(struct brief_process *process);
