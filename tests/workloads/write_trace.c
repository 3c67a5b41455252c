/*
 * Writes exactly the events that a test describes, through the real writer: script on stdin, trace
 * on stdout. tests/support/synthetic.py writes the scripts. Words are percent-encoded.
 *
 *   capture HOST WALL_START UNCERTAINTY [KEY VALUE]...
 *   process PID RANK EXEC_COUNT ROLE COMM JOB LOCAL_RANK
 *   frame FUNCTION FILE LINE    of the next event's stack; native if LINE is 0
 *   repeat COUNT STRIDE         the next event
 *   event KIND SOURCE CATEGORY NAME PID TID TS DUR FLAGS [FIELD TYPE VALUE]...
 *   flush NOW | finish NOW
 *
 * A TYPE is i, t, h (hexadecimal), b (boolean), n (absent) or e, whose VALUE is followed by a name.
 */
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/map.h"
#include "base/memory.h"
#include "trace/writer.h"
#include "workload.h"

struct script {
	char *rest; /* of the line */
	struct map texts, types, processes, latest, threads;
	struct attribute attributes[16];
	struct capture_info info;
	struct trace_writer *writer;
	VEC(struct frame) frames;
	int64_t repeats, stride;
};

struct described_type {
	struct event_type type;
	struct field fields[EVENT_MAX_FIELDS];
};

static const char *take_word(struct script *script)
{
	char *word = strsep(&script->rest, " "), *to = word;

	REQUIRE(word);
	for (const char *from = word; *from; from++) {
		if (*from == '%') {
			*to++ = (char)strtol((char[]){ from[1], from[2], 0 }, NULL, 16);
			from += 2;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return map_intern(&script->texts, word);
}

static int64_t take_number(struct script *script)
{
	return (int64_t)strtoull(take_word(script), NULL, 10);
}

static void take_capture(struct script *script)
{
	struct capture_info *info = &script->info;

	info->host = info->boot_id = take_word(script);
	info->wall_start = take_number(script);
	info->clock_uncertainty = take_number(script);
	info->attributes = script->attributes;
	for (; script->rest; info->attribute_count++) {
		REQUIRE(info->attribute_count < ARRAY_SIZE(script->attributes));
		script->attributes[info->attribute_count].key = take_word(script);
		script->attributes[info->attribute_count].value = take_word(script);
	}
	script->writer = trace_writer_new(STDOUT_FILENO, info);
}

static void take_process(struct script *script)
{
	struct described_process {
		struct process process;
		struct attribute role;
	} * described;
	uint32_t index = (uint32_t)map_count(&script->processes);
	struct process *process;

	described = map_obtain_id(&script->processes, index, sizeof(*described), NULL);
	process = &described->process;
	*process = (struct process){ .index = index,
				     .world_size = -1,
				     .attributes = &described->role,
				     .attribute_count = 1 };
	process->pid = (int32_t)take_number(script);
	process->rank = (int32_t)take_number(script);
	process->exec_count = (uint32_t)take_number(script);
	described->role = (struct attribute){ "role", take_word(script) };
	process->comm = process->command = take_word(script);
	process->job = take_word(script);
	process->local_rank = (int32_t)take_number(script);
	*(struct process **)map_obtain_id(&script->latest, process->pid, sizeof(process), NULL) =
		process;
}

static const struct thread *take_thread(struct script *script)
{
	struct process **process = map_find_id(&script->latest, take_number(script));
	int32_t tid = (int32_t)take_number(script);
	uint32_t index = (uint32_t)map_count(&script->threads);
	struct thread *thread;
	bool added;

	if (!process)
		return NULL;
	thread = map_obtain_id(&script->threads, (uint64_t)(*process)->index << 32 | (uint32_t)tid,
			       sizeof(*thread), &added);
	if (added)
		*thread = (struct thread){ index, 0, *process, tid, (*process)->comm };
	return thread;
}

static void take_repeat(struct script *script)
{
	script->repeats = take_number(script);
	script->stride = take_number(script);
}

static void take_frame(struct script *script)
{
	struct frame *frame = vec_add(&script->frames);

	frame->function = take_word(script);
	frame->file = take_word(script);
	frame->line = (uint32_t)take_number(script);
	frame->python = frame->line;
	frame->offset = frame->python ? 0 : 0x1f00;
}

/* Returns whether the value is present. */
static bool take_field(struct script *script, struct field *field, union value *value)
{
	static const enum value_type types[] = {
		['t'] = VALUE_TEXT,
		['h'] = VALUE_HEX,
		['b'] = VALUE_BOOL,
		['e'] = VALUE_ENUM,
	};
	unsigned char letter;

	field->name = take_word(script);
	letter = (unsigned char)*take_word(script);
	field->type = types[letter];
	if (field->type == VALUE_TEXT)
		value->text = take_word(script);
	else
		value->i = take_number(script);
	if (field->type == VALUE_ENUM) {
		struct enum_name names[2] = { { value->i, take_word(script) } };

		field->names = map_key(map_obtain(&script->texts, names, sizeof(names), 0, NULL));
	}
	return letter != 'n';
}

static void take_event(struct script *script)
{
	struct described_type described, *kept;
	struct event_type *type = &described.type;
	struct stack stack = { script->frames.items, (uint32_t)script->frames.count };
	struct event event = { .stack = stack.frame_count ? &stack : NULL };

	memset(&described, 0, sizeof(described));
	type->kind = (enum event_kind)take_number(script);
	type->source = take_word(script);
	type->category = take_word(script);
	type->name = take_word(script);
	event.thread = take_thread(script);
	event.ts = take_number(script);
	event.dur = take_number(script);
	event.flags = (uint32_t)take_number(script);
	for (; script->rest; type->field_count++) {
		uint32_t i = type->field_count;

		REQUIRE(i < EVENT_MAX_FIELDS);
		event.absent |=
			(uint32_t)!take_field(script, &described.fields[i], &event.values[i]) << i;
	}
	kept = map_obtain(&script->types, &described, sizeof(described), sizeof(*kept), NULL);
	*kept = described;
	kept->type.fields = kept->fields;
	event.type = &kept->type;
	for (int64_t i = 0; i < MAX(script->repeats, 1); i++, event.ts += script->stride)
		trace_writer_add(script->writer, &event);
	script->repeats = 0;
	vec_free(&script->frames);
}

int main(void)
{
	struct script script = { 0 };
	char *line = NULL;
	size_t size = 0;

	while (getline(&line, &size, stdin) > 0) {
		const char *verb;

		line[strcspn(line, "\n")] = '\0';
		script.rest = line;
		verb = take_word(&script);
		if (strcmp(verb, "capture") == 0)
			take_capture(&script);
		else if (strcmp(verb, "process") == 0)
			take_process(&script);
		else if (strcmp(verb, "frame") == 0)
			take_frame(&script);
		else if (strcmp(verb, "repeat") == 0)
			take_repeat(&script);
		else if (strcmp(verb, "event") == 0)
			take_event(&script);
		else if (strcmp(verb, "flush") == 0)
			REQUIRE(trace_writer_flush(script.writer, take_number(&script), NULL) == 0);
		else
			REQUIRE(trace_writer_finish(script.writer, take_number(&script), NULL) ==
				0);
	}
	free(line);
	return 0;
}
