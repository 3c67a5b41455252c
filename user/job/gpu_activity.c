#include "job/gpu_activity.h"

#include <ctype.h>

#include "job/intake.h"

#define MOST_STRETCHES (1 << 16)
#define MOST_DEVICES 64
#define MOST_KERNELS 8192
#define MOST_STEPS (1 << 16)
#define MOST_TEXTS 4096
#define LONGEST_QUEUEING (INT64_C(1) << 48)

static struct gpu_activity *activity_of(const struct intake *in)
{
	if (!in->process->gpu)
		in->process->gpu = xcalloc(1, sizeof(*in->process->gpu));
	return in->process->gpu;
}

static const char *keep_text(struct gpu_activity *activity, const char *text)
{
	if (!*text)
		return "";
	return map_count(&activity->texts) < MOST_TEXTS || map_find_text(&activity->texts, text)
		       ? map_intern(&activity->texts, text)
		       : "(others)";
}

/* They come in the order of their ends, so a new one can only overlap the last few. */
static int64_t cover_add(struct cover *cover, struct stretch added)
{
	int64_t before = cover->time;

	for (; cover->stretches.count; cover->stretches.count--) {
		const struct stretch *last = &cover->stretches.items[cover->stretches.count - 1];

		if (last->end < added.start)
			break;
		cover->time -= last->end - last->start;
		added.end = MAX(added.end, last->end);
		if (last->start <= added.start)
			added = (struct stretch){ last->start, added.end, last->launched };
	}
	cover->time += added.end - added.start;
	*vec_add(&cover->stretches) = added;
	return cover->time - before;
}

/* Those before this time are final. The last of them stays, for the gap after it. */
static void cover_forget(struct cover *cover, int64_t before)
{
	size_t old = 0;

	while (old + 1 < cover->stretches.count && cover->stretches.items[old + 1].start <= before)
		old++;
	cover->stretches.count -= old;
	if (old)
		memmove(cover->stretches.items, cover->stretches.items + old,
			cover->stretches.count * sizeof(struct stretch));
}

static void settle(struct gpu_activity *activity, int64_t until)
{
	size_t count = activity->host.count, kept = 0;
	int64_t next_gap = until;
	struct gpu_use *device;

	map_for_each(device, &activity->devices) {
		explain_idle_gaps(activity, device, until);
		for (enum cover_kind kind = 0; kind < COVER_KINDS; kind++)
			cover_forget(&device->covers[kind], until);
		next_gap = MIN(next_gap, device->covers[COVER_ANYTHING].stretches.items[0].end);
	}
	for (size_t i = count - MIN(count, MOST_STRETCHES * 3 / 4); i < count; i++) {
		if (activity->host.items[i].end > next_gap)
			activity->host.items[kept++] = activity->host.items[i];
	}
	activity->host.count = kept;
}

