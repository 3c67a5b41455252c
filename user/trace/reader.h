/*
 * Reads one or many trace files as one stream, in bounded memory and trusting nothing in them.
 *
 * Events come in order of end time, or nearly, with ts counted from the start of the earliest
 * capture. What was still open when a capture stopped comes once, at that capture's end. Types,
 * captures, processes and threads belong to the reader and stay put until it is closed, though a
 * later event may update a process or thread in place. An imported process that was recorded too is
 * read as that recorded one (join.h).
 */
#pragma once

#include "base/error.h"
#include "trace/event.h"
#include "trace/spans.h"

struct trace_reader;
struct trace_stream;

/* What is known of one capture; final once the stream has ended. */
struct capture_status {
	const struct capture_info *info;
	const struct capture_info
		*joined; /* of an imported one: a recording that has its process */
	const char *path;
	int64_t start, end; /* on the merged time line */
	span_set holes;	    /* events that ended in these times may be missing from the files */
	uint64_t file_bytes;
	uint32_t format_version;
	uint32_t damaged_chunks;
	uint32_t missing_chunks; /* before or between those that are there */
	uint64_t omitted_open;	 /* open events that were too many for the last checkpoint */
	bool finished;		 /* the tracer ended it, and that end is here */
	bool complete;		 /* the tracer finished it, and nothing is damaged or cut off */
};

struct file_status {
	const char *path;
	uint64_t bytes;
	bool cut;	   /* it ends within a block, or has none */
	bool lost_capture; /* it holds blocks of a capture too damaged to be read at all */
};

/* A path is a trace, or a directory of *.sltrace files. */
int trace_reader_open(struct trace_reader **reader, const char *const *paths, size_t count,
		      struct error *err);
void trace_reader_close(struct trace_reader *reader);

/* Before the first event: skip, without decoding, chunks that have no event within [from, to]. */
void trace_reader_seek(struct trace_reader *reader, int64_t from, int64_t to);

/*
 * Lets a capture's events come in runs of up to `length`, ahead of those of the others. Changing
 * among many captures at every event is slow, because nothing stays in the CPU's cache.
 */
void trace_reader_allow_runs(struct trace_reader *reader, int64_t length);

/*
 * Before the first event: learns the processes and threads in their final form, which is otherwise
 * so only at the end. It decodes no events, and keeps to the seek.
 */
void trace_reader_preload(struct trace_reader *reader);

/* Starts again, with no seek in force. Processes and threads keep what was learned of them. */
void trace_reader_rewind(struct trace_reader *reader);

/* The next event, valid until the next call, or NULL at the end. Damage is skipped, not fatal. */
const struct event *trace_reader_next(struct trace_reader *reader);

/*
 * In place of trace_reader_next(), several threads may each read captures of their own choice
 * through a stream of their own. Meanwhile the reader's lists of processes and threads are theirs.
 */
struct trace_stream *trace_stream_open(struct trace_reader *reader);
/* Starts on the captures with these indexes, whose processes and threads it preloads. */
void trace_stream_choose(struct trace_stream *stream, const uint32_t *captures, size_t count);
const struct event *trace_stream_next(struct trace_stream *stream);
void trace_stream_close(struct trace_stream *stream);

/* From 0 to 1, by bytes. */
double trace_reader_progress(const struct trace_reader *reader);

/* Whether something was skipped because it would take more memory than a reader allows itself. */
bool trace_reader_exhausted(const struct trace_reader *reader);

size_t trace_reader_file_count(const struct trace_reader *reader);
const struct file_status *trace_reader_file(const struct trace_reader *reader, size_t index);

/* Captures are known from the start, in order of their wall_start. There may be none. */
size_t trace_reader_capture_count(const struct trace_reader *reader);
const struct capture_status *trace_reader_capture(const struct trace_reader *reader, size_t index);

/* Those met so far, by index. */
size_t trace_reader_process_count(const struct trace_reader *reader);
const struct process *trace_reader_process(const struct trace_reader *reader, size_t index);
size_t trace_reader_thread_count(const struct trace_reader *reader);
const struct thread *trace_reader_thread(const struct trace_reader *reader, size_t index);
