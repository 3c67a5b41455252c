#include "capture/closer.h"

#include <bpf/libbpf.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/mailbox.h"

#define MAX_WORKERS 256
#define WORKER_STACK (256 << 10)

struct closer {
	pthread_mutex_t lock;
	pthread_cond_t idle;
	struct links waiting;
	size_t next; /* closed in the order given, so that callers can put the costly first */
	size_t unfinished, workers;
};

struct closer *closer_new(void)
{
	struct closer *closer = xcalloc(1, sizeof(*closer));

	*closer = (struct closer){ PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
	return closer;
}

static void *work(void *argument)
{
	struct closer *closer = argument;

	pthread_mutex_lock(&closer->lock);
	while (closer->next < closer->waiting.count) {
		struct link link = closer->waiting.items[closer->next++];

		pthread_mutex_unlock(&closer->lock);
		if (link.object)
			bpf_link__destroy(link.object);
		else
			close(link.fd);
		pthread_mutex_lock(&closer->lock);
		closer->unfinished--;
	}
	closer->next = closer->waiting.count = 0;
	if (--closer->workers == 0)
		pthread_cond_broadcast(&closer->idle);
	pthread_mutex_unlock(&closer->lock);
	return NULL;
}

void closer_add(struct closer *closer, struct links *links)
{
	bool alone = false;
	pthread_t thread;

	pthread_mutex_lock(&closer->lock);
	vec_for_each(link, links)
		*vec_add(&closer->waiting) = *link;
	closer->unfinished += links->count;
	while (closer->workers < MIN(closer->unfinished, MAX_WORKERS)) {
		if (thread_start(&thread, "sl-detach", WORKER_STACK, work, closer) < 0) {
			alone = closer->workers == 0;
			closer->workers += alone;
			break;
		}
		pthread_detach(thread);
		closer->workers++;
	}
	pthread_mutex_unlock(&closer->lock);
	vec_free(links);
	if (alone)
		work(closer);
}

size_t closer_wait(struct closer *closer, int64_t timeout)
{
	int64_t until = clock_now() + timeout;
	struct timespec deadline = { until / NS_PER_S, until % NS_PER_S };
	size_t left;

	pthread_mutex_lock(&closer->lock);
	while (closer->workers && pthread_cond_clockwait(&closer->idle, &closer->lock,
							 CLOCK_MONOTONIC, &deadline) == 0)
		continue;
	left = closer->workers ? MAX(closer->unfinished, 1) : 0;
	pthread_mutex_unlock(&closer->lock);
	return left;
}

void closer_free(struct closer *closer)
{
	if (!closer)
		return;
	while (closer_wait(closer, NS_PER_S))
		continue;
	vec_free(&closer->waiting);
	free(closer);
}
