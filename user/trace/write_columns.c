#include "trace/write_columns.h"

/* Below this, entropy tables of its own cost a column more than they save. */
/* Below this, reading a column's own entropy tables takes longer than the column does. */
#define SEAM_BYTES 1024

struct group_out {
	uint32_t number, type, column_count;
	size_t room; /* for how many more events every head has space */
	struct column_out columns[];
};

struct track_out {
	uint32_t number;
	int64_t start, end;
};

/* Each word is two 32-bit halves, so that it is built and compared in registers. */
struct lane_key {
	uint64_t type;
	uint64_t thread, process; /* index and revision */
	uint64_t shape;		  /* the flags; the absent fields and the two bits below */
};

#define SHAPE_THREAD (1U << 30)
#define SHAPE_STACK (1U << 31)

struct lane_out {
	struct lane_key key;
	uint32_t number, thread;
	struct group_out *group;
	struct track_out *track;
	uint32_t step_count;
	struct step_out {
		struct column_out *column;
		uint64_t previous;
		uint32_t field;
		bool text;
	} steps[];
};

/* The head has room. Returns how many bytes went to the tail. */
static inline size_t column_put(struct column_out *column, uint64_t value)
{
	size_t before;

	if (value < 0x80) {
		column->head.data[column->head.size++] = (uint8_t)value;
		return 0;
	}
	column->head.data[column->head.size++] = (uint8_t)(value | 0x80);
	before = column->tail.size;
	put_varint(&column->tail, value >> 7);
	return column->tail.size - before;
}

static void make_room(struct group_out *group)
{
	group->room = MAX(group->columns[COLUMN_LEAD].head.size, 64);
	for (uint32_t i = 0; i < group->column_count; i++)
		buffer_reserve(&group->columns[i].head, group->room);
}

static struct group_out *obtain_group(struct write_columns *columns, uint32_t type,
				      uint32_t field_count)
{
	uint32_t count = COLUMN_FIELDS + field_count;
	bool added;
	struct group_out *group = map_obtain_id(
		&columns->groups, type, sizeof(*group) + count * sizeof(*group->columns), &added);

	if (added) {
		group->number = (uint32_t)map_count(&columns->groups) - 1;
		group->type = type;
		group->column_count = count;
	}
	return group;
}

/* Events of one thread and kind follow or enclose one another, which makes their times cheap. */
static struct track_out *obtain_track(struct write_columns *columns, uint32_t thread,
				      enum event_kind kind)
{
	bool added;
	struct track_out *track = map_obtain_id(&columns->tracks, (uint64_t)thread << 32 | kind,
						sizeof(*track), &added);

	if (added)
		track->number = (uint32_t)map_count(&columns->tracks) - 1;
	return track;
}

static struct lane_out *new_lane(struct write_columns *columns, struct write_tables *tables,
				 const struct event *event, struct lane_key key)
{
	const struct event_type *type = event->type;
	struct lane_out *lane =
		xcalloc(1, sizeof(*lane) + type->field_count * sizeof(*lane->steps));

	lane->key = key;
	lane->number = (uint32_t)columns->lanes.count;
	lane->thread = define_thread(tables, event->thread);
	lane->group = obtain_group(columns, define_type(tables, type), type->field_count);
	lane->track = obtain_track(columns, lane->thread, type->kind);
	for (uint32_t i = 0; i < type->field_count; i++) {
		if (!event_has_at(event, (int)i))
			continue;
		lane->steps[lane->step_count++] = (struct step_out){
			.column = &lane->group->columns[COLUMN_FIELDS + i],
			.field = i,
			.text = type->fields[i].type == VALUE_TEXT,
		};
	}
	*vec_add(&columns->lanes) = lane;
	return lane;
}

