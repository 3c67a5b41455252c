/*
 * Writes the trace that support/dictation.py describes on stdin, as NUL-terminated words, to
 * stdout. It lets tests state events that no program here could cause.
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "trace/writer.h"

#define MOST 4096

struct dictation {
	char *at;
	struct capture_info capture;
	struct trace_writer *writer;
	struct event_type types[MOST];
	struct process processes[MOST];
	struct thread threads[MOST];
	uint32_t type_count, process_count, thread_count;
	int64_t now;
};

static const char *word(struct dictation *d)
{
	const char *next = d->at;

	d->at += strlen(next) + 1;
	return next;
}

static int64_t number(struct dictation *d)
{
	return (int64_t)strtoull(word(d), NULL, 10);
}

static void read_type(struct dictation *d, struct event_type *type)
{
	struct field *fields = xcalloc(EVENT_MAX_FIELDS, sizeof(*fields));

	type->kind = (enum event_kind)number(d);
	type->name = word(d);
	type->source = word(d);
	type->category = word(d);
	type->field_count = (uint32_t)number(d);
	type->fields = fields;
	for (uint32_t i = 0; i < type->field_count; i++) {
		struct enum_name names[2] = { 0 };

		fields[i].name = word(d);
		fields[i].type = (enum field_type)number(d);
		if (fields[i].type != FIELD_ENUM)
			continue;
		names->value = number(d);
		names->name = word(d);
		fields[i].names = xmemdup(names, sizeof(names));
	}
}

static void read_process(struct dictation *d, struct process *process)
{
	struct attribute *role = xmemdup(&(struct attribute){ "role" }, sizeof(*role));

	*process = (struct process){ d->process_count++, .capture = &d->capture, .attributes = role,
				     .attribute_count = 1, .job = "job" };
	process->pid = (int32_t)number(d);
	process->rank = (int32_t)number(d);
	process->exec_count = (uint32_t)number(d);
	process->comm = process->command = word(d);
	role->value = word(d);
}

static void read_thread(struct dictation *d, struct thread *thread)
{
	thread->index = d->thread_count++;
	thread->process = &d->processes[number(d)];
	thread->tid = (int32_t)number(d);
	thread->comm = word(d);
}

static void read_event(struct dictation *d)
{
	struct event event = { &d->types[number(d)] };
	int64_t thread = number(d), repeats = number(d), stride = number(d);
	struct frame frames[16];
	struct stack stack = { frames };

	event.thread = thread < 0 ? NULL : &d->threads[thread];
	event.ts = number(d);
	event.dur = number(d);
	event.flags = (uint32_t)number(d);
	event.absent = (uint32_t)number(d);
	for (uint32_t i = 0; i < event.type->field_count; i++) {
		if (event.type->fields[i].type == FIELD_TEXT)
			event.values[i].text = word(d);
		else
			event.values[i].i = number(d);
	}
	stack.frame_count = (uint32_t)number(d);
	for (uint32_t i = 0; i < stack.frame_count; i++) {
		frames[i].function = word(d);
		frames[i].file = word(d);
		frames[i].line = (uint32_t)number(d);
		frames[i].python = frames[i].line;
		frames[i].offset = frames[i].python ? 0 : 0x1f00;
	}
	event.stack = stack.frame_count ? &stack : NULL;
	for (; repeats > 0; repeats--, event.ts += stride) {
		trace_writer_add(d->writer, &event);
		d->now = MAX(d->now, event_end(&event));
	}
}

int main(void)
{
	static struct dictation d;
	static char input[64 << 20];

	if (!fread(input, 1, sizeof(input) - 1, stdin) || !feof(stdin))
		return 1;
	d.at = input;
	d.capture.host = d.capture.boot_id = word(&d);
	d.capture.wall_start = number(&d);
	d.writer = trace_writer_new(STDOUT_FILENO, &d.capture);
	for (;;) {
		const char *verb = word(&d);

		if (strcmp(verb, "type") == 0)
			read_type(&d, &d.types[d.type_count++]);
		else if (strcmp(verb, "process") == 0)
			read_process(&d, &d.processes[d.process_count]);
		else if (strcmp(verb, "thread") == 0)
			read_thread(&d, &d.threads[d.thread_count]);
		else if (strcmp(verb, "event") == 0)
			read_event(&d);
		else if (strcmp(verb, "finish") == 0)
			return trace_writer_finish(d.writer, d.now, NULL) != 0;
		else
			return trace_writer_flush(d.writer, d.now, NULL) != 0;
	}
}
