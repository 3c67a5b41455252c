#include "kernel/closer.h"

#include <bpf/libbpf.h>
#include <unistd.h>

#include "base/clock.h"
#include "kernel/mailbox.h"

#define MAX_WORKERS 256
/* Perf events wait for most of their grace periods under one lock, so more would only queue. */
#define MAX_PERF_WORKERS 4
#define WORKER_STACK (256 << 10)

struct queue {
	struct closer *closer;
	size_t max_workers, workers;
	struct links waiting;
	size_t next;
	size_t unfinished;
	bool held;
};

struct closer {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct queue parallel, perf;
};

struct closer *closer_new(void)
{
	struct closer *closer = xcalloc(1, sizeof(*closer));

	*closer = (struct closer){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
				   .parallel = { closer, MAX_WORKERS },
				   .perf = { closer, MAX_PERF_WORKERS } };
	return closer;
}

static void close_link(const struct link *link)
{
	if (link->object)
		bpf_link__destroy(link->object);
	else
		close(link->fd);
	if (link->closed)
		link->closed(link->context);
}

static void *work(void *argument)
{
	struct queue *queue = argument;
	struct closer *closer = queue->closer;

	pthread_mutex_lock(&closer->lock);
	while (queue->next < queue->waiting.count) {
		struct link link = queue->waiting.items[queue->next];

		if (queue->held && !link.urgent) {
			pthread_cond_wait(&closer->changed, &closer->lock);
			continue;
		}
		queue->next++;
		pthread_mutex_unlock(&closer->lock);
		close_link(&link);
		pthread_mutex_lock(&closer->lock);
		queue->unfinished--;
	}
	queue->next = queue->waiting.count = 0;
	if (--queue->workers == 0)
		pthread_cond_broadcast(&closer->changed);
	pthread_mutex_unlock(&closer->lock);
	return NULL;
}

/* Links are closed in the order given, the urgent ones first. */
static void enqueue(struct queue *queue, const struct link *link)
{
	size_t at = queue->waiting.count;

	(void)vec_add(&queue->waiting);
	for (; link->urgent && at > queue->next && !queue->waiting.items[at - 1].urgent; at--)
		queue->waiting.items[at] = queue->waiting.items[at - 1];
	queue->waiting.items[at] = *link;
	queue->unfinished++;
}

/* If no thread can be had, the caller does the work. */
static void start_workers(struct queue *queue)
{
	bool alone = false;
	pthread_t thread;

	pthread_mutex_lock(&queue->closer->lock);
	while (queue->workers < MIN(queue->unfinished, queue->max_workers)) {
		if (thread_start(&thread, "sl-detach", WORKER_STACK, work, queue) < 0) {
			alone = queue->workers == 0;
			queue->workers += alone;
			break;
		}
		pthread_detach(thread);
		queue->workers++;
	}
	pthread_mutex_unlock(&queue->closer->lock);
	if (alone)
		work(queue);
}

void closer_add(struct closer *closer, struct links *links)
{
	pthread_mutex_lock(&closer->lock);
	vec_for_each(link, links)
		enqueue(link->is_perf_uprobe ? &closer->perf : &closer->parallel, link);
	pthread_cond_broadcast(&closer->changed);
	pthread_mutex_unlock(&closer->lock);
	vec_free(links);
	start_workers(&closer->parallel);
	start_workers(&closer->perf);
}

void closer_hold_perf_uprobes(struct closer *closer, bool held)
{
	pthread_mutex_lock(&closer->lock);
	closer->perf.held = held;
	pthread_cond_broadcast(&closer->changed);
	pthread_mutex_unlock(&closer->lock);
}

static bool is_busy(const struct closer *closer)
{
	return closer->parallel.workers || closer->perf.workers;
}

size_t closer_wait(struct closer *closer, int64_t timeout)
{
	struct timespec deadline = to_timespec(clock_now() + timeout);
	size_t left;

	pthread_mutex_lock(&closer->lock);
	while (is_busy(closer) && pthread_cond_clockwait(&closer->changed, &closer->lock,
							 CLOCK_MONOTONIC, &deadline) == 0)
		continue;
	left = is_busy(closer) ? MAX(closer->parallel.unfinished + closer->perf.unfinished, 1) : 0;
	pthread_mutex_unlock(&closer->lock);
	return left;
}

void closer_free(struct closer *closer)
{
	if (!closer)
		return;
	while (closer_wait(closer, NS_PER_S))
		continue;
	vec_free(&closer->parallel.waiting);
	vec_free(&closer->perf.waiting);
	free(closer);
}
