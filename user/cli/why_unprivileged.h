/* What `sidelight why` answers where it may not trace: what /proc shows of the caller's own jobs.
 */
#pragma once

#include "base/buffer.h"
#include "target/job_finder.h"

/*
 * Watches the jobs for a second, and appends the answer to `out`, as text or as one line of JSON.
 * `found` may hold no job. `refusal` is one line that says why tracing is refused, or NULL.
 */
void why_unprivileged(const struct found_jobs *found, const char *refusal, bool json,
		      struct buffer *out);
