#include "job/shards.h"

/* What all hosts together may keep, whatever their number. */
#define STEP_BYTES ((size_t)640 << 20)
#define SIGHTING_BYTES ((size_t)64 << 20)
#define READING_BYTES ((size_t)16 << 20)
#define SPARE_SLOTS (1 << 17) /* for the model and each open shard: all meet the whole sequence */

#define FEWEST_SIGHTINGS 64
#define SMALLEST_STEP 128 /* bytes, when it is packed */
#define MOST_OPEN_STEPS (1 << 17)

static size_t host_share(const struct model *shard, size_t bytes)
{
	return bytes / MAX(map_count(&shard->hosts), 1);
}

/* steps_make_room() drops a quarter at a time, and what it leaves is to fill the host's share. */
static void begin_host(struct model *shard)
{
	size_t steps = host_share(shard, STEP_BYTES) / SMALLEST_STEP * 4 / 3;

	shard->step_budget = shard->step_count + MIN(steps, MOST_OPEN_STEPS);
}

struct model *shard_open(struct model *model, size_t number, size_t count)
{
	struct model *shard = xcalloc(1, sizeof(*shard));

	shard->is_shard = true;
	shard->hang_after = model->hang_after;
	shard->hang_after_attach = model->hang_after_attach;
	shard->reader = model->reader;
	shard->has_gpu_work = model->has_gpu_work;
	shard->captures_overlap = model->captures_overlap;
	/* It adds to neither map, and changes only its own hosts. */
	shard->hosts = model->hosts;
	shard->captures = model->captures;
	code_lines_share(&shard->lines, &model->lines);
	shard->process_serial = (uint32_t)(number * (UINT32_MAX / count));
	shard->spare_slots = SPARE_SLOTS;
	begin_host(shard);
	return shard;
}

/* The processes of a host share its room by what they would take. */
void shard_end_host(struct model *shard, struct job_host *host)
{
	struct job_process *first = model_first_unread(shard), *process;
	size_t step_bytes = host_share(shard, STEP_BYTES), steps = 0, sighted = 0;
	size_t sightings = host_share(shard, SIGHTING_BYTES) / sizeof(struct start_sighting);
	int64_t met_at = 0;

	model_checkpoint(shard);
	for (process = first; process; process = map_next(process)) {
		steps += process->history.steps.count;
		sighted += process->works.sightings.count > 0;
	}
	for (process = first; process; process = map_next(process)) {
		history_pack(shard, &process->history,
			     step_bytes * process->history.steps.count / MAX(steps, 1));
		works_trim(&process->works, MAX(sightings / MAX(sighted, 1), FEWEST_SIGHTINGS));
		samples_trim(&process->samples);
		vec_shrink(&process->footprints.list);
		process->met_at = met_at = MAX(met_at, process->met_at);
		shard->last_read = process;
	}
	devices_trim(host, host_share(shard, READING_BYTES));
	begin_host(shard);
}

static void move_all(struct map *to, struct map *from)
{
	void *value;

	map_for_each(value, from)
		map_move(to, from, value);
}

void shard_merge(struct model *model, struct model *shard)
{
	if (!model->was_sharded)
		model->spare_slots = SPARE_SLOTS;
	model->was_sharded = true;
	move_all(&model->processes, &shard->processes);
	move_all(&model->threads, &shard->threads);
	move_all(&model->records, &shard->records);
	move_all(&model->identities, &shard->identities);
	collectives_merge(model, shard);
	vec_for_each(failure, &shard->failures)
		*vec_add(&model->failures) = *failure;
	model->step_count += shard->step_count;
	model->process_serial = shard->process_serial;
	vec_free(&shard->failures);
	code_lines_free(&shard->lines);
	buffer_free(&shard->scratch);
	free(shard);
}

static int compare_failures(const void *left, const void *right)
{
	const struct job_failure *a = left, *b = right;

	return a->time != b->time ? COMPARE(a->time, b->time)
				  : COMPARE(a->process->index, b->process->index);
}

/* The times at which one job was seen to fail. */
static span_set *failures_of(struct model *model, struct map *by_job,
			     const struct job_process *process)
{
	struct buffer *key = &model->scratch;

	key->size = 0;
	buffer_printf(key, "%d %s", process->restarts, process->job_name);
	return map_obtain(by_job, key->data, key->size, sizeof(span_set), NULL);
}

/*
 * A failure ends the standstill of its whole job, but a shard could tell only its own host. As
 * there, one that follows another, with no progress between, is a consequence and does not count.
 */
static void spread_failures(struct model *model)
{
	struct job_process *process;
	struct map by_job = { 0 };
	span_set *times;

	vec_sort(&model->failures, compare_failures);
	vec_for_each(failure, &model->failures) {
		times = failures_of(model, &by_job, failure->process);
		if (!spans_overlap(times, failure->last_progress, failure->time))
			*vec_add(times) = (struct span){ failure->time, failure->time };
	}
	map_for_each(process, &model->processes) {
		int64_t *over_at = &process->standstill.over_at, time;
		size_t at;

		times = failures_of(model, &by_job, process);
		at = spans_find(times, process->last_progress);
		time = at < times->count ? times->items[at].first : 0;
		if (time && !(process->ended && process->end < time))
			*over_at = *over_at ? MIN(*over_at, time) : time;
	}
	map_for_each(times, &by_job)
		vec_free(times);
	map_clear(&by_job);
	vec_free(&model->failures);
}

static int compare_meetings(const void *left, const void *right)
{
	return COMPARE(((const struct job_process *)left)->met_at,
		       ((const struct job_process *)right)->met_at);
}

void shards_finish(struct model *model)
{
	/* The attempts of a job are told apart by the order in which their processes came. */
	map_sort(&model->processes, compare_meetings);
	spread_failures(model);
}

void describe_shards(const struct model *model, struct buffer *out)
{
	const struct communicator *comm;

	map_for_each(comm, &model->comms) {
		if (model->was_sharded && comm->has_uncompared) {
			buffer_add_text(
				out,
				"there were more collectives than are kept, so only the later ones were compared between hosts.\n");
			return;
		}
	}
}