static size_t place_of_step(const struct gpu_activity *activity, int64_t turn_start)
{
	size_t low = 0, high = activity->steps.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (activity->steps.items[middle].turn_start < turn_start)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct gpu_step *gpu_step_of(const struct gpu_activity *activity, const struct step *step)
{
	size_t place = place_of_step(activity, step->turn_start);

	return place < activity->steps.count &&
			       activity->steps.items[place].turn_start == step->turn_start
		       ? &activity->steps.items[place]
		       : NULL;
}

static int64_t turn_holding(const struct step_history *history, int64_t time)
{
	enum {
		FURTHEST_BACK = 64
	};
	size_t place = history->steps.count;

	if (time >= history->current.turn_start || !place)
		return history->current.turn_start;
	while (--place && history->steps.count - place < FURTHEST_BACK &&
	       history->steps.items[place].turn_start > time)
		;
	return history->steps.items[place].turn_start;
}

static struct gpu_step *step_at(const struct intake *in, int64_t time)
{
	struct gpu_activity *activity = activity_of(in);
	int64_t turn_start = turn_holding(in->history, time);
	struct gpu_step *steps;
	size_t place;

	if (activity->steps.count == MOST_STEPS)
		memmove(activity->steps.items, activity->steps.items + MOST_STEPS / 2,
			(activity->steps.count = MOST_STEPS / 2) * sizeof(*steps));
	place = place_of_step(activity, turn_start);
	if (place < activity->steps.count && activity->steps.items[place].turn_start == turn_start)
		return &activity->steps.items[place];
	(void)vec_add(&activity->steps);
	activity->step_count++;
	steps = activity->steps.items;
	memmove(steps + place + 1, steps + place,
		(activity->steps.count - 1 - place) * sizeof(*steps));
	steps[place] = (struct gpu_step){ turn_start };
	return &steps[place];
}

void gpu_note_exchange(const struct intake *in)
{
	struct gpu_step *step = step_at(in, in->event->ts);

	step->exchanges = step->exchanges * 31 + 1 + event_is(in->event, CLASS_SEND);
}

static void count_kernel(struct gpu_activity *activity, const struct event *event)
{
	const char *name = event_name(event);
	uint64_t key = hash_bytes(name, strlen(name));
	struct kernel_times *times;

	for (int i = 0; i < 3; i++)
		key = hash_word(key, (uint64_t)event_int(event, FIELD_GRID_X + i, 0));
	if (map_count(&activity->kernels) >= MOST_KERNELS && !map_find_id(&activity->kernels, key))
		return;
	times = map_obtain_id(&activity->kernels, key, sizeof(*times), NULL);
	times->count++;
	times->time = MIN(times->time + event->dur, INT64_MAX / 2);
}

static struct gpu_use *device_of(struct gpu_activity *activity, const struct event *event)
{
	int64_t number = event_int(event, FIELD_DEVICE, 0);
	struct gpu_use *device = map_find_id(&activity->devices, (uint64_t)number);

	if (device || map_count(&activity->devices) >= MOST_DEVICES)
		return device;
	device = map_obtain_id(&activity->devices, (uint64_t)number, sizeof(*device), NULL);
	*device = (struct gpu_use){ number, keep_text(activity, event_label(event, FIELD_MODEL)),
				    event->ts, event_end(event), .settled = INT64_MIN };
	return device;
}

static int64_t duration_in(const struct event *event, enum field_id field)
{
	return MIN(MAX(event_int(event, field, 0), -LONGEST_QUEUEING), LONGEST_QUEUEING);
}

void gpu_take_work(const struct intake *in)
{
	const struct event *event = in->event;
	struct gpu_activity *activity = activity_of(in);
	struct gpu_use *device = device_of(activity, event);
	int64_t launch = event->ts - duration_in(event, FIELD_SINCE_LAUNCH_NS);
	bool has_launch = event_has(event, FIELD_SINCE_LAUNCH_NS);
	struct stretch stretch = { event->ts, event_end(event),
				   has_launch ? launch + duration_in(event, FIELD_LAUNCH_NS)
					      : INT64_MIN };
	struct gpu_step *step;

	if (!device || stretch.end < device->settled)
		return;
	stretch.start = MAX(stretch.start, device->settled);
	if (device->is_between_files && stretch.start > device->last) {
		device->unseen += stretch.start - device->last;
		stretch.launched = AFTER_UNSEEN;
	}
	device->is_between_files = false;
	activity->has_launches |= has_launch;
	device->first = MIN(device->first, stretch.start);
	device->last = MAX(device->last, stretch.end);
	device->kernels += event_is(event, CLASS_GPU_KERNEL);
	cover_add(&device->covers[COVER_ANYTHING], stretch);
	if (event_is(event, CLASS_GPU_TRANSFER))
		device->transfers = MIN(device->transfers + event->dur, INT64_MAX / 2);
	else
		cover_add(&device->covers[COVER_KERNELS], stretch);
	if (event->type->id == TYPE_GPU_COLLECTIVE) {
		cover_add(&device->covers[COVER_COMMUNICATION], stretch);
	} else if (!event_is(event, CLASS_GPU_TRANSFER)) {
		step = step_at(in, launch);
		step->computing += cover_add(&device->covers[COVER_COMPUTING], stretch);
		step->kernels++;
		if (event_is(event, CLASS_GPU_KERNEL))
			count_kernel(activity, event);
	}
	for (const struct cover *cover = device->covers; cover < device->covers + COVER_KINDS;
	     cover++) {
		if (cover->stretches.count >= MOST_STRETCHES)
			settle(activity, cover->stretches.items[MOST_STRETCHES / 2].end);
	}
}

void gpu_take_end_of_file(const struct intake *in)
{
	struct gpu_use *device;

	map_for_each(device, &activity_of(in)->devices)
		device->is_between_files = true;
}

static void add_host(const struct intake *in, struct host_stretch stretch)
{
	struct gpu_activity *activity = activity_of(in);

	if (stretch.end <= stretch.start)
		return;
	if (activity->host.count >= MOST_STRETCHES)
		settle(activity, activity->host.items[MOST_STRETCHES / 2].end);
	stretch.text = keep_text(activity, stretch.text);
	*vec_add(&activity->host) = stretch;
}

/* Ranges that differ only in a number, as those of steps and layers do, are one. */
static const char *without_numbers(struct buffer *scratch, const char *name)
{
	scratch->size = 0;
	for (const char *at = name; *at;) {
		size_t digits =
			at > name && isalnum((unsigned char)at[-1]) ? 0 : strspn(at, "0123456789");

		buffer_add(scratch, digits ? "N" : at, 1);
		at += MAX(digits, 1);
	}
	return buffer_text(scratch);
}

static const char *group_range(const struct intake *in, const char *name)
{
	struct gpu_activity *activity = activity_of(in);
	const char *group = without_numbers(&in->model->scratch, name), **shown;
	bool added;

	if (strcmp(group, name) == 0)
		return name;
	group = keep_text(activity, group);
	shown = map_obtain_text(&activity->range_names, group, sizeof(*shown), &added);
	*shown = added ? keep_text(activity, name) : strcmp(*shown, name) == 0 ? *shown : group;
	return group;
}

const char *gpu_range_name(const struct gpu_activity *activity, const char *range)
{
	const char **shown = map_find_text(&activity->range_names, range);

	return shown ? *shown : range;
}

void gpu_note_host(const struct intake *in, int kind, int64_t start, int64_t end, const char *text)
{
	text = kind == HOST_IN_RANGE ? group_range(in, text) : text;
	add_host(in, (struct host_stretch){ start, end, text, (uint8_t)kind });
}

/* A sample of a running thread is a moment, and stands for the time around it. */
void gpu_note_sample(const struct intake *in, int64_t start, int64_t end, const struct site *site)
{
	int64_t reach = start == end ? in->process->samples.period / 2 : 0;

	add_host(in, (struct host_stretch){ start - reach, end + reach, site->line->where,
					    site->part, true });
}

void gpu_activity_finish(struct gpu_activity *activity)
{
	if (activity)
		settle(activity, INT64_MAX);
}

void gpu_activity_free(struct gpu_activity *activity)
{
	struct gpu_use *device;

	if (!activity)
		return;
	map_for_each(device, &activity->devices) {
		for (enum cover_kind kind = 0; kind < COVER_KINDS; kind++)
			vec_free(&device->covers[kind].stretches);
	}
	map_clear(&activity->devices);
	map_clear(&activity->idle);
	map_clear(&activity->kernels);
	map_clear(&activity->texts);
	map_clear(&activity->range_names);
	vec_free(&activity->steps);
	vec_free(&activity->host);
	free(activity);
}
