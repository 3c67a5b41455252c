/* `sidelight diff`, for people and as JSON. Both append to the sink, and borrow all else. */
#pragma once

#include "analysis/diff/diff.h"
#include "export/sink.h"

struct diff_view {
	const struct diff *diff;
	const struct run_summary *runs[2];
	const char *paths[2];
	const char *filters[2]; /* as on a command line, or NULL */
	bool everything;	/* also what stayed within the noise */
};

void diff_print_text(const struct diff_view *view, struct sink *sink);
void diff_print_json(const struct diff_view *view, struct sink *sink);
