/* `sidelight info`, for people and as JSON. Both append to the sink, and borrow all else. */
#pragma once

#include "analysis/info/overview.h"
#include "analysis/omissions.h"
#include "export/sink.h"
#include "trace/reader.h"

struct info {
	const struct trace_reader *reader;
	const struct model *model;
	const struct overview *overview;
	struct omissions *omissions;
	uint64_t events;
	int64_t start, end;
	uint64_t bytes;
	bool everything; /* do not shorten the lists for people */
};

void info_print_text(const struct info *info, struct sink *sink);
void info_print_json(const struct info *info, struct sink *sink);
