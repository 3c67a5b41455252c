/*
 * A light capture sees no system call fail. But Python raises an OSError for one, and a process
 * that fails still holds the file that it could not write. For the event thread. All zeros is
 * ready.
 */
#pragma once

#include "python/exception_records.h"
#include "sources/system/resource_errors.h"

struct os_errors {
	struct event_type type;
	struct resource_errors resources;
};

/* Takes any exception. `told_at` is the caller's memory for this process, and starts as 0. */
void os_errors_take(struct os_errors *errors, struct capture *capture, struct traced_thread *thread,
		    const struct exception_record *record, int64_t *told_at);
void os_errors_free(struct os_errors *errors);