static uint64_t halves(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

static struct lane_out *obtain_lane(struct write_columns *columns, struct write_tables *tables,
				    const struct event *event)
{
	const struct thread *thread = event->thread;
	struct lane_key key = {
		.type = (uintptr_t)event->type,
		.shape = halves(event->flags,
				absent_fields(event) | (event->stack ? SHAPE_STACK : 0)),
	};
	uint64_t hash;

	if (thread) {
		key.thread = halves(thread->index, thread->revision);
		key.process = halves(thread->process->index, thread->process->revision);
		key.shape |= SHAPE_THREAD;
	}
	hash = key.type + key.thread * 0x10001 + key.process * 0x101 + key.shape * 3;
	for (hash = hash * 0x9e3779b97f4a7c15U >> 48;; hash++) {
		struct lane_out **slot = &columns->slots[hash % ARRAY_SIZE(columns->slots)];

		if (!*slot)
			return *slot = new_lane(columns, tables, event, key);
		if ((*slot)->key.type == key.type && (*slot)->key.thread == key.thread &&
		    (*slot)->key.process == key.process && (*slot)->key.shape == key.shape)
			return *slot;
	}
}

void write_columns_add(struct write_columns *columns, struct write_tables *tables,
		       const struct event *event, int64_t start, int64_t end)
{
	struct lane_out *lane = obtain_lane(columns, tables, event);
	struct column_out *own = lane->group->columns;
	struct track_out *track = lane->track;
	bool encloses = start <= track->start && end >= track->end && start < track->end;
	uint64_t lead = encloses ? (uint64_t)(track->start - start)
				 : zigzag((uint64_t)(start - track->end));
	size_t bytes = 1 + COLUMN_FIELDS + lane->step_count;

	if (!lane->group->room)
		make_room(lane->group);
	lane->group->room--;
	buffer_reserve(&columns->order.head, 1);
	bytes += column_put(&columns->order, lane->number << 1 | encloses);
	bytes += column_put(&own[COLUMN_LEAD], lead);
	bytes += column_put(&own[COLUMN_SPAN], (uint64_t)(end - (encloses ? track->end : start)));
	track->start = start;
	track->end = end;
	if (event->stack)
		bytes += column_put(&own[COLUMN_STACK], define_stack(tables, event->stack));
	for (struct step_out *step = lane->steps, *stop = step + lane->step_count; step < stop;
	     step++) {
		union value value = event->values[step->field];
		uint64_t coded = step->text ? define_text(tables, value.text)
					    : zigzag(value.u - step->previous);

		step->previous = value.u;
		bytes += column_put(step->column, coded);
	}
	columns->bytes += bytes;
}

static size_t put_sizes(struct buffer *out, const struct column_out *column)
{
	put_varint(out, column->head.size);
	put_varint(out, column->tail.size);
	return column->head.size + column->tail.size;
}

/* Returns the size of the columns that it describes. */
static size_t put_directory(const struct write_columns *columns, struct buffer *out)
{
	size_t size = put_sizes(out, &columns->order);
	const struct group_out *group;

	put_varint(out, map_count(&columns->groups));
	map_for_each(group, &columns->groups) {
		put_varint(out, group->type);
		put_varint(out, group->column_count);
		for (uint32_t i = 0; i < group->column_count; i++)
			size += put_sizes(out, &group->columns[i]);
	}
	put_varint(out, columns->lanes.count);
	vec_for_each(item, &columns->lanes) {
		const struct lane_out *lane = *item;

		put_varint(out, lane->group->number);
		put_varint(out, lane->thread);
		put_varint(out, lane->track->number);
		put_varint(out, lane->key.shape >> 32);
		put_varint(out, (uint32_t)lane->key.shape & ~(SHAPE_THREAD | SHAPE_STACK));
		put_varint(out, (lane->key.shape & SHAPE_STACK) != 0);
	}
	return size;
}

static void put_part(const struct buffer *part, struct buffer *out, block_seams *seams)
{
	if (part->size >= SEAM_BYTES) {
		*vec_add(seams) = out->size;
		*vec_add(seams) = out->size + part->size;
	}
	buffer_add(out, part->data, part->size);
}

static void put_column(const struct column_out *column, struct buffer *out, block_seams *seams)
{
	put_part(&column->head, out, seams);
	put_part(&column->tail, out, seams);
}

void write_columns_emit(struct write_columns *columns, struct buffer *out, block_seams *seams)
{
	struct buffer directory = { 0 }, head = { 0 };
	const struct group_out *group;
	size_t size;

	if (!columns->lanes.count)
		return;
	size = put_directory(columns, &directory);
	put_bytes(&head, directory.data, directory.size);
	put_varint(out, SECTION_EVENTS);
	put_varint(out, head.size + size);
	put_part(&head, out, seams);
	put_column(&columns->order, out, seams);
	map_for_each(group, &columns->groups) {
		for (uint32_t i = 0; i < group->column_count; i++)
			put_column(&group->columns[i], out, seams);
	}
	buffer_free(&directory);
	buffer_free(&head);
	write_columns_reset(columns);
}

static void free_column(struct column_out *column)
{
	buffer_free(&column->head);
	buffer_free(&column->tail);
}

void write_columns_reset(struct write_columns *columns)
{
	struct group_out *group;

	free_column(&columns->order);
	map_for_each(group, &columns->groups) {
		for (uint32_t i = 0; i < group->column_count; i++)
			free_column(&group->columns[i]);
	}
	vec_for_each(lane, &columns->lanes)
		free(*lane);
	vec_free(&columns->lanes);
	map_clear(&columns->groups);
	map_clear(&columns->tracks);
	memset(columns, 0, sizeof(*columns));
}
