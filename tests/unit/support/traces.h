/* Traces with known contents, for tests of the file and of what reads it. */
#pragma once

#include "base/buffer.h"
#include "base/memory.h"
#include "trace/reader.h"
#include "trace/writer.h"

/* A temporary file, removed by scratch_close(). */
struct scratch {
	char path[64];
	int fd;
};

struct scratch scratch_open(void);
struct scratch scratch_holding(const void *data, size_t size);
void scratch_load(const struct scratch *scratch, struct buffer *out);
void scratch_close(struct scratch *scratch);

struct trace_reader *open_trace(const struct scratch *scratch);

/* Appends one line that holds everything about the event but what may be revised later. */
void describe_event(struct buffer *out, const struct event *event);

/* Describes all that is left in the reader. Returns the number of events. */
size_t describe_trace(struct buffer *out, struct trace_reader *reader);

extern const struct capture_info test_capture;

/* A repeatable stream of events of every shape. Set `seed`; zero the rest. */
struct random_stream {
	uint64_t seed;
	int64_t now;
	struct process processes[3];
	struct thread threads[7];
	struct frame frames[6];
	struct stack stack;
	char texts[EVENT_MAX_FIELDS][40];
	struct event event;
};

const struct event *random_event(struct random_stream *stream);
