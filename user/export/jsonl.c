/*
 * One JSON object a line, as docs/events.md describes.
 *
 * DuckDB and its like take their columns from the first lines of a file, and then drop or refuse
 * a key that comes later, such as the "open" of a hung call. So a line that is the first with some
 * key, and would come too late, is moved to the top.
 */
#include "base/map.h"
#include "export/exporter.h"
#include "export/fields.h"

/* DuckDB reads 20,480 lines. */
#define SAMPLED_LINES 19000
#define MAX_MOVED_LINES 1000

/* Which keys an event has, and which of its enums have no name and so are numbers. */
struct shape {
	uint32_t fields, numbers, flags;
	uint32_t parts;
};

enum {
	HAS_THREAD = 1,
	HAS_RANK = 2,
	HAS_STACK = 4,
	HAS_LINE = 8
};

struct jsonl {
	struct sink *sink;
	uint64_t surveyed, written;
	VEC(struct shape) shapes; /* by type: all that has been seen of it */
	struct shape common;	  /* the flags and parts seen in any type */
	struct map keys;
	VEC(uint64_t) moved; /* their numbers, from 1 */
	size_t moved_passed;
};

static void write_event(struct jsonl *jsonl, const struct event *event)
{
	int ret = number_field(event->type, FIELD_RET);
	const struct thread *thread = event->thread;
	struct json json = { .out = &jsonl->sink->buffer };

	json_begin_object(&json, NULL);
	json_text(&json, "kind", event_kind_name(event->type->kind));
	json_int(&json, "ts", event->ts);
	json_int(&json, "dur", event->dur);
	json_text(&json, "host", event->capture->host);
	json_known(&json, "rank", thread ? thread->process->rank : -1);
	json_known(&json, "pid", thread ? thread->process->pid : -1);
	json_known(&json, "tid", thread ? thread->tid : -1);
	json_text(&json, "thread", thread ? thread->comm : NULL);
	json_text(&json, "name", event_name(event));
	json_text(&json, "source", event->type->source);
	json_text(&json, "category", event->type->category);
	if (event_has_at(event, ret)) {
		const char *result = field_text(event, ret);

		json_int(&json, "ret", event->values[ret].i);
		if (result)
			json_text(&json, "result", result);
	}
	for (size_t i = 0; i < FLAG_NAME_COUNT; i++) {
		if (event->flags & flag_names[i].flag)
			json_bool(&json, flag_names[i].name, true);
	}
	json_fields(&json, "args", event, argument_fields(event->type));
	if (event->stack) {
		json_stack(&json, "stack", event->stack);
		json_bool(&json, "stack_truncated", event->stack->truncated);
	}
	json_end_object(&json);
	json_end_line(&json);
}

static struct shape shape_of(const struct event *event)
{
	struct shape shape = { .flags = event->flags };
	const struct stack *stack = event->stack;

	for (int i = 0; i < (int)event->type->field_count; i++) {
		bool unnamed = event->type->fields[i].type == VALUE_ENUM && !field_text(event, i);

		if (event_has_at(event, i))
			*(unnamed ? &shape.numbers : &shape.fields) |= 1U << i;
	}
	if (event->thread)
		shape.parts |= HAS_THREAD | (event->thread->process->rank >= 0 ? HAS_RANK : 0);
	for (uint32_t i = 0; stack && i < stack->frame_count; i++)
		shape.parts |= stack->frames[i].line ? HAS_LINE : HAS_STACK;
	return shape;
}

static bool add_keys(struct jsonl *jsonl, const struct event_type *type, uint32_t fields,
		     bool as_numbers)
{
	bool any = false, added;

	for (; fields; fields &= fields - 1) {
		const struct field *field = &type->fields[__builtin_ctz(fields)];
		char *key = xasprintf("%d %s", as_numbers ? VALUE_INT : field->type, field->name);

		map_obtain_text(&jsonl->keys, key, 0, &added);
		any |= added;
		free(key);
	}
	return any;
}

static bool has_new_key(struct jsonl *jsonl, const struct event *event)
{
	struct shape *seen = vec_at(&jsonl->shapes, event->type->index), *common = &jsonl->common;
	struct shape shape = shape_of(event);
	bool is_new = (shape.flags & ~common->flags) || (shape.parts & ~common->parts);

	is_new |= add_keys(jsonl, event->type, shape.fields & ~seen->fields, false);
	is_new |= add_keys(jsonl, event->type, shape.numbers & ~seen->numbers, true);
	seen->fields |= shape.fields;
	seen->numbers |= shape.numbers;
	common->flags |= shape.flags;
	common->parts |= shape.parts;
	return is_new;
}

static void jsonl_survey(void *state, const struct event *event)
{
	struct jsonl *jsonl = state;

	if (event->type->kind == KIND_COVERAGE)
		return;
	jsonl->surveyed++;
	if (has_new_key(jsonl, event) && jsonl->surveyed > SAMPLED_LINES &&
	    jsonl->moved.count < MAX_MOVED_LINES) {
		*vec_add(&jsonl->moved) = jsonl->surveyed;
		write_event(jsonl, event);
	}
}

static void jsonl_add(void *state, const struct event *event)
{
	struct jsonl *jsonl = state;

	if (event->type->kind == KIND_COVERAGE)
		return;
	jsonl->written++;
	if (jsonl->moved_passed < jsonl->moved.count &&
	    jsonl->moved.items[jsonl->moved_passed] == jsonl->written)
		jsonl->moved_passed++;
	else
		write_event(jsonl, event);
}

static void *jsonl_create(struct sink *sink)
{
	return xmemdup(&(struct jsonl){ .sink = sink }, sizeof(struct jsonl));
}

static void jsonl_destroy(void *state)
{
	struct jsonl *jsonl = state;

	vec_free(&jsonl->moved);
	map_clear(&jsonl->keys);
	vec_free(&jsonl->shapes);
	free(jsonl);
}

const struct exporter jsonl_exporter = {
	.name = "jsonl",
	.create = jsonl_create,
	.survey = jsonl_survey,
	.add = jsonl_add,
	.destroy = jsonl_destroy,
};
