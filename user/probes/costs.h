/* What a trap costs on this machine, measured on functions of the tracer's own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kernel;

/* In ns, without the work that the programs do for a traced thread. */
struct probe_costs {
	int64_t entry; /* a call that is seen on entry only */
	int64_t pair;  /* a call that is seen at both ends */
	int64_t step;  /* what is added where the displaced instruction is single-stepped */
	int64_t cold;  /* what is added where the trap and the job take the CPU's caches from each
			  other */
};

/* Takes some milliseconds. Returns a negative errno if no probe can be attached. */
int probe_costs_measure(struct kernel *kernel, struct probe_costs *costs);

/* What one traced call takes in all, where `links` links share its address. */
double probe_call_cost(const struct probe_costs *costs, bool paired, bool stepped, uint32_t links);

/* Where a function of the tracer's lies in its file. */
uint64_t own_code_offset(void (*function)(uint64_t));

/* It begins as most library functions do. Its result is whatever the register held. */
void sidelight_probe_me(uint64_t number);
