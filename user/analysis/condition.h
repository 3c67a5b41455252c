/* The state of a reader's files and clocks, in words. Final once the stream has ended. */
#pragma once

#include "base/buffer.h"
#include "job/model.h"

/* Whether every capture was finished, and no file is cut or damaged. */
bool trace_is_complete(const struct trace_reader *reader);

/* Appends a line for each reason why it is not. */
void describe_condition(const struct trace_reader *reader, struct buffer *out);

/* Appends a line on how far the hosts' clocks may differ, if there are several hosts. */
void describe_clocks(const struct model *model, struct buffer *out);
