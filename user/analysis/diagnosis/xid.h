/* What the numbers of NVIDIA's Xid errors mean, and whose fault each is. */
#pragma once

#include "analysis/diagnosis/report.h"

/* The causes of their findings. */
#define XID_HARDWARE_CAUSE "xid"
#define XID_APPLICATION_CAUSE "application_xid"

#define HOST_ADVICE "Take this host out of service and run NVIDIA's diagnostics (dcgmi diag) on it."

enum xid_origin {
	XID_HARDWARE, /* or the driver: nothing that a job can mend */
	XID_APPLICATION,
};

struct xid {
	int64_t number;
	enum xid_origin origin;
	enum severity severity;
	const char *meaning, *advice;
};

/* For an event named xid. An unknown number gives a general entry, of the hardware's. */
const struct xid *xid_of(const struct event *event);
