/*
 * Gives each moment at which a GPU waited for its host to what the host was doing. As in a step's
 * account, the first part that covers a moment gets it.
 */
#include "job/gpu_activity.h"

#define MOST_IDLE_TIMES 4096
#define MOST_OPEN 64 /* stretches at one moment; beyond that the oldest are passed over */

struct sweep {
	struct gpu_activity *activity;
	const struct host_stretch *next, *end; /* in the order of their starts */
	const struct host_stretch *open[MOST_OPEN];
	size_t open_count;
};

static int compare_starts(const void *left, const void *right)
{
	const struct host_stretch *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(b->end, a->end);
}

static void add_idle(struct gpu_activity *activity, struct idle_time idle)
{
	const uintptr_t key[] = { idle.part, (uintptr_t)(*idle.range ? idle.range : NULL),
				  (uintptr_t)(*idle.resource ? idle.resource : NULL),
				  (uintptr_t)(*idle.where ? idle.where : NULL) };
	bool is_full = map_count(&activity->idle) >= MOST_IDLE_TIMES &&
		       !map_find(&activity->idle, key, sizeof(key));
	struct idle_time *sum = map_obtain(
		&activity->idle, key, is_full ? sizeof(*key) : sizeof(key), sizeof(*sum), NULL);

	idle.time += sum->time;
	*sum = is_full ? (struct idle_time){ idle.part, "", "", "", idle.time } : idle;
}

/* Returns when what is open changes next. */
static int64_t move_to(struct sweep *sweep, int64_t time)
{
	int64_t change = INT64_MAX;
	size_t kept = 0;

	for (size_t i = 0; i < sweep->open_count; i++) {
		if (sweep->open[i]->end > time)
			sweep->open[kept++] = sweep->open[i];
	}
	for (; sweep->next < sweep->end && sweep->next->start <= time; sweep->next++) {
		if (sweep->next->end <= time)
			continue;
		if (kept == MOST_OPEN)
			memmove(sweep->open, sweep->open + 1, --kept * sizeof(void *));
		sweep->open[kept++] = sweep->next;
	}
	sweep->open_count = kept;
	for (size_t i = 0; i < kept; i++)
		change = MIN(change, sweep->open[i]->end);
	return sweep->next < sweep->end ? MIN(change, sweep->next->start) : change;
}

/* What began last is innermost. */
static struct idle_time cause_now(const struct sweep *sweep)
{
	struct idle_time idle = { TIME_OTHER, "", "", "" };
	enum time_part sampled = TIME_OTHER;

	for (size_t i = 0; i < sweep->open_count; i++) {
		const struct host_stretch *stretch = sweep->open[i];

		if (stretch->is_sample) {
			idle.where = *stretch->text ? stretch->text : idle.where;
			sampled = MAX(stretch->kind, TIME_OTHER);
		} else if (stretch->kind == HOST_IN_RANGE) {
			idle.range = stretch->text;
		} else if (stretch->kind < idle.part ||
			   (stretch->kind == idle.part && !*idle.resource)) {
			idle.part = stretch->kind;
			idle.resource = stretch->text;
		}
	}
	idle.part = idle.part == TIME_OTHER && sampled != TIME_POOL ? sampled : idle.part;
	return idle;
}

static void explain_gap(struct sweep *sweep, int64_t start, int64_t end)
{
	while (start < end) {
		int64_t change = move_to(sweep, start);
		struct idle_time idle = cause_now(sweep);

		idle.time = MIN(change, end) - start;
		add_idle(sweep->activity, idle);
		start += idle.time;
	}
}

void explain_idle_gaps(struct gpu_activity *activity, struct gpu_use *device, int64_t until)
{
	const struct cover *busy = &device->covers[COVER_ANYTHING];
	size_t count = activity->host.count;
	struct host_stretch *sorted = xmemdup(activity->host.items, count * sizeof(*sorted));
	struct sweep sweep = { activity, sorted, sorted + count };

	qsort(sorted, count, sizeof(*sorted), compare_starts);
	for (size_t i = 1; i < busy->stretches.count; i++) {
		const struct stretch *before = &busy->stretches.items[i - 1], *after = before + 1;

		if (after->start <= device->settled || after->start > until)
			continue;
		if (activity->has_launches && after->launched <= before->end) {
			add_idle(activity, (struct idle_time){ TIME_PARTS, "", "", "",
							       after->start - before->end });
			device->queued += after->start - before->end;
		} else if (after->launched != AFTER_UNSEEN) {
			explain_gap(&sweep, before->end, after->start);
		}
		device->settled = after->start;
	}
	free(sorted);
}
