#include "job/works.h"

#include "job/intake.h"

#define GROUP_LIMIT 256
#define SIGHTING_LIMIT 1024
#define ANCHORS_KEPT 4
#define PERIODS_KEPT 64
/* Further from an anchor than this many collectives, steps are too few to compare with each other.
 */
#define FURTHEST_POSITION 512
/* PyTorch polls each collective as it enqueues it, which says nothing of the GPU. */
#define JUST_ENQUEUED NS_PER_MS

/* The first collective of a group after the anchor that its latest had. */
struct group_position {
	int64_t anchor, first_seq;
};

static int64_t seq_of(const struct event *work)
{
	return event_int(work, FIELD_SEQ, -1);
}

static uint64_t group_key(const struct event *work)
{
	const char *name = event_label(work, FIELD_PG_NAME);

	return hash_bytes(name, strlen(name)) + (uint64_t)event_int(work, FIELD_P2P, 0);
}

/* In c10d::nccl2, sends and receives do not advance the number. */
static bool is_no_later(const struct event *work, const struct event *other)
{
	return seq_of(work) != seq_of(other) ? seq_of(work) < seq_of(other) : work->ts <= other->ts;
}

/* An open one comes again at each checkpoint. One whose completion was lost is older than that. */
static void keep_oldest(struct event **place, const struct event *work)
{
	if (!*place || is_no_later(work, *place) ||
	    (((*place)->flags & EVENT_OPEN) && event_end(*place) < event_end(work) &&
	     (work->flags & EVENT_OPEN)))
		keep_event(place, work);
}

static void drop_if_done(struct event **place, const struct event *completed)
{
	if (*place && is_no_later(*place, completed))
		keep_event(place, NULL);
}

static bool happened_by(const struct event *work, enum field_id field, int64_t time)
{
	return work_time(work, field) != TIME_UNKNOWN && work_time(work, field) <= time;
}

/* Takes the work as it stood at `time`. */
static void follow(struct works *works, const struct event *work, uint64_t key, int64_t time)
{
	struct group_progress *group = map_find_id(&works->groups, key);

	if (!group && map_count(&works->groups) < GROUP_LIMIT)
		group = map_obtain_id(&works->groups, key, sizeof(*group), NULL);
	if (!group)
		return;
	group->key = key;
	if (happened_by(work, FIELD_COMPLETED_NS, time)) {
		if (!event_int(work, FIELD_FAILED, 0) && seq_of(work) < INT64_MAX)
			group->completed = MAX(group->completed, seq_of(work) + 1);
		drop_if_done(&group->first, work);
		drop_if_done(&group->running, work);
		return;
	}
	keep_oldest(&group->first, work);
	if (happened_by(work, FIELD_STARTED_NS, time))
		keep_oldest(&group->running, work);
}

void works_anchor(struct works *works, int64_t time)
{
	if (works->anchors.count) {
		if (works->periods.count == PERIODS_KEPT)
			memmove(works->periods.items, works->periods.items + 1,
				--works->periods.count * sizeof(int64_t));
		*vec_add(&works->periods) =
			time - works->anchors.items[works->anchors.count - 1].time;
	}
	if (works->anchors.count == ANCHORS_KEPT)
		memmove(works->anchors.items, works->anchors.items + 1,
			--works->anchors.count * sizeof(struct anchor));
	*vec_add(&works->anchors) = (struct anchor){ time, TIME_UNKNOWN };
}

/* A completion is often noticed only after the next anchor. */
static const struct anchor *anchor_before(const struct works *works, int64_t time)
{
	for (size_t i = works->anchors.count; i > 0; i--) {
		if (works->anchors.items[i - 1].time <= time)
			return &works->anchors.items[i - 1];
	}
	return NULL;
}

