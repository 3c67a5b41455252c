/* Turns sites into live uprobes: a few multi-uprobe links, or else a perf event for each. */
#pragma once

#include "probes/sites.h"

struct uprobe_target {
	int fd;
	uint64_t image;	 /* the one process to probe, or 0 for every user of the file */
	uint32_t serial; /* above that of every earlier attachment to the file */
	bool entry_only;
	bool (*give_up)(void *context); /* asked between probes; may be NULL */
	void *context;
};

/* Adds the links to `links`, also those made before a failure. */
int uprobes_attach(const struct kernel *kernel, const struct uprobe_target *target,
		   const struct site *sites, size_t count, struct links *links);
