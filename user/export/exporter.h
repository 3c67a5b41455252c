/*
 * An output format: an incremental consumer of the event stream, in bounded memory. Formats are
 * driven by the schema that comes with each event, so a new traced function touches none of them.
 *
 * A format writes to the sink that it was created with, which its caller drains, commits and
 * closes. It reports a failure of its own by setting sink->failure.
 */
#pragma once

#include "export/sink.h"
#include "job/filter.h"
#include "trace/event.h"
#include "trace/reader.h"

struct exporter {
	const char *name;
	const char *extension; /* of the default output; NULL if that is stdout */
	bool needs_file;       /* opens sink->temporary itself */

	void *(*create)(struct sink *sink);
	/* Optional: a first pass over the same events. It is left out when writing to a pipe. */
	void (*survey)(void *state, const struct event *event);
	/* Optional, like finish. The reader's processes and threads are in their final form. */
	void (*begin)(void *state, const struct trace_reader *reader, const struct filter *filter);
	void (*add)(void *state, const struct event *event);
	void (*finish)(void *state, const struct trace_reader *reader);
	void (*destroy)(void *state);
};

extern const struct exporter jsonl_exporter, csv_exporter, folded_exporter;
extern const struct exporter perfetto_exporter, sqlite_exporter;
