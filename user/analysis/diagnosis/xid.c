#include "analysis/diagnosis/xid.h"

#define JOB_ADVICE "This is usually a bug in a kernel of the job. Run it under compute-sanitizer."

/* The application's are those after which NVIDIA's device plugin still counts a GPU as healthy. */
/* clang-format off */
static const struct xid xids[] = {
	{ 13,  XID_APPLICATION, SEVERITY_ERROR,   "graphics engine exception", JOB_ADVICE },
	{ 31,  XID_APPLICATION, SEVERITY_ERROR,   "GPU memory page fault", JOB_ADVICE },
	{ 43,  XID_APPLICATION, SEVERITY_ERROR,   "GPU stopped processing", JOB_ADVICE },
	{ 45,  XID_APPLICATION, SEVERITY_INFO,    "clean-up after an earlier error or a kill", "" },
	{ 48,  XID_HARDWARE,    SEVERITY_ERROR,   "double-bit ECC error", HOST_ADVICE },
	{ 63,  XID_HARDWARE,    SEVERITY_WARNING, "memory row remapped", "Reset this GPU when it is next idle." },
	{ 64,  XID_HARDWARE,    SEVERITY_ERROR,   "memory row remapping failed", HOST_ADVICE },
	{ 68,  XID_APPLICATION, SEVERITY_ERROR,   "video decoder exception",
	  "Restart the job, and check the videos that it was decoding." },
	{ 74,  XID_HARDWARE,    SEVERITY_ERROR,   "NVLink error", HOST_ADVICE },
	{ 79,  XID_HARDWARE,    SEVERITY_ERROR,   "GPU has fallen off the bus", HOST_ADVICE },
	{ 92,  XID_HARDWARE,    SEVERITY_WARNING, "high single-bit ECC error rate", HOST_ADVICE },
	{ 94,  XID_HARDWARE,    SEVERITY_ERROR,   "contained memory error",
	  "Restart the job; reset this GPU when it is idle." },
	{ 95,  XID_HARDWARE,    SEVERITY_ERROR,   "uncontained memory error", HOST_ADVICE },
	{ 109, XID_APPLICATION, SEVERITY_ERROR,   "context switch time-out",
	  "Restart the job, and look for a kernel of it that faults or never ends." },
	{ 119, XID_HARDWARE,    SEVERITY_ERROR,   "GSP time-out", HOST_ADVICE },
	{ 120, XID_HARDWARE,    SEVERITY_ERROR,   "GSP error", HOST_ADVICE },
	{ -1,  XID_HARDWARE,    SEVERITY_ERROR,   "a driver error", "Look this number up in NVIDIA's Xid catalogue." },
};
/* clang-format on */

const struct xid *xid_of(const struct event *event)
{
	int64_t number = event_int(event, FIELD_XID, -1);
	const struct xid *xid = xids;

	while (xid->number >= 0 && xid->number != number)
		xid++;
	return xid;
}
