/* A timer that runs a BPF program in the code that it interrupts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/memory.h"

/*
 * Counts the CPU time of one thread (`cpu` is -1) or of one CPU (`tid` is -1). Returns a perf event
 * that is not enabled yet, or a negative errno.
 */
int cpu_timer_open(pid_t tid, int cpu, int64_t period, int program);

/* One on each CPU that is online. All zeros is none. */
struct cpu_timers {
	VEC(int) fds;
};

/* They begin disabled. Close them after a failure too. */
int cpu_timers_open(struct cpu_timers *timers, int64_t period, int program, struct error *err);
void cpu_timers_run(const struct cpu_timers *timers, bool run);
void cpu_timers_close(struct cpu_timers *timers);
