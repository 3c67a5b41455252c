/*
 * A kernel only moves its stream's finishing time, so it uses no CPU, like one on a real GPU. A
 * stream gets a thread only once it has work whose end cannot be known beforehand.
 */
#include "device.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "sim.h"

#define LAST_SPECIAL_STREAM 2
#define NAP_NS 200000

struct work {
	enum {
		KERNEL,
		FUNCTION,
		RECORD,
		AWAIT
	} type;
	uint64_t duration_ns;
	CUhostFn function;
	void *data;
	CUevent event;
	struct work *next;
};

struct CUstream_st {
	_Atomic uint64_t done_at;
	atomic_uint queued;
	struct work *first, *last;
	bool has_thread;
	pthread_cond_t wake;
	struct CUstream_st *next;
};

struct CUevent_st {
	_Atomic uint64_t done_at;
	atomic_uint queued;
};

static struct {
	pthread_mutex_t lock;
	struct CUstream_st default_stream;
	_Atomic(CUstream) streams;
	atomic_bool blocking;
} device = {
	.lock = PTHREAD_MUTEX_INITIALIZER,
	.default_stream.wake = PTHREAD_COND_INITIALIZER,
	.streams = &device.default_stream,
};

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void nap(void)
{
	nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
}

static uint64_t later(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static void *allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		abort();
	return memory;
}

static CUstream resolve(CUstream stream)
{
	return (uintptr_t)stream <= LAST_SPECIAL_STREAM ? &device.default_stream : stream;
}

/* Accounts for work that has reached the head of its stream. Needs the lock. */
static void retire(CUstream stream, const struct work *work)
{
	uint64_t start = later(stream->done_at, now());

	if (work->type == KERNEL)
		stream->done_at = work->duration_ns > SIM_FOREVER - start
					  ? SIM_FOREVER
					  : start + work->duration_ns;
	if (work->type == AWAIT)
		stream->done_at = later(start, work->event->done_at);
	if (work->type == RECORD) {
		work->event->done_at = start;
		work->event->queued--;
	}
}

static void perform(CUstream stream, const struct work *work)
{
	while (work->type == AWAIT && work->event->queued)
		nap();
	if (work->type != FUNCTION)
		return;
	while (now() < stream->done_at)
		nap();
	work->function(work->data);
}

static void *serve(void *argument)
{
	CUstream stream = argument;

	pthread_mutex_lock(&device.lock);
	for (;;) {
		while (!stream->first)
			pthread_cond_wait(&stream->wake, &device.lock);
		struct work *work = stream->first;

		pthread_mutex_unlock(&device.lock);
		perform(stream, work);
		pthread_mutex_lock(&device.lock);
		retire(stream, work);
		stream->first = work->next;
		stream->queued--;
		free(work);
	}
	return NULL;
}

static void enqueue(CUstream stream, const struct work *work)
{
	struct work *copy = allocate(sizeof(*copy));
	pthread_t thread;

	*copy = *work;
	if (stream->first)
		stream->last->next = copy;
	else
		stream->first = copy;
	stream->last = copy;
	stream->queued++;
	if (!stream->has_thread) {
		if (pthread_create(&thread, NULL, serve, stream))
			abort();
		pthread_setname_np(thread, "sim-stream");
		stream->has_thread = true;
	}
	pthread_cond_signal(&stream->wake);
}

static void submit(CUstream stream, struct work work)
{
	stream = resolve(stream);
	pthread_mutex_lock(&device.lock);
	if (work.type == RECORD)
		work.event->queued++;
	if (stream->queued || work.type == FUNCTION || (work.type == AWAIT && work.event->queued))
		enqueue(stream, &work);
	else
		retire(stream, &work);
	pthread_mutex_unlock(&device.lock);
}

CUstream device_new_stream(void)
{
	CUstream stream = allocate(sizeof(*stream));

	pthread_cond_init(&stream->wake, NULL);
	pthread_mutex_lock(&device.lock);
	stream->next = device.streams;
	device.streams = stream;
	pthread_mutex_unlock(&device.lock);
	return stream;
}

CUevent device_new_event(void)
{
	return allocate(sizeof(struct CUevent_st));
}

void device_run_kernel(CUstream stream, uint64_t duration_ns)
{
	if (duration_ns)
		submit(stream, (struct work){ .type = KERNEL, .duration_ns = duration_ns });
}

void device_run_function(CUstream stream, CUhostFn function, void *data)
{
	submit(stream, (struct work){ .type = FUNCTION, .function = function, .data = data });
}

void device_record_event(CUstream stream, CUevent event)
{
	submit(stream, (struct work){ .type = RECORD, .event = event });
}

void device_await_event(CUstream stream, CUevent event)
{
	submit(stream, (struct work){ .type = AWAIT, .event = event });
}

bool device_stream_done(CUstream stream)
{
	stream = resolve(stream);
	return !stream->queued && stream->done_at <= now();
}

bool device_event_done(CUevent event)
{
	return !event->queued && event->done_at <= now();
}

bool device_done(void)
{
	for (CUstream stream = device.streams; stream; stream = stream->next)
		if (!device_stream_done(stream))
			return false;
	return true;
}

void device_relax(void)
{
	if (device.blocking)
		nap();
}

void device_set_blocking(bool blocking)
{
	device.blocking = blocking;
}
