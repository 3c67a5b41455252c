#include "trace/read_columns.h"

struct group_in {
	const struct event_type *type; /* NULL if its definition was lost */
	size_t first_column;
	uint32_t texts, unreadable; /* a bit for each such field */
};

struct track_in {
	int64_t start, end;
};

/* How a field that a lane has gets its value. */
struct step_in {
	struct column_in *column;
	uint64_t last; /* of a number */
	uint32_t field;
};

struct lane_in {
	const struct event_type *type;
	const struct thread *thread;
	struct column_in *columns;
	struct track_in *track;
	uint32_t first_step, numbers, texts; /* its steps, with the numbers first */
	uint32_t flags, absent, absent_texts;
	bool has_stack;
	bool hidden; /* decoded only to keep its columns and its track in step */
};

static struct column_in take_column(struct slice *directory, struct slice *data)
{
	struct slice head = take_slice(data, take_varint(directory));

	return (struct column_in){ head.at, head.end, take_slice(data, take_varint(directory)) };
}

static void take_group(struct read_columns *columns, struct read_tables *tables,
		       struct slice *directory, struct slice *data)
{
	struct group_in *group = vec_add(&columns->groups);
	size_t count, needed;

	group->type = lookup_object(tables, TABLE_TYPE, take_varint(directory));
	group->first_column = columns->columns.count;
	group->unreadable = group->type ? unreadable_fields(group->type, 0) : 0;
	for (uint32_t i = 0; group->type && i < group->type->field_count; i++)
		group->texts |= (uint32_t)(group->type->fields[i].type == VALUE_TEXT) << i;
	count = take_count(directory, slice_size(directory));
	needed = COLUMN_FIELDS + (group->type ? group->type->field_count : 0);
	if (count < needed)
		slice_fail(directory);
	for (size_t i = 0; i < count; i++) {
		struct column_in column = take_column(directory, data);

		if (i < needed)
			*vec_add(&columns->columns) = column;
	}
}

/* For each field that has its bit set. Returns how many. */
static uint32_t add_steps(struct read_columns *columns, const struct lane_in *lane, uint32_t fields)
{
	uint32_t count = 0;

	for (; fields; fields &= fields - 1, count++) {
		uint32_t field = (uint32_t)__builtin_ctz(fields);

		*vec_add(&columns->steps) =
			(struct step_in){ &lane->columns[COLUMN_FIELDS + field], 0, field };
	}
	return count;
}

static void plan_steps(struct read_columns *columns, const struct group_in *group,
		       struct lane_in *lane, uint64_t absent)
{
	uint32_t all = (1U << lane->type->field_count) - 1;

	lane->absent = ((uint32_t)absent & all) | group->unreadable;
	lane->absent_texts = lane->absent & group->texts;
	lane->first_step = (uint32_t)columns->steps.count;
	lane->numbers = add_steps(columns, lane, all & ~lane->absent & ~group->texts);
	lane->texts = add_steps(columns, lane, ~lane->absent & group->texts);
}

static void take_lane(struct read_columns *columns, struct read_tables *tables, struct slice *in,
		      size_t lane_count)
{
	const struct group_in *group =
		&columns->groups.items[take_count(in, columns->groups.count - 1)];
	struct lane_in *lane = vec_add(&columns->lanes);
	uint64_t thread = take_varint(in), absent;

	lane->type = group->type;
	lane->columns = &columns->columns.items[group->first_column];
	lane->thread = thread ? lookup_object(tables, TABLE_THREAD, thread) : NULL;
	lane->track = &columns->tracks[take_count(in, lane_count - 1)];
	lane->flags = (uint32_t)take_varint(in) & ~(uint32_t)EVENT_OPEN;
	absent = take_varint(in);
	lane->has_stack = take_varint(in) & 1;
	lane->hidden = !lane->type || lane->type->kind >= KIND_COUNT || (thread && !lane->thread);
	if (lane->type)
		plan_steps(columns, group, lane, absent);
}

bool read_columns_start(struct read_columns *columns, struct read_tables *tables, struct slice in)
{
	struct slice directory = take_bytes(&in);
	struct column_in order = take_column(&directory, &in);
	size_t count = take_count(&directory, LIMIT_LANES);

	read_columns_clear(columns);
	while (!directory.bad && columns->groups.count < count)
		take_group(columns, tables, &directory, &in);
	count = take_count(&directory, LIMIT_LANES);
	if (directory.bad || in.bad || !columns->groups.count || !count)
		return false;
	columns->tracks = xcalloc(count, sizeof(*columns->tracks));
	while (!directory.bad && columns->lanes.count < count)
		take_lane(columns, tables, &directory, count);
	if (!directory.bad)
		columns->order = order;
	return !directory.bad;
}

