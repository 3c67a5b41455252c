/*
 * Reads many hosts one after another, on several threads. Merging them by time would hold a block
 * of each in memory, and would find nothing of a host in the CPU's cache when its turn came again.
 */
#include <pthread.h>
#include <unistd.h>

#include "cli/input.h"
#include "job/shards.h"

#define FEW_HOSTS 32
#define HOSTS_OF_A_SHARD 8 /* or more */
#define MOST_THREADS 16

struct host_captures {
	struct job_host *host;
	VEC(uint32_t) indexes;
};

/* A run of neighbouring hosts. They are merged in order, so threads do not change the answer. */
struct task {
	struct host_captures *first; /* and those after it in their map */
	size_t host_count;
	struct model *shard;
	struct omissions omissions;
	uint64_t events;
	bool is_read;
};

struct tasks {
	struct input *input;
	struct task list[MOST_SHARDS];
	size_t count;
	pthread_mutex_t lock; /* for these two, `is_read` and the input */
	size_t begun, merged;
};

static void read_host(struct task *task, struct trace_stream *stream,
		      struct host_captures *captures)
{
	struct model *shard = task->shard;
	uint64_t events = 0;

	trace_stream_choose(stream, captures->indexes.items, captures->indexes.count);
	for (const struct event *event; (event = trace_stream_next(stream));) {
		if (shard->captures_overlap && model_repeats(shard, event))
			continue;
		model_add(shard, event);
		events += event->type->kind != KIND_COVERAGE;
		if (event->type->kind >= KIND_GAP)
			omissions_add(&task->omissions, event);
	}
	task->events += events;
	shard_end_host(shard, captures->host);
	omissions_forget_processes(&task->omissions);
}

static void merge_task(struct input *input, struct task *task)
{
	shard_merge(input->model, task->shard);
	input->events += task->events;
	omissions_merge(&input->omissions, &task->omissions);
	omissions_free(&task->omissions);
}

/* Hands in a task, which may be NULL. Returns the next, or NULL. */
static struct task *exchange_task(struct tasks *tasks, struct task *read)
{
	struct task *next = NULL;

	pthread_mutex_lock(&tasks->lock);
	if (read)
		read->is_read = true;
	while (tasks->merged < tasks->count && tasks->list[tasks->merged].is_read)
		merge_task(tasks->input, &tasks->list[tasks->merged++]);
	input_show_progress(tasks->input, (double)tasks->merged / (double)tasks->count);
	if (tasks->begun < tasks->count) {
		next = &tasks->list[tasks->begun];
		next->shard = shard_open(tasks->input->model, tasks->begun++, tasks->count);
	}
	pthread_mutex_unlock(&tasks->lock);
	return next;
}

static void *work(void *argument)
{
	struct tasks *tasks = argument;
	struct trace_stream *stream = trace_stream_open(tasks->input->reader);

	for (struct task *task = NULL; (task = exchange_task(tasks, task));) {
		struct host_captures *captures = task->first;

		for (size_t i = 0; i < task->host_count; i++, captures = map_next(captures))
			read_host(task, stream, captures);
	}
	trace_stream_close(stream);
	return NULL;
}

static void list_hosts(struct input *input, struct map *hosts)
{
	for (size_t i = 0; i < trace_reader_capture_count(input->reader); i++) {
		const struct capture_info *info = trace_reader_capture(input->reader, i)->info;
		struct job_host *host = capture_of(input->model, info)->host;
		struct host_captures *captures =
			map_obtain_id(hosts, (uintptr_t)host, sizeof(*captures), NULL);

		captures->host = host;
		*vec_add(&captures->indexes) = info->index;
	}
}

static void plan_tasks(struct tasks *tasks, const struct map *hosts)
{
	struct host_captures *captures;
	size_t number = 0;

	tasks->count = MIN(map_count(hosts) / HOSTS_OF_A_SHARD, MOST_SHARDS);
	map_for_each(captures, hosts) {
		struct task *task = &tasks->list[number++ * tasks->count / map_count(hosts)];

		task->first = task->first ? task->first : captures;
		task->host_count++;
	}
}

/* The caller works too, so a thread that cannot be started only makes it slower. */
static void run_tasks(struct tasks *tasks)
{
	long cpus = sysconf(_SC_NPROCESSORS_ONLN);
	pthread_t threads[MOST_THREADS];
	long started = 0;

	pthread_mutex_init(&tasks->lock, NULL);
	while (started < MIN(cpus, MOST_THREADS) - 1 &&
	       pthread_create(&threads[started], NULL, work, tasks) == 0)
		started++;
	work(tasks);
	while (started)
		pthread_join(threads[--started], NULL);
	pthread_mutex_destroy(&tasks->lock);
}

bool input_read_by_host(struct input *input)
{
	struct tasks tasks = { input };
	struct host_captures *captures;
	struct map hosts = { 0 };

	if (input->filter.active || map_count(&input->model->hosts) <= FEW_HOSTS)
		return false;
	list_hosts(input, &hosts);
	plan_tasks(&tasks, &hosts);
	run_tasks(&tasks);
	shards_finish(input->model);
	map_for_each(captures, &hosts)
		vec_free(&captures->indexes);
	map_clear(&hosts);
	return true;
}
