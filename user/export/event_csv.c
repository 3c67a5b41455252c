/* One row for each event. The columns never vary: arguments and stacks are JSON in one cell. */
#include "export/csv.h"
#include "export/exporter.h"
#include "export/fields.h"

struct event_csv {
	struct csv csv;
	struct buffer cell;
};

static void *event_csv_create(struct sink *sink)
{
	struct event_csv *self = xcalloc(1, sizeof(*self));

	self->csv.out = &sink->buffer;
	buffer_add_text(&sink->buffer,
			"kind,ts,dur,host,rank,pid,tid,thread,name,source,category,ret,result,");
	for (size_t i = 0; i < FLAG_NAME_COUNT; i++)
		buffer_printf(&sink->buffer, "%s,", flag_names[i].name);
	buffer_add_text(&sink->buffer, "bytes,args,stack\n");
	return self;
}

static void add_if(struct csv *csv, bool known, int64_t value)
{
	if (known)
		csv_int(csv, value);
	else
		csv_text(csv, NULL);
}

static void add_field(struct csv *csv, const struct event *event, int field)
{
	bool known = event_has_at(event, field);

	add_if(csv, known, known ? event->values[field].i : 0);
}

static void add_owner(struct csv *csv, const struct thread *thread)
{
	int32_t rank = thread ? thread->process->rank : -1;

	add_if(csv, rank >= 0, rank);
	add_if(csv, thread, thread ? thread->process->pid : 0);
	add_if(csv, thread, thread ? thread->tid : 0);
	csv_text(csv, thread ? thread->comm : NULL);
}

static struct json *begin_cell(struct event_csv *self, struct json *json)
{
	self->cell.size = 0;
	*json = (struct json){ .out = &self->cell };
	return json;
}

static void event_csv_add(void *state, const struct event *event)
{
	struct event_csv *self = state;
	int ret = number_field(event->type, FIELD_RET);
	struct csv *csv = &self->csv;
	struct json json;

	if (event->type->kind == KIND_COVERAGE)
		return;
	csv_text(csv, event_kind_name(event->type->kind));
	csv_int(csv, event->ts);
	csv_int(csv, event->dur);
	csv_text(csv, event->capture->host);
	add_owner(csv, event->thread);
	csv_text(csv, event_name(event));
	csv_text(csv, event->type->source);
	csv_text(csv, event->type->category);
	add_field(csv, event, ret);
	csv_text(csv, field_text(event, ret));
	for (size_t i = 0; i < FLAG_NAME_COUNT; i++)
		csv_text(csv, event->flags & flag_names[i].flag ? "true" : "false");
	add_field(csv, event, number_field(event->type, FIELD_BYTES));
	json_fields(begin_cell(self, &json), NULL, event, argument_fields(event->type));
	csv_text(csv, buffer_text(&self->cell));
	if (event->stack)
		json_stack(begin_cell(self, &json), NULL, event->stack);
	csv_text(csv, event->stack ? buffer_text(&self->cell) : NULL);
	csv_end_row(csv);
}

static void event_csv_destroy(void *state)
{
	struct event_csv *self = state;

	buffer_free(&self->cell);
	free(self);
}

const struct exporter csv_exporter = {
	.name = "csv",
	.create = event_csv_create,
	.add = event_csv_add,
	.destroy = event_csv_destroy,
};
