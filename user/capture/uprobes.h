/* Turns sites into live uprobes: a few multi-uprobe links, or else a perf event for each. */
#pragma once

#include <stdatomic.h>

#include "capture/sites.h"

struct uprobe_target {
	int fd;
	uint64_t image; /* the one process to probe, or 0 for every user of the file */
	bool entry_only;
	const atomic_bool *give_up; /* looked at between probes */
};

/* Adds the links to `links`, also those made before a failure. */
int uprobes_attach(const struct kernel *kernel, const struct uprobe_target *target,
		   const struct site *sites, size_t count, struct links *links);