static struct start_sighting sighting_of(struct works *works, const struct event *work,
					 uint64_t group)
{
	const struct anchor *anchor = anchor_before(works, work->ts);
	uint64_t key[] = { group, (uint64_t)seq_of(work), 0 };
	struct start_sighting sighting = { 0,
					   TIME_UNKNOWN,
					   TIME_UNKNOWN,
					   work->ts,
					   work_time(work, FIELD_NOT_STARTED_NS),
					   work_time(work, FIELD_STARTED_NS) };
	struct group_position *position;

	sighting.waited = sighting.started != TIME_UNKNOWN &&
			  work_time(work, FIELD_INCOMPLETE_NS) >=
				  MAX(sighting.started, work->ts + JUST_ENQUEUED);
	if (event_has(work, FIELD_P2P))
		return sighting;
	if (anchor && map_count(&works->positions) < GROUP_LIMIT) {
		position = map_obtain_id(&works->positions, key[0], sizeof(*position), NULL);
		if (position->anchor < anchor->time)
			*position = (struct group_position){ anchor->time, seq_of(work) };
		if (position->anchor == anchor->time &&
		    key[1] - (uint64_t)position->first_seq < FURTHEST_POSITION) {
			key[1] -= (uint64_t)position->first_seq;
			key[2] = 1;
			sighting.anchor = anchor->time;
			sighting.first_launch = anchor->first_launch;
		}
	}
	sighting.key = hash_bytes(key, sizeof(key));
	return sighting;
}

static void drop_sightings(struct works *works, size_t count)
{
	works->sightings.count -= count;
	if (count)
		memmove(works->sightings.items, works->sightings.items + count,
			works->sightings.count * sizeof(struct start_sighting));
}

static void note_sighting(const struct intake *in, uint64_t group)
{
	struct works *works = &in->process->works;
	struct start_sighting sighting = sighting_of(works, in->event, group);

	if (in->history->closed < in->history->warm_from ||
	    (!sighting.waited && sighting.not_started < sighting.enqueued + JUST_ENQUEUED))
		return;
	if (works->sightings.count == SIGHTING_LIMIT)
		drop_sightings(works, SIGHTING_LIMIT / 4);
	*vec_add(&works->sightings) = sighting;
}

/* A watchdog's abort lets the process move again, which must not hide where it stood. */
static bool gives_up(const struct intake *in)
{
	const struct event *work = in->event;

	return event_int(work, FIELD_TIMED_OUT, 0) ||
	       (event_int(work, FIELD_FAILED, 0) && work->dur >= in->model->hang_after_attach);
}

void works_take(const struct intake *in)
{
	const struct event *work = in->event;
	struct job_process *process = in->process;
	struct works *works = &process->works;
	uint64_t key = group_key(work);

	process->shown_sources |= work->type->source_bit;
	works->tells_starts |=
		event_has(work, FIELD_NOT_STARTED_NS) || event_has(work, FIELD_STARTED_NS);
	if (process->attached && (!process->stuck_until || work->ts < process->stuck_until))
		collectives_take_work(in->model, process, work);
	/* A file tells of the others that were pending then only as each of them ends. */
	if (works->given_up && work->ts < process->stuck_until)
		follow(works, work, key, process->stuck_until);
	if (process->stuck_until)
		return;
	follow(works, work, key, INT64_MAX);
	process->collective_failed |=
		event_int(work, FIELD_FAILED, 0) || event_int(work, FIELD_TIMED_OUT, 0);
	if (gives_up(in)) {
		keep_event(&works->given_up, work);
		process->stuck_until = event_end(work);
	} else if (event_has(work, FIELD_COMPLETED_NS) && !(work->flags & EVENT_START_UNKNOWN)) {
		works->count++;
		note_sighting(in, key);
	}
}

void works_start_afresh(struct works *works)
{
	struct group_progress *group;

	map_for_each(group, &works->groups) {
		free(group->first);
		free(group->running);
	}
	map_clear(&works->groups);
	map_clear(&works->positions);
	vec_free(&works->anchors);
	vec_free(&works->periods);
	keep_event(&works->given_up, NULL);
	works->steps_since = 0;
}

void works_trim(struct works *works, size_t most)
{
	drop_sightings(works, works->sightings.count - MIN(works->sightings.count, most));
	vec_shrink(&works->sightings);
	map_clear(&works->positions);
}

void works_forget(struct works *works, int64_t before)
{
	size_t old = 0;

	while (old < works->sightings.count && works->sightings.items[old].enqueued < before)
		old++;
	drop_sightings(works, old);
	if (before == INT64_MAX)
		vec_free(&works->sightings);
}
