#include "traces.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "unit.h"

const struct capture_info test_capture = {
	.host = "n1",
	.boot_id = "boot",
	.wall_start = INT64_C(1700000000000000000),
	.clock_uncertainty = -1,
};

struct scratch scratch_open(void)
{
	struct scratch scratch = { "/tmp/sidelight-unit-XXXXXX" };

	scratch.fd = mkstemp(scratch.path);
	assert_true(scratch.fd >= 0);
	return scratch;
}

struct scratch scratch_holding(const void *data, size_t size)
{
	struct scratch scratch = scratch_open();

	assert_int_equal(write(scratch.fd, data, size), size);
	return scratch;
}

void scratch_load(const struct scratch *scratch, struct buffer *out)
{
	off_t size = lseek(scratch->fd, 0, SEEK_END);

	assert_int_equal(pread(scratch->fd, buffer_reserve(out, size), size, 0), size);
	out->size += size;
}

void scratch_close(struct scratch *scratch)
{
	close(scratch->fd);
	unlink(scratch->path);
}

struct trace_reader *open_trace(const struct scratch *scratch)
{
	const char *path = scratch->path;
	struct trace_reader *reader;
	struct error err;

	if (trace_reader_open(&reader, &path, 1, &err) < 0)
		fail_msg("%s", err.text);
	return reader;
}

static void describe_value(struct buffer *out, const struct field *field, union value value)
{
	const char *name = enum_name_of(field->names, value.i);

	buffer_printf(out, " %s:%d=", field->name, field->type);
	if (field->type == VALUE_TEXT)
		text_escape(out, value.text);
	else
		buffer_printf(out, "%" PRId64 "%s", value.i, name ? name : "");
}

void describe_event(struct buffer *out, const struct event *event)
{
	const struct event_type *type = event->type;

	buffer_printf(out, "%s %s/%s/%s %" PRId64 "+%" PRId64 " flags=%u",
		      event_kind_name(type->kind), type->source, type->category, type->name,
		      event->ts, event->dur, event->flags);
	if (event->thread)
		buffer_printf(out, " %d/%d", event->thread->process->pid, event->thread->tid);
	for (int i = 0; i < (int)type->field_count; i++) {
		if (event_has_at(event, i))
			describe_value(out, &type->fields[i], event->values[i]);
	}
	if (event->stack)
		buffer_add_text(out, event->stack->truncated ? " part of stack" : " stack");
	for (uint32_t i = 0; event->stack && i < event->stack->frame_count; i++) {
		const struct frame *frame = &event->stack->frames[i];

		buffer_printf(out, " [%s %s+%" PRIx64 ":%u %d]", frame->function, frame->file,
			      frame->offset, frame->line, frame->python);
	}
	buffer_add_text(out, "\n");
}

size_t describe_trace(struct buffer *out, struct trace_reader *reader)
{
	size_t count = 0;

	for (const struct event *event; (event = trace_reader_next(reader)); count++)
		describe_event(out, event);
	return count;
}

/* Not of the schema: the file must carry any type, such as one that a later version adds. */
static const struct enum_name results[] = { { 0, "ok" }, { -2, "missing" }, { 0 } };

static const struct field fields[] = {
	{ "ret", VALUE_ENUM, results }, { "name", VALUE_TEXT }, { "bytes", VALUE_UINT },
	{ "ptr", VALUE_HEX },		{ "sync", VALUE_BOOL }, { "offset", VALUE_INT },
	{ "path", VALUE_TEXT },
};

static const struct event_type types[] = {
	{ KIND_CALL, "wide", "cuda-runtime", "copy", EVENT_FIELDS(fields) },
	{ KIND_CALL, "narrow", "cuda-driver", "", fields, 1 },
	{ KIND_RANGE, "range", "nvtx", "", fields + 1, 2 },
	{ KIND_SCHED, "running", "sched", "" },
};

/* Of any magnitude, from 0 to the extremes. */
static uint64_t random_value(uint64_t *seed)
{
	uint64_t value = random_next(seed);

	value >>= random_next(seed) % 64;
	return random_next(seed) % 4 ? value : ~value;
}

static const struct thread *random_thread(struct random_stream *stream)
{
	uint32_t index = random_next(&stream->seed) % (ARRAY_SIZE(stream->threads) + 1);
	uint32_t owner = index % ARRAY_SIZE(stream->processes);

	if (index == ARRAY_SIZE(stream->threads))
		return NULL;
	stream->processes[owner] = (struct process){
		.index = owner, .pid = 100 + owner, .comm = "job", .command = "job", .job = ""
	};
	stream->threads[index] = (struct thread){
		.index = index, .process = &stream->processes[owner], .tid = index, .comm = "thread"
	};
	return &stream->threads[index];
}

static const struct stack *random_stack(struct random_stream *stream)
{
	static const char *const names[] = { "", "main", "forward", "train.py", "libc.so.6" };
	uint64_t *seed = &stream->seed;

	stream->stack.frames = stream->frames;
	stream->stack.frame_count = random_next(seed) % (ARRAY_SIZE(stream->frames) + 1);
	stream->stack.truncated = random_next(seed) % 2;
	for (uint32_t i = 0; i < stream->stack.frame_count; i++) {
		stream->frames[i].function = names[random_next(seed) % ARRAY_SIZE(names)];
		stream->frames[i].file = names[random_next(seed) % ARRAY_SIZE(names)];
		stream->frames[i].offset = random_value(seed);
		stream->frames[i].line = random_next(seed) % 3;
		stream->frames[i].python = random_next(seed) % 2;
	}
	return &stream->stack;
}

const struct event *random_event(struct random_stream *stream)
{
	struct event *event = &stream->event;
	uint64_t *seed = &stream->seed;

	stream->now += (int64_t)(random_next(seed) % 1000);
	event->type = &types[random_next(seed) % ARRAY_SIZE(types)];
	event->thread = random_thread(stream);
	event->stack = random_next(seed) % 16 ? NULL : random_stack(stream);
	event->dur = (int64_t)(random_next(seed) % (random_next(seed) % 2 ? 300 : 300000));
	event->ts = stream->now - event->dur - (int64_t)(random_next(seed) % 50);
	event->flags = random_next(seed) % 8 ? 0 : random_next(seed) % 8 * 2;
	event->absent = random_next(seed) % 8 ? 0 : (uint32_t)random_next(seed);
	for (uint32_t i = 0; i < event->type->field_count; i++) {
		event->values[i].u = random_next(seed) % 2 ? random_value(seed) : 0;
		if (event->type->fields[i].type != VALUE_TEXT)
			continue;
		/* The same address with other contents, as a producer's own buffer would be. */
		snprintf(stream->texts[i], sizeof(stream->texts[i]), "%.*" PRIx64,
			 (int)(event->values[i].u % 20), event->values[i].u >> 8);
		event->values[i].text = stream->texts[i];
	}
	return event;
}
