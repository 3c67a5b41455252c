/*
 * An output format: an incremental consumer of the event stream, in bounded memory. Formats are
 * driven by the schema that comes with each event, so a new traced function touches none of them.
 *
 * A format writes to the sink that it was created with, which its caller drains, commits and
 * closes. It reports a failure of its own by setting sink->failure.
 */
#pragma once

#include "export/sink.h"
#include "trace/event.h"
#include "trace/reader.h"

enum survey {
	SURVEY_NEVER,
	SURVEY_FOR_FILES, /* a reader at the end of a pipe should not wait for it */
	SURVEY_ALWAYS,
};

struct exporter {
	const char *name;
	const char *extension; /* of the default output; NULL if that is stdout */
	bool needs_file;       /* opens sink->temporary itself */
	enum survey when_to_survey;

	void *(*create)(struct sink *sink);
	/*
	 * A first pass over the events, with a reader of its own. If a file grows, the second pass
	 * has more of them.
	 */
	void (*survey)(void *state, const struct event *event);
	void (*begin)(void *state); /* optional, like finish */
	void (*add)(void *state, const struct event *event);
	void (*finish)(void *state, const struct trace_reader *reader);
	void (*destroy)(void *state);
};

extern const struct exporter jsonl_exporter, csv_exporter, folded_exporter;
extern const struct exporter perfetto_exporter, sqlite_exporter;
