/*
 * When a file system or a limit fails a process, says which one and how full it is, while that can
 * still be asked. For the event thread. All zeros is ready, and the holder clears `seen`.
 */
#pragma once

#include "capture/module.h"

struct resource_errors {
	struct map seen; /* by process and error -> int64_t, when it was last told */
};

/* Takes any failed system call. */
void resource_errors_take_call(struct resource_errors *errors, struct capture *capture,
			       struct traced_thread *thread, const struct event *call);

/* Takes the fault of a SIGBUS, with the path of its mapped file. */
void resource_errors_take_fault(struct resource_errors *errors, struct capture *capture,
				struct traced_thread *thread, const struct event *fault);
