/* Which of a reader's captures came from `sidelight import`. */
#pragma once

#include "trace/join.h"

static inline size_t count_imports(const struct trace_reader *reader)
{
	size_t count = 0;

	for (size_t i = 0; i < trace_reader_capture_count(reader); i++)
		count += capture_is_imported(trace_reader_capture(reader, i)->info);
	return count;
}

static inline bool has_only_imports(const struct trace_reader *reader)
{
	size_t count = count_imports(reader);

	return count && count == trace_reader_capture_count(reader);
}
