/* The state of a reader's files and clocks, in words. Final once the stream has ended. */
#pragma once

#include "base/buffer.h"
#include "trace/reader.h"

/* Whether every capture was finished, and no file is cut or damaged. */
bool trace_is_complete(const struct trace_reader *reader);

/* Appends a line for each reason why it is not. */
void describe_condition(const struct trace_reader *reader, struct buffer *out);

/* How many machines the captures come from. */
size_t trace_host_count(const struct trace_reader *reader);

/* The most that times from two hosts may be off against each other; -1 if that is unknown. */
int64_t trace_clock_uncertainty(const struct trace_reader *reader);

/* Appends a line on that, if there are several hosts. */
void describe_clocks(const struct trace_reader *reader, struct buffer *out);
