#include "probes/prober.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "capture/state.h"
#include "probes/probes.h"

enum job_kind {
	JOB_PREDICT,
	JOB_MAP,
	JOB_FORK,
	JOB_MARK,
	JOB_STEER,
	JOB_REVIEW,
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
	enum probe_wish wish;
	enum process_trait trait;
	struct map oldest_calls;
};

struct prober {
	struct probes probes;
	struct mailbox jobs;
	pthread_t thread;
	bool running, gathering;
	struct messages gathered;
	atomic_bool review_waits;

	pthread_mutex_t lock;
	pthread_cond_t progressed;
	uint64_t asked, done;
};

static void run_job(struct prober *prober, struct job *job)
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
	case JOB_MARK:
		probes_mark(&prober->probes, job->request.image, job->trait);
		break;
	case JOB_STEER:
		probes_steer(&prober->probes, job->request.image, job->source, job->group,
			     job->wish);
		break;
	case JOB_REVIEW:
		probes_review(&prober->probes, job->request.time, &job->oldest_calls);
		prober->review_waits = false;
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

static void run_jobs(struct prober *prober, const struct messages *jobs, bool endings)
{
	for (size_t i = 0; i < jobs->count; i++) {
		struct job *job = jobs->items[i];

		if ((job->kind == JOB_RELEASE || job->kind == JOB_STOP) == endings)
			run_job(prober, job);
	}
	probes_apply(&prober->probes);
}

static void *work(void *argument)
{
	struct prober *prober = argument;
	bool stop = false;

	while (!stop) {
		struct messages jobs = mailbox_take(&prober->jobs, true);

		mark_the_ended(&jobs);
		/* Endings come last, so that a brief process still hears that it went unprobed. */
		run_jobs(prober, &jobs, false);
		run_jobs(prober, &jobs, true);
		for (size_t i = 0; i < jobs.count; i++) {
			struct job *job = jobs.items[i];

			stop |= job->kind == JOB_STOP;
			binary_put(job->binary);
			map_clear(&job->oldest_calls);
			free(job);
		}
		pthread_mutex_lock(&prober->lock);
		prober->done += jobs.count;
		pthread_cond_broadcast(&prober->progressed);
		pthread_mutex_unlock(&prober->lock);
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
	rc = probes_init(&prober->probes, capture);
	if (rc == 0)
		rc = thread_start(&prober->thread, "sl-probe", 0, work, prober);
	prober->running = rc == 0;
	return rc;
}

static void ask(struct prober *prober, struct job job)
{
	pthread_mutex_lock(&prober->lock);
	prober->asked++;
	*vec_add(&prober->gathered) = xmemdup(&job, sizeof(job));
	if (!prober->gathering)
		mailbox_send_all(&prober->jobs, &prober->gathered);
	pthread_mutex_unlock(&prober->lock);
}

void prober_gather(struct prober *prober, bool gathering)
{
	if (!prober)
		return;
	pthread_mutex_lock(&prober->lock);
	prober->gathering = gathering;
	mailbox_send_all(&prober->jobs, &prober->gathered);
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
	ask(prober, (struct job){ JOB_FORK, request_for(child, time, REASON_FORK), parent->image });
}

/* A process that has ended may have been released, and would then be remembered for ever. */
void prober_mark(struct prober *prober, const struct traced_process *process,
		 enum process_trait trait)
{
	if (!process->ended)
		ask(prober, (struct job){ JOB_MARK, { process->image }, .trait = trait });
}

void prober_steer(struct prober *prober, const struct traced_process *process,
		  enum source_id source, enum probe_group group, enum probe_wish wish)
{
	if (!process->ended)
		ask(prober, (struct job){ JOB_STEER,
					  { process->image },
					  .source = source,
					  .group = group,
					  .wish = wish });
}

void prober_review(struct prober *prober, int64_t now, struct map *oldest_calls)
{
	if (atomic_exchange(&prober->review_waits, true))
		map_clear(oldest_calls);
	else
		ask(prober,
		    (struct job){ JOB_REVIEW, { .time = now }, .oldest_calls = *oldest_calls });
}

void prober_release(struct prober *prober, const struct traced_process *process, int64_t time)
{
	ask(prober, (struct job){ JOB_RELEASE, request_for(process, time, NULL) });
}

bool prober_settle(struct prober *prober, int64_t timeout)
{
	struct timespec deadline = to_timespec(clock_now() + timeout);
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

bool prober_stop(struct prober *prober, int64_t timeout)
{
	struct timespec deadline = to_timespec(clock_now() + timeout);

	if (!prober || !prober->running)
		return true;
	prober->probes.given_up = true;
	if (!atomic_exchange(&prober->probes.unheard, true))
		ask(prober, (struct job){ JOB_STOP });
	prober->running =
		pthread_clockjoin_np(prober->thread, NULL, CLOCK_MONOTONIC, &deadline) != 0;
	return !prober->running;
}

void prober_free(struct prober *prober)
{
	if (!prober)
		return;
	while (!prober_stop(prober, NS_PER_S))
		continue;
	probes_free(&prober->probes);
	mailbox_destroy(&prober->jobs);
	free(prober);
}

const struct call_plan *prober_plan(const struct prober *prober, uint32_t spec)
{
	return spec < CALL_SPECS ? prober->probes.planner.by_spec[spec] : NULL;
}
