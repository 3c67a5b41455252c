#include "sources/hardware/sampler.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"

/* Reading eight InfiniBand ports is a hundred queries of their firmware. */
#define PATIENCE (400 * NS_PER_MS)

enum stage {
	STAGE_STARTING,
	STAGE_WAITING,
	STAGE_ENDED
};

struct sampler {
	atomic_int references;
	void (*run)(struct sampler *sampler);
	enum source_id source;
	int64_t origin; /* the capture's time 0, on the monotonic clock */
	int wake_fd;
	const char *state;
	atomic_bool in_demand, stopping;

	pthread_mutex_t lock;
	pthread_cond_t progress;
	enum stage stage;
	struct capture *capture; /* NULL once abandoned */
};

static void release(struct sampler *sampler)
{
	if (--sampler->references)
		return;
	close(sampler->wake_fd);
	pthread_cond_destroy(&sampler->progress);
	pthread_mutex_destroy(&sampler->lock);
	free(sampler);
}

static void reach(struct sampler *sampler, enum stage stage)
{
	pthread_mutex_lock(&sampler->lock);
	sampler->stage = stage;
	pthread_cond_signal(&sampler->progress);
	pthread_mutex_unlock(&sampler->lock);
}

static void *run_thread(void *context)
{
	struct sampler *sampler = context;

	sampler->run(sampler);
	reach(sampler, STAGE_ENDED);
	release(sampler);
	return NULL;
}

/* Returns false if patience ran out. */
static bool await_stage(struct sampler *sampler, enum stage stage)
{
	int64_t limit = clock_now() + PATIENCE;
	struct timespec deadline = { limit / NS_PER_S, limit % NS_PER_S };
	int code = 0;

	pthread_mutex_lock(&sampler->lock);
	while (sampler->stage < stage && !code)
		code = pthread_cond_clockwait(&sampler->progress, &sampler->lock, CLOCK_MONOTONIC,
					      &deadline);
	pthread_mutex_unlock(&sampler->lock);
	return !code;
}

int sampler_start(struct sampler **made, struct capture *capture, enum source_id source,
		  void (*run)(struct sampler *sampler), struct error *err)
{
	struct sampler *sampler = xcalloc(1, sizeof(*sampler));
	sigset_t all, before;
	pthread_t thread;
	int code;

	*sampler = (struct sampler){
		.references = 2,
		.run = run,
		.source = source,
		.origin = clock_now() - capture_now(capture),
		.wake_fd = eventfd(0, EFD_CLOEXEC),
		.state = "",
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.progress = PTHREAD_COND_INITIALIZER,
		.capture = capture,
	};
	code = sampler->wake_fd < 0 ? EMFILE : 0;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (!code)
		code = pthread_create(&thread, NULL, run_thread, sampler);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (code) {
		sampler->references = 1;
		release(sampler);
		return error_set_errno(err, code, "cannot start a thread to read counters");
	}
	pthread_detach(thread);
	await_stage(sampler, STAGE_WAITING);
	*made = sampler;
	return 0;
}

void sampler_stop(void *state)
{
	struct sampler **held = state, *sampler = *held;

	if (!sampler)
		return;
	sampler->stopping = true;
	eventfd_write(sampler->wake_fd, 1);
	if (!await_stage(sampler, STAGE_ENDED))
		sampler_cover(sampler, STATE_FAILED, "the last reading did not return in time");
	pthread_mutex_lock(&sampler->lock);
	sampler->capture = NULL;
	pthread_mutex_unlock(&sampler->lock);
	release(sampler);
	*held = NULL;
}

void sampler_set_demand(struct sampler *sampler, bool demand)
{
	if (atomic_exchange(&sampler->in_demand, demand) != demand)
		eventfd_write(sampler->wake_fd, 1);
}

bool sampler_in_demand(const struct sampler *sampler)
{
	return sampler->in_demand;
}

bool sampler_wait(struct sampler *sampler, struct pollfd *fds, size_t count, int timeout_ms)
{
	struct pollfd all[SAMPLER_MAX_FDS + 1] = { { sampler->wake_fd, POLLIN } };

	reach(sampler, STAGE_WAITING);
	for (size_t i = 0; i < count; i++)
		all[i + 1] = (struct pollfd){ fds[i].fd, fds[i].events };
	poll(all, count + 1, sampler->stopping ? 0 : timeout_ms);
	for (size_t i = 0; i < count; i++)
		fds[i] = all[i + 1];
	if (all[0].revents)
		eventfd_read(sampler->wake_fd, &(eventfd_t){ 0 });
	return !sampler->stopping;
}

int64_t sampler_now(const struct sampler *sampler)
{
	return clock_now() - sampler->origin;
}

void sampler_post(struct sampler *sampler, const struct event *event)
{
	pthread_mutex_lock(&sampler->lock);
	if (sampler->capture)
		capture_post(sampler->capture, event);
	pthread_mutex_unlock(&sampler->lock);
}

void sampler_cover(struct sampler *sampler, const char *state, const char *detail)
{
	pthread_mutex_lock(&sampler->lock);
	if (sampler->capture && strcmp(sampler->state, state) != 0)
		capture_cover(sampler->capture, sampler->source, state, detail);
	sampler->state = state;
	pthread_mutex_unlock(&sampler->lock);
}

void sampler_cover_idle(struct sampler *sampler, const char *reason)
{
	pthread_mutex_lock(&sampler->lock);
	if (sampler->capture)
		capture_cover(sampler->capture, sampler->source, STATE_ABSENT, reason);
	sampler->state = "";
	pthread_mutex_unlock(&sampler->lock);
}
