/* The CPU quotas and memory limits of cgroups, version 1 or 2, as the tracer's own mounts show
 * them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Where a controller is. It owns its strings, but for the first. */
struct cgroup_controller {
	const char *name;
	int version; /* 0 if it is not mounted */
	char *mount;
	char *root; /* the cgroup that is at the mount point */
};

struct cpu_quota {
	int64_t quota, period;
	int64_t throttled, throttled_periods; /* since the cgroup was made */
};

struct memory_limit {
	int64_t limit, available; /* the page cache can be given up, and so is available */
};

void cgroup_controller_find(struct cgroup_controller *controller, const char *name);
void cgroup_controller_free(struct cgroup_controller *controller);

/* A process's cgroup under that controller, for free(); NULL if it cannot be told. */
char *cgroup_of(const struct cgroup_controller *controller, pid_t pid);

/* False if the cgroup has no quota, or is gone or out of sight. */
bool cpu_quota_read(const struct cgroup_controller *controller, const char *cgroup,
		    struct cpu_quota *quota);

/* The same for a limit on memory. */
bool memory_limit_read(const struct cgroup_controller *controller, const char *cgroup,
		       struct memory_limit *limit);
