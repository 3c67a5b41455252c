/*
 * Reads many hosts one after another, on several threads. Merging them by time would hold a block
 * of each in memory, and would find nothing of a host in the CPU's cache when its turn came again.
 */
#include <pthread.h>
#include <unistd.h>

#include "cli/input.h"
#include "job/shards.h"

#define FEW_HOSTS 32

struct host_captures {
	struct job_host *host;
	VEC(uint32_t) indexes;
	uint64_t bytes;
};

struct reading_thread {
	struct input *input;
	struct host_captures *first; /* and those after it in their map */
	size_t host_count;
	bool shows_progress;
	struct model *shard;
	struct omissions omissions;
	uint64_t events;
	pthread_t thread;
	bool is_started;
};

static void read_host(struct reading_thread *own, struct trace_stream *stream,
		      struct host_captures *captures)
{
	struct model *shard = own->shard;
	uint64_t events = 0;

	trace_stream_choose(stream, captures->indexes.items, captures->indexes.count);
	for (const struct event *event; (event = trace_stream_next(stream));) {
		if (shard->captures_overlap && model_repeats(shard, event))
			continue;
		model_add(shard, event);
		events += event->type->kind != KIND_COVERAGE;
		if (event->type->kind >= KIND_GAP)
			omissions_add(&own->omissions, event);
	}
	own->events += events;
	shard_end_host(shard, captures->host);
	omissions_forget_processes(&own->omissions);
}

static void *read_hosts(void *argument)
{
	struct reading_thread *own = argument;
	struct trace_stream *stream = trace_stream_open(own->input->reader);
	struct host_captures *captures = own->first;

	for (size_t i = 0; i < own->host_count; i++, captures = map_next(captures)) {
		if (own->shows_progress)
			input_show_progress(own->input, (double)i / (double)own->host_count);
		read_host(own, stream, captures);
	}
	trace_stream_close(stream);
	return NULL;
}

/* Returns the bytes of all captures. */
static uint64_t list_hosts(struct input *input, struct map *hosts)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < trace_reader_capture_count(input->reader); i++) {
		const struct capture_status *status = trace_reader_capture(input->reader, i);
		struct job_host *host = capture_of(input->model, status->info)->host;
		struct host_captures *captures =
			map_obtain_id(hosts, (uintptr_t)host, sizeof(*captures), NULL);

		captures->host = host;
		*vec_add(&captures->indexes) = status->info->index;
		captures->bytes += status->file_bytes;
		bytes += status->file_bytes;
	}
	return bytes;
}

/* Each thread gets a run of neighbouring hosts, so the order of the merged model is always theirs.
 */
static void share_out(const struct map *hosts, uint64_t bytes, struct reading_thread *threads,
		      size_t count)
{
	struct host_captures *captures;
	uint64_t before = 0;

	map_for_each(captures, hosts) {
		struct reading_thread *own = &threads[before / (bytes / count + 1)];

		own->first = own->first ? own->first : captures;
		own->host_count++;
		before += captures->bytes;
	}
}

/* The first is the caller's own, as is any that cannot be started. */
static void run_threads(struct reading_thread *threads, size_t count)
{
	threads[0].shows_progress = true;
	for (struct reading_thread *own = threads + 1; own < threads + count; own++)
		own->is_started = pthread_create(&own->thread, NULL, read_hosts, own) == 0;
	for (struct reading_thread *own = threads; own < threads + count; own++) {
		if (own->is_started)
			pthread_join(own->thread, NULL);
		else
			read_hosts(own);
	}
}

static size_t count_threads(void)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);

	return (size_t)MIN(MAX(cpus, 1), MOST_SHARDS);
}

bool input_read_by_host(struct input *input)
{
	struct reading_thread threads[MOST_SHARDS] = { 0 };
	struct model *shards[MOST_SHARDS];
	size_t count = count_threads();
	struct host_captures *captures;
	struct map hosts = { 0 };

	if (input->filter.active || map_count(&input->model->hosts) <= FEW_HOSTS)
		return false;
	share_out(&hosts, list_hosts(input, &hosts), threads, count);
	for (size_t i = 0; i < count; i++) {
		threads[i].input = input;
		threads[i].shard = shards[i] = shard_open(input->model, i, count);
	}
	run_threads(threads, count);
	input_show_progress(input, 1);
	shards_merge(input->model, shards, count);
	for (size_t i = 0; i < count; i++) {
		input->events += threads[i].events;
		omissions_merge(&input->omissions, &threads[i].omissions);
		omissions_free(&threads[i].omissions);
	}
	map_for_each(captures, &hosts)
		vec_free(&captures->indexes);
	map_clear(&hosts);
	return true;
}
