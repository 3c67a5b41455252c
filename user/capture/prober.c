#include "capture/prober.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "capture/probes.h"
#include "capture/state.h"

enum job_kind {
	JOB_PREDICT,
	JOB_MAP,
	JOB_FORK,
	JOB_STEER,
	JOB_RELEASE,
	JOB_STOP,
};

struct job {
	enum job_kind kind;
	struct probe_request request;
	uint64_t parent;
	struct binary *binary; /* a reference */
	enum source_id source;
	enum probe_group group;
	int64_t live_for;
};

struct prober {
	struct probes probes;
	struct mailbox jobs;
	pthread_t thread;
	bool running;

	pthread_mutex_t lock;
	pthread_cond_t progressed;
	uint64_t asked, done;
};

static void steer(struct prober *prober, const struct job *job)
{
	const struct timespec window = { job->live_for / NS_PER_S, job->live_for % NS_PER_S };

	probes_steer(&prober->probes, &job->request, job->source, job->group, job->live_for > 0);
	if (job->live_for == 0 || job->live_for == INT64_MAX)
		return;
	nanosleep(&window, NULL);
	probes_steer(&prober->probes, &job->request, job->source, job->group, false);
}

static void run_job(struct prober *prober, const struct job *job)
{
	switch (job->kind) {
	case JOB_PREDICT:
		probes_predict(&prober->probes, job->binary);
		break;
	case JOB_MAP:
		probes_map(&prober->probes, &job->request, job->binary);
		break;
	case JOB_FORK:
		probes_fork(&prober->probes, &job->request, job->parent);
		break;
	case JOB_STEER:
		steer(prober, job);
		break;
	case JOB_RELEASE:
		probes_release(&prober->probes, job->request.image);
		break;
	case JOB_STOP:
		probes_release_all(&prober->probes);
		break;
	}
}

/* A process that has already ended, as most do between fork and exec, is not worth probing. */
static void mark_the_ended(struct messages *jobs)
{
	struct map ended = { 0 };

	for (size_t i = jobs->count; i-- > 0;) {
		struct job *job = jobs->items[i];

		if (job->kind == JOB_RELEASE)
			map_obtain_id(&ended, job->request.image, 0, NULL);
		job->request.ended = map_find_id(&ended, job->request.image) != NULL;
	}
	map_clear(&ended);
}

static void *work(void *argument)
{
	struct prober *prober = argument;
	bool stop = false;

	while (!stop) {
		struct messages jobs = mailbox_take(&prober->jobs, true);

		mark_the_ended(&jobs);
		for (size_t i = 0; i < jobs.count; i++) {
			struct job *job = jobs.items[i];

			run_job(prober, job);
			stop |= job->kind == JOB_STOP;
			binary_put(job->binary);
			free(job);
			pthread_mutex_lock(&prober->lock);
			prober->done++;
			pthread_cond_broadcast(&prober->progressed);
			pthread_mutex_unlock(&prober->lock);
		}
		vec_free(&jobs);
	}
	return NULL;
}

int prober_start(struct prober **started, struct capture *capture)
{
	struct prober *prober = *started = xcalloc(1, sizeof(*prober));
	int rc;

	pthread_mutex_init(&prober->lock, NULL);
	pthread_cond_init(&prober->progressed, NULL);
	mailbox_init(&prober->jobs);
	probes_init(&prober->probes, capture);
	rc = thread_start(&prober->thread, "sl-probe", 0, work, prober);
	prober->running = rc == 0;
	return rc;
}

static void ask(struct prober *prober, struct job job)
{
	pthread_mutex_lock(&prober->lock);
	prober->asked++;
	mailbox_send(&prober->jobs, xmemdup(&job, sizeof(job)));
	pthread_mutex_unlock(&prober->lock);
}

static struct probe_request request_for(const struct traced_process *process, int64_t time,
					const char *reason)
{
	return (struct probe_request){ process->image, time, reason, process->seccomp };
}

void prober_predict(struct prober *prober, struct binary *binary)
{
	ask(prober, (struct job){ JOB_PREDICT, .binary = binary_get(binary) });
}

void prober_map(struct prober *prober, const struct traced_process *process, struct binary *binary,
		int64_t time, const char *reason)
{
	ask(prober, (struct job){ JOB_MAP, request_for(process, time, reason),
				  .binary = binary_get(binary) });
}

void prober_fork(struct prober *prober, const struct traced_process *child,
		 const struct traced_process *parent, int64_t time)
{
	ask(prober, (struct job){ JOB_FORK, request_for(child, time, "fork"), parent->image });
}

void prober_steer(struct prober *prober, const struct traced_process *process,
		  enum source_id source, enum probe_group group, int64_t live_for, int64_t time)
{
	ask(prober, (struct job){ JOB_STEER, request_for(process, time, NULL), .source = source,
				  .group = group, .live_for = live_for });
}

void prober_release(struct prober *prober, const struct traced_process *process, int64_t time)
{
	ask(prober, (struct job){ JOB_RELEASE, request_for(process, time, NULL) });
}

bool prober_settle(struct prober *prober, int64_t timeout)
{
	int64_t until = clock_now() + timeout;
	struct timespec deadline = { until / NS_PER_S, until % NS_PER_S };
	uint64_t asked;
	bool settled;

	pthread_mutex_lock(&prober->lock);
	asked = prober->asked;
	while (prober->done < asked && pthread_cond_clockwait(&prober->progressed, &prober->lock,
							      CLOCK_MONOTONIC, &deadline) == 0)
		continue;
	settled = prober->done >= asked;
	pthread_mutex_unlock(&prober->lock);
	return settled;
}

void prober_give_up(struct prober *prober)
{
	prober->probes.given_up = true;
}

void prober_stop(struct prober *prober)
{
	if (!prober || !prober->running)
		return;
	prober->probes.given_up = prober->probes.unheard = true;
	ask(prober, (struct job){ JOB_STOP });
	pthread_join(prober->thread, NULL);
	prober->running = false;
}

void prober_free(struct prober *prober)
{
	if (!prober)
		return;
	prober_stop(prober);
	probes_free(&prober->probes);
	mailbox_destroy(&prober->jobs);
	free(prober);
}

const struct call_plan *prober_plan(const struct prober *prober, uint32_t spec)
{
	return spec < CALL_SPECS ? prober->probes.planner.by_spec[spec] : NULL;
}
