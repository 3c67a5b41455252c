/* The CPU quotas of cgroups, version 1 or 2, as the tracer's own mounts show them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Where the cpu controller is. It owns its strings. */
struct cpu_controller {
	int version; /* 0 if it is not mounted */
	char *mount;
	char *root; /* the cgroup that is at the mount point */
};

struct cpu_quota {
	int64_t quota, period;
	int64_t throttled, throttled_periods; /* since the cgroup was made */
};

void cpu_controller_find(struct cpu_controller *controller);
void cpu_controller_free(struct cpu_controller *controller);

/* A process's cgroup under that controller, for free(); NULL if it cannot be told. */
char *cpu_cgroup_of(const struct cpu_controller *controller, pid_t pid);

/* False if the cgroup has no quota, or is gone or out of sight. */
bool cpu_quota_read(const struct cpu_controller *controller, const char *cgroup,
		    struct cpu_quota *quota);
