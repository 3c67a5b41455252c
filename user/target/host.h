/* What a trace records of the machine. */
#pragma once

#include <stdint.h>
#include <sys/utsname.h>

struct host {
	struct utsname names;
	char boot_id[40];
	char nvidia_driver[32];	   /* "" if none is loaded */
	int64_t clock_uncertainty; /* ns, or -1 if the clock is not synchronised */
	int64_t monotonic_offset;  /* of the caller's time namespace, from the kernel's clock */
};

void host_describe(struct host *host);