static inline uint64_t column_take(struct column_in *column, bool *bad)
{
	uint64_t value;

	if (column->head == column->head_end) {
		*bad = true;
		return 0;
	}
	value = *column->head++;
	if (value < 0x80)
		return value;
	if (column->tail.at < column->tail.end && *column->tail.at < 0x80)
		return (value & 0x7f) | (uint64_t)*column->tail.at++ << 7;
	value = (value & 0x7f) | take_varint(&column->tail) << 7;
	*bad |= column->tail.bad;
	return value;
}

static inline bool take_times(struct lane_in *lane, bool encloses, struct event *event)
{
	struct track_in *track = lane->track;
	bool bad = false;
	uint64_t lead = column_take(&lane->columns[COLUMN_LEAD], &bad);
	uint64_t span = column_take(&lane->columns[COLUMN_SPAN], &bad);
	uint64_t start =
		encloses ? (uint64_t)track->start - lead : (uint64_t)track->end + unzigzag(lead);

	track->end = (int64_t)((encloses ? (uint64_t)track->end : start) + span);
	track->start = (int64_t)start;
	if (bad || track->start < -LIMIT_TIME || track->end > LIMIT_TIME ||
	    track->end < track->start)
		return false;
	event->ts = track->start;
	event->dur = track->end - track->start;
	return true;
}

static inline bool take_values(struct read_columns *columns, struct read_tables *tables,
			       const struct lane_in *lane, struct event *event)
{
	struct step_in *step =
		columns->steps.items ? &columns->steps.items[lane->first_step] : NULL;
	uint32_t absent = lane->absent;
	bool bad = false;

	for (uint32_t left = absent; left; left &= left - 1) {
		int field = __builtin_ctz(left);

		event->values[field] = lane->absent_texts >> field & 1 ? (union value){ .text = "" }
								       : (union value){ 0 };
	}
	for (uint32_t left = lane->numbers; step && left; left--, step++)
		event->values[step->field].u = step->last +=
			unzigzag(column_take(step->column, &bad));
	for (uint32_t left = lane->texts; step && left; left--, step++) {
		const char *text = lookup_text(tables, column_take(step->column, &bad));

		event->values[step->field].text = text ? text : "";
		absent |= (uint32_t)!text << step->field;
	}
	event->absent = absent;
	event->stack = NULL;
	if (lane->has_stack)
		event->stack =
			lookup_stack(tables, column_take(&lane->columns[COLUMN_STACK], &bad));
	return !bad;
}

bool read_columns_next(struct read_columns *columns, struct read_tables *tables,
		       struct event *event)
{
	while (columns->order.head != columns->order.head_end) {
		bool bad = false;
		uint64_t symbol = column_take(&columns->order, &bad);
		struct lane_in *lane = !bad && symbol >> 1 < columns->lanes.count
					       ? &columns->lanes.items[symbol >> 1]
					       : NULL;

		if (!lane || !take_times(lane, symbol & 1, event) ||
		    !take_values(columns, tables, lane, event)) {
			columns->bad = true;
			columns->order.head = columns->order.head_end;
		} else if (!lane->hidden) {
			event->type = lane->type;
			event->thread = lane->thread;
			event->flags = lane->flags;
			return true;
		}
	}
	return false;
}

size_t read_columns_memory(const struct read_columns *columns)
{
	return columns->columns.capacity * sizeof(struct column_in) +
	       columns->lanes.capacity * (sizeof(struct lane_in) + sizeof(struct track_in)) +
	       columns->steps.capacity * sizeof(struct step_in);
}

void read_columns_clear(struct read_columns *columns)
{
	columns->order = (struct column_in){ 0 };
	columns->columns.count = columns->groups.count = 0;
	columns->lanes.count = columns->steps.count = 0;
	free(columns->tracks);
	columns->tracks = NULL;
	columns->bad = false;
}

void read_columns_free(struct read_columns *columns)
{
	vec_free(&columns->columns);
	vec_free(&columns->groups);
	vec_free(&columns->lanes);
	vec_free(&columns->steps);
	free(columns->tracks);
	memset(columns, 0, sizeof(*columns));
}
