/*
 * A thread that watches what the kernel does not announce of a process: the CPU quotas of its
 * cgroup and of those above it, the affinity of its main thread, and its footprint.
 */
#pragma once

#include "capture/module.h"

struct cpu_watch;

int cpu_watch_start(struct cpu_watch **made, struct capture *capture, struct error *err);

/* These three are for the event thread. */
void cpu_watch_add(struct cpu_watch *watch, const struct traced_process *process);
void cpu_watch_remove(struct cpu_watch *watch, const struct traced_process *process);
/* Emits the events that the thread has made since the last call. */
void cpu_watch_emit(struct cpu_watch *watch);

/* Takes a last reading and ends the thread. */
void cpu_watch_stop(struct cpu_watch *watch);
void cpu_watch_free(struct cpu_watch *watch);
