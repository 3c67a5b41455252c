/*
 * No thread runs the work. Each operation is given its end on the monotonic clock as soon as that
 * can be known, and is complete once the clock has passed it. So the device uses no CPU, and its
 * time stays exact when the CPUs are busy.
 */
#include "device.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common.h"
#include "faults.h"

#define LAST_SPECIAL_STREAM 2
#define DEPTH 1024 /* a launch blocks while its stream holds this many unfinished operations */
#define NAP_NS 200000
#define SPIN_NS 20000 /* between two looks at an end that is not known yet */

struct CUstream_st {
	uint64_t queued, timed; /* counts of operations */
	uint64_t clock;		/* the end of the last one that is timed */
	_Atomic(CUgraph) capture;
	int last_node;
	CUstream next;
	struct entry {
		struct work work;
		uint64_t queued_at, end;
	} entries[DEPTH];
};

/* What is waited for: a mark, or else the first `count` operations of a stream. */
struct goal {
	const struct mark *mark;
	CUstream stream;
	uint64_t count;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUstream_st default_stream;
static CUstream streams = &default_stream;
static CUevent spare_events;
static atomic_uint changes, sleepers;
static atomic_bool sleeps_to_wait;

static CUstream resolve(CUstream stream)
{
	return (uintptr_t)stream <= LAST_SPECIAL_STREAM ? &default_stream : stream;
}

/* In a futex too, so that the system call does not give away which rank's kernel never ends. */
static void sleep_until(uint64_t end)
{
	struct timespec time = { end / SIM_NS_PER_S, end % SIM_NS_PER_S };
	sem_t never_posted;

	sem_init(&never_posted, 0, 0);
	sem_clockwait(&never_posted, CLOCK_MONOTONIC, &time);
}

static bool time_next(CUstream stream)
{
	struct entry *entry = &stream->entries[stream->timed % DEPTH];

	if (stream->timed == stream->queued)
		return false;
	entry->end = work_end(&entry->work, sim_later(stream->clock, entry->queued_at));
	if (entry->end == SIM_UNKNOWN)
		return false;
	stream->clock = entry->end;
	stream->timed++;
	return true;
}

/* Times all that can be timed. This, and what follows up to unlock(), needs the lock. */
static void advance(void)
{
	unsigned before = changes, seen;

	do {
		seen = changes;
		for (CUstream stream = streams; stream; stream = stream->next)
			while (time_next(stream))
				changes++;
	} while (seen != changes);
	if (before != changes && sleepers)
		syscall(SYS_futex, &changes, FUTEX_WAKE_PRIVATE, INT_MAX, NULL);
}

static uint64_t end_of(struct goal goal)
{
	if (goal.mark)
		return goal.mark->time;
	if (!goal.count || goal.count + DEPTH <= goal.stream->queued)
		return 0;
	if (goal.count > goal.stream->timed)
		return SIM_UNKNOWN;
	return goal.stream->entries[(goal.count - 1) % DEPTH].end;
}

static CUresult query(struct goal goal)
{
	if (end_of(goal) == SIM_UNKNOWN)
		advance();
	return end_of(goal) <= sim_now() ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

/* Gives up the lock until `end`, or until that may have become known. */
static void pass_time(uint64_t end)
{
	unsigned seen = changes;

	sleepers += sleeps_to_wait && end == SIM_UNKNOWN;
	pthread_mutex_unlock(&lock);
	if (!sleeps_to_wait) {
		if (end == SIM_UNKNOWN)
			end = sim_now() + SPIN_NS;
		while (sim_now() < sim_earlier(end, faults_broken_at()))
			continue;
	} else if (end == SIM_UNKNOWN) {
		syscall(SYS_futex, &changes, FUTEX_WAIT_PRIVATE, seen, NULL);
		sleepers--;
	} else {
		sleep_until(end);
	}
	pthread_mutex_lock(&lock);
}

static CUresult wait_for(struct goal goal)
{
	while (query(goal) && !faults_sticky_error())
		pass_time(sim_earlier(end_of(goal), faults_broken_at()));
	return faults_sticky_error();
}

static CUresult enqueue(CUstream stream, const struct work *work)
{
	struct entry *entry;

	/* Another thread may take the free place while this one waits. */
	for (uint64_t seen = 0; stream->queued >= DEPTH && seen != stream->queued;) {
		CUresult error;

		seen = stream->queued;
		error = wait_for((struct goal){ .stream = stream, .count = seen - DEPTH + 1 });
		if (error)
			return error;
	}
	entry = &stream->entries[stream->queued++ % DEPTH];
	*entry = (struct entry){ .work = *work, .queued_at = sim_now() };
	work_queue(&entry->work, false);
	advance();
	return CUDA_SUCCESS;
}

static CUresult capture(CUstream stream, const struct work *work, int also_after)
{
	stream->last_node = graph_add(stream->capture, work, stream->last_node, also_after);
	return CUDA_SUCCESS;
}

static CUresult submit(CUstream stream, const struct work *work)
{
	return stream->capture ? capture(stream, work, GRAPH_NO_NODE) : enqueue(stream, work);
}

static CUresult unlock(CUresult result)
{
	pthread_mutex_unlock(&lock);
	return result;
}

void sim_advance(void)
{
	pthread_mutex_lock(&lock);
	advance();
	pthread_mutex_unlock(&lock);
}

CUstream device_new_stream(void)
{
	CUstream stream = sim_allocate(sizeof(*stream));

	pthread_mutex_lock(&lock);
	stream->next = streams;
	streams = stream;
	pthread_mutex_unlock(&lock);
	return stream;
}

CUevent device_new_event(void)
{
	CUevent event;

	pthread_mutex_lock(&lock);
	event = spare_events ? spare_events : sim_allocate(sizeof(*event));
	spare_events = event->next_spare;
	pthread_mutex_unlock(&lock);
	return event;
}

void device_free_event(CUevent event)
{
	pthread_mutex_lock(&lock);
	mark_release(event->mark);
	*event = (struct CUevent_st){ .next_spare = spare_events };
	spare_events = event;
	pthread_mutex_unlock(&lock);
}

CUresult device_submit(CUstream stream, const struct work *work)
{
	pthread_mutex_lock(&lock);
	return unlock(submit(resolve(stream), work));
}

CUresult device_record_event(CUstream stream, CUevent event, bool external)
{
	struct work work = { .type = WORK_RECORD, .event.handle = event };

	stream = resolve(stream);
	pthread_mutex_lock(&lock);
	if (!stream->capture || external)
		return unlock(submit(stream, &work));
	event->graph = stream->capture;
	event->node = stream->last_node;
	return unlock(CUDA_SUCCESS);
}

CUresult device_await_event(CUstream stream, CUevent event, bool external)
{
	struct work work = { .type = WORK_AWAIT, .event.handle = event };

	stream = resolve(stream);
	pthread_mutex_lock(&lock);
	if (external || (!event->graph && !stream->capture))
		return unlock(submit(stream, &work));
	if (!event->graph || graph_is_closed(event->graph))
		return unlock(CUDA_SUCCESS);
	if (!stream->capture) {
		stream->capture = event->graph;
		stream->last_node = GRAPH_NO_NODE;
	}
	if (stream->capture != event->graph)
		return unlock(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	return unlock(capture(stream, &(struct work){ .type = WORK_NOTHING }, event->node));
}

CUresult device_begin_capture(CUstream stream)
{
	stream = resolve(stream);
	pthread_mutex_lock(&lock);
	if (stream->capture || stream == &default_stream)
		return unlock(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	stream->capture = graph_new();
	stream->last_node = GRAPH_NO_NODE;
	return unlock(CUDA_SUCCESS);
}

CUresult device_end_capture(CUstream stream, CUgraph *graph)
{
	pthread_mutex_lock(&lock);
	*graph = resolve(stream)->capture;
	if (!*graph)
		return unlock(CUDA_ERROR_INVALID_VALUE);
	for (CUstream joined = streams; joined; joined = joined->next)
		if (joined->capture == *graph)
			joined->capture = NULL;
	graph_close(*graph);
	return unlock(CUDA_SUCCESS);
}

CUgraph device_capture(CUstream stream)
{
	return resolve(stream)->capture;
}

CUresult device_query_stream(CUstream stream)
{
	stream = resolve(stream);
	pthread_mutex_lock(&lock);
	if (stream->capture)
		return unlock(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	return unlock(query((struct goal){ .stream = stream, .count = stream->queued }));
}

CUresult device_event_time(CUevent event, uint64_t *time)
{
	struct goal goal = { 0 };
	CUresult result;

	pthread_mutex_lock(&lock);
	goal.mark = event->mark;
	result = event->graph ? CUDA_ERROR_CAPTURED_EVENT : query(goal);
	*time = end_of(goal);
	return unlock(result);
}

CUresult device_wait_for_stream(CUstream stream)
{
	stream = resolve(stream);
	pthread_mutex_lock(&lock);
	if (stream->capture)
		return unlock(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
	return unlock(wait_for((struct goal){ .stream = stream, .count = stream->queued }));
}

CUresult device_wait_for_event(CUevent event)
{
	struct mark *mark;
	CUresult result;

	pthread_mutex_lock(&lock);
	if (event->graph)
		return unlock(CUDA_ERROR_CAPTURED_EVENT);
	mark = mark_hold(event->mark);
	result = wait_for((struct goal){ .mark = mark });
	mark_release(mark);
	return unlock(result);
}

CUresult device_wait_for_all(void)
{
	CUresult result = CUDA_SUCCESS;

	pthread_mutex_lock(&lock);
	for (CUstream stream = streams; stream && !result; stream = stream->next)
		result = wait_for((struct goal){ .stream = stream, .count = stream->queued });
	return unlock(result);
}

void device_relax(void)
{
	if (sleeps_to_wait)
		sim_sleep_until(sim_now() + NAP_NS);
}

void device_set_blocking(bool blocking)
{
	sleeps_to_wait = blocking;
}
