/* A timer that runs a BPF program in the code that it interrupts. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * Counts the CPU time of one thread (`cpu` is -1) or of one CPU (`tid` is -1). Returns a perf event
 * that is not enabled yet, or a negative errno.
 */
int cpu_timer_open(pid_t tid, int cpu, int64_t period, int program);
