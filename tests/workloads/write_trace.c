/*
 * Writes exactly the events that a test describes, through the real writer: script on stdin, trace
 * on stdout. tests/support/synthetic.py writes the scripts. Words are percent-encoded.
 *
 *   capture HOST BOOT_ID WALL_START UNCERTAINTY [KEY VALUE]...
 *   process PID RANK EXEC_COUNT COMM JOB LOCAL_RANK WORLD_SIZE PPID START_TIME [KEY VALUE]...
 *   frame FUNCTION FILE LINE    of the next event's stack; native if LINE is 0
 *   repeat COUNT STRIDE         the next event
 *   event KIND SOURCE CATEGORY NAME PID TID TS DUR FLAGS [FIELD TYPE VALUE]...
 *   foreign ...                 an event whose type and fields the schema need not know
 *   flush NOW | finish NOW
 *
 * A TYPE is i, t, h (hexadecimal), b (boolean), n (absent) or e, whose VALUE is followed by a name.
 *
 * A call or a system call may have any of the schema's fields. Every other event gets a type of the
 * schema, in which an empty SOURCE or CATEGORY is filled in. What the schema lacks is an error.
 */
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/map.h"
#include "base/memory.h"
#include "trace/writer.h"
#include "workload.h"

#define MAX_ATTRIBUTES 16

struct script {
	char *rest; /* of the line */
	struct map texts, types, processes, latest, threads;
	struct attribute attributes[MAX_ATTRIBUTES];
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

static uint32_t take_attributes(struct script *script, struct attribute *attributes)
{
	uint32_t count = 0;

	for (; script->rest; count++) {
		REQUIRE(count < MAX_ATTRIBUTES);
		attributes[count].key = take_word(script);
		attributes[count].value = take_word(script);
	}
	return count;
}

static void take_capture(struct script *script)
{
	struct capture_info *info = &script->info;

	info->host = take_word(script);
	info->boot_id = take_word(script);
	info->wall_start = take_number(script);
	info->clock_uncertainty = take_number(script);
	info->attributes = script->attributes;
	info->attribute_count = take_attributes(script, script->attributes);
	script->writer = trace_writer_new(STDOUT_FILENO, info);
}

static void take_process(struct script *script)
{
	struct described_process {
		struct process process;
		struct attribute attributes[MAX_ATTRIBUTES];
	} * described;
	uint32_t index = (uint32_t)map_count(&script->processes);
	struct process *process;

	described = map_obtain_id(&script->processes, index, sizeof(*described), NULL);
	process = &described->process;
	*process = (struct process){ .index = index, .attributes = described->attributes };
	process->pid = (int32_t)take_number(script);
	process->rank = (int32_t)take_number(script);
	process->exec_count = (uint32_t)take_number(script);
	process->comm = process->command = take_word(script);
	process->job = take_word(script);
	process->local_rank = (int32_t)take_number(script);
	process->world_size = (int32_t)take_number(script);
	process->ppid = (int32_t)take_number(script);
	process->start_time = (uint64_t)take_number(script);
	process->attribute_count = take_attributes(script, described->attributes);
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

static enum field_id field_named(const char *name)
{
	for (enum field_id id = FIELD_NONE + 1; id < FIELD_IDS; id++) {
		if (strcmp(field_names[id], name) == 0)
			return id;
	}
	errx(1, "the schema has no field '%s'", name);
}

/* Failing its own name, a type fits whose events the traced program names. */
static const struct event_type *find_type(const struct event_type *wanted)
{
	const struct event_type *named = NULL;

	for (enum type_id id = TYPE_OTHER + 1; id < TYPE_IDS; id++) {
		const struct event_type *type = schema_type(id);

		if (type->kind != wanted->kind ||
		    (*wanted->source && strcmp(wanted->source, type->source) != 0) ||
		    (*wanted->category && strcmp(wanted->category, type->category) != 0))
			continue;
		if (strcmp(wanted->name, type->name) == 0)
			return type;
		if (!named && type_field(type, FIELD_NAME) >= 0)
			named = type;
	}
	if (!named)
		errx(1, "the schema has no %s '%s' of source '%s' and category '%s'",
		     event_kind_name(wanted->kind), wanted->name, wanted->source, wanted->category);
	return named;
}

static int64_t enum_value(const struct field *field, const char *name)
{
	for (const struct enum_name *each = field->names; each->name; each++) {
		if (strcmp(each->name, name) == 0)
			return each->value;
	}
	errx(1, "the field '%s' has no value '%s'", field->name, name);
}

static void copy_field(struct event *event, const struct event *given, int from)
{
	const struct field *field = &given->type->fields[from], *declared;
	enum field_id id = field_named(field->name);
	int at = type_field(event->type, id);

	if (at < 0)
		errx(1, "'%s' has no field '%s'", event->type->name, field->name);
	if (!event_has_at(given, from))
		return;
	declared = &event->type->fields[at];
	if (field->type == VALUE_TEXT && declared->type == VALUE_ENUM)
		event_set_number(event, id, enum_value(declared, given->values[from].text));
	else if ((field->type == VALUE_TEXT) != (declared->type == VALUE_TEXT))
		errx(1, "the field '%s' of '%s' takes %s", field->name, event->type->name,
		     declared->type == VALUE_TEXT ? "a text" : "a number");
	else if (field->type == VALUE_TEXT)
		event_set_text(event, id, given->values[from].text);
	else
		event_set_number(event, id, given->values[from].i);
}

static void apply_schema(struct event *event)
{
	const struct event given = *event;

	if (given.type->kind <= KIND_SYSCALL) {
		for (uint32_t i = 0; i < given.type->field_count; i++)
			field_named(given.type->fields[i].name);
		return;
	}
	event->type = find_type(given.type);
	event->absent = event_of(event->type).absent;
	if (strcmp(event->type->name, given.type->name) != 0)
		event_set_text(event, FIELD_NAME, given.type->name);
	for (int i = 0; i < (int)given.type->field_count; i++)
		copy_field(event, &given, i);
}

static void take_event(struct script *script, bool foreign)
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
	if (!foreign)
		apply_schema(&event);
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
		else if (strcmp(verb, "event") == 0 || strcmp(verb, "foreign") == 0)
			take_event(&script, *verb == 'f');
		else if (strcmp(verb, "flush") == 0)
			REQUIRE(trace_writer_flush(script.writer, take_number(&script), NULL) == 0);
		else
			REQUIRE(trace_writer_finish(script.writer, take_number(&script), NULL) ==
				0);
	}
	free(line);
	return 0;
}
