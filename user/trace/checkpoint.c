#include "trace/checkpoint.h"

/* Bounds the work for a finished event that shares its start, thread and type with many. */
#define CANDIDATE_LIMIT 256

struct held_event {
	struct event *event;
	size_t position;
	bool finished;
};

void checkpoint_free(struct checkpoint *checkpoint, struct catalog *catalog)
{
	vec_for_each(held, &checkpoint->held)
		free(held->event);
	vec_free(&checkpoint->held);
	catalog->memory -= checkpoint->memory;
	*checkpoint = (struct checkpoint){ 0 };
}

/* Later starts first: had they all ended now, that is the order in which they would have. */
static int compare_identity(const struct event *a, const struct event *b)
{
	if (a->ts != b->ts)
		return COMPARE(b->ts, a->ts);
	if (a->thread != b->thread)
		return COMPARE(a->thread ? a->thread->index + 1 : 0,
			       b->thread ? b->thread->index + 1 : 0);
	return COMPARE(a->type->index, b->type->index);
}

static int compare_held(const void *left, const void *right)
{
	const struct held_event *a = left, *b = right;
	int order = compare_identity(a->event, b->event);

	return order ? order : COMPARE(a->position, b->position);
}

static size_t clone_size(const struct event *event)
{
	size_t size = sizeof(*event) + sizeof(struct held_event);

	for (uint32_t i = 0; i < event->type->field_count; i++)
		size += event->type->fields[i].type == VALUE_TEXT ? strlen(event->values[i].text)
								  : 0;
	if (event->stack && event->stack->lasting == event->stack)
		return size;
	for (uint32_t i = 0; event->stack && i < event->stack->frame_count; i++) {
		const struct frame *frame = &event->stack->frames[i];

		size += sizeof(*frame) + strlen(frame->function) + strlen(frame->file);
	}
	return size;
}

static void hold(struct checkpoint *checkpoint, struct catalog *catalog, const struct event *event)
{
	struct held_event held = { event_clone(event), checkpoint->held.count };
	size_t size = clone_size(event);

	*vec_add(&checkpoint->held) = held;
	checkpoint->memory += size;
	catalog->memory += size;
}

bool checkpoint_load(struct checkpoint *checkpoint, struct read_tables *tables, struct slice in,
		     int64_t now)
{
	uint64_t record = 0, end = (uint64_t)now;
	struct event event = { 0 };

	checkpoint_free(checkpoint, tables->catalog);
	checkpoint->omitted = take_varint(&in);
	for (size_t left = take_count(&in, LIMIT_OPEN_EVENTS); left && !in.bad; left--) {
		record += unzigzag(take_varint(&in));
		end += unzigzag(take_varint(&in));
		in.bad |= !time_is_valid((int64_t)end) || catalog_is_full(tables->catalog);
		if (in.bad || !lookup_open(tables, record, &event))
			continue;
		event.dur = MAX((int64_t)end - event.ts, 0);
		hold(checkpoint, tables->catalog, &event);
	}
	vec_sort(&checkpoint->held, compare_held);
	if (checkpoint->held.count)
		checkpoint->latest_start = checkpoint->held.items[0].event->ts;
	return !in.bad;
}

static bool is_identifying(const struct event_type *type, const char *field)
{
	if (type->kind == KIND_COVERAGE || type->kind == KIND_GAP)
		return strcmp(field, "source") == 0 || strcmp(field, "path") == 0;
	return strcmp(field, "name") == 0;
}

/* How many values two events of one type share, or -1 if they cannot be the same event. */
static int likeness(const struct event *a, const struct event *b)
{
	int shared = 0;

	for (int i = 0; i < (int)a->type->field_count; i++) {
		const struct field *field = &a->type->fields[i];

		if (!event_has_at(a, i) || !event_has_at(b, i))
			continue;
		if (field->type == VALUE_TEXT ? strcmp(a->values[i].text, b->values[i].text) == 0
					      : a->values[i].u == b->values[i].u)
			shared++;
		else if (is_identifying(a->type, field->name))
			return -1;
	}
	return shared;
}

void checkpoint_finish(struct checkpoint *checkpoint, const struct event *finished)
{
	struct held_event *held = checkpoint->held.items, *best = NULL;
	size_t low = 0, high = checkpoint->held.count;
	int most = -1;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (compare_identity(held[middle].event, finished) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	high = MIN(low + CANDIDATE_LIMIT, checkpoint->held.count);
	for (; low < high && compare_identity(held[low].event, finished) == 0; low++) {
		int shared = held[low].finished ? -1 : likeness(held[low].event, finished);

		if (shared > most) {
			most = shared;
			best = &held[low];
		}
	}
	if (best)
		best->finished = true;
}

const struct event *checkpoint_next(struct checkpoint *checkpoint)
{
	while (checkpoint->delivered < checkpoint->held.count) {
		const struct held_event *held = &checkpoint->held.items[checkpoint->delivered++];

		if (!held->finished)
			return held->event;
	}
	return NULL;
}
