/* The names of one process's kernels, by the handles that it launches them with. All zeros is none.
 */
#pragma once

#include "capture/module.h"

struct kernels {
	struct map handles;
	struct map
		unnamed; /* by tid: the handle of a nested launch, which the outer one will name */
};

/* Learns from a call that makes a handle, or names the kernel of a launch. */
void kernels_take_call(struct kernels *kernels, struct call *call);

/* NULL if the handle has no name. */
const char *kernel_name(struct kernels *kernels, const struct traced_process *process,
			uint64_t address);
void kernels_alias(struct kernels *kernels, uint64_t address, uint64_t same);

void kernels_clear(struct kernels *kernels);
