/* cuLaunchHostFunc(). As in CUDA, one thread of the driver runs all such functions. */
#include <pthread.h>
#include <stdatomic.h>

#include "common.h"
#include "device.h"
#include "faults.h"

struct call {
	CUhostFn function;
	void *data;
	uint64_t start;
	_Atomic uint64_t end;
	struct call *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake = PTHREAD_COND_INITIALIZER;
static struct call *due; /* by start */
static bool has_thread;

static struct call *take_due(void)
{
	struct call *call;

	pthread_mutex_lock(&lock);
	while (!due)
		pthread_cond_wait(&wake, &lock);
	call = due;
	due = call->next;
	pthread_mutex_unlock(&lock);
	return call;
}

static void *serve(void *unused)
{
	for (;;) {
		struct call *call = take_due();

		while (sim_now() < call->start)
			sim_sleep_until(call->start);
		call->function(call->data);
		call->end = sim_now();
		sim_advance();
	}
	return NULL;
}

static void add_due(struct call *call)
{
	struct call **place = &due;
	pthread_t thread;

	pthread_mutex_lock(&lock);
	while (*place && (*place)->start <= call->start)
		place = &(*place)->next;
	call->next = *place;
	*place = call;
	if (!has_thread) {
		if (pthread_create(&thread, NULL, serve, NULL))
			abort();
		pthread_setname_np(thread, "sim-host-func");
		has_thread = true;
	}
	pthread_cond_signal(&wake);
	pthread_mutex_unlock(&lock);
}

static void *queue_call(void *plan, bool replayed)
{
	struct call *call = plan;

	if (replayed) {
		call = sim_allocate(sizeof(*call));
		*call = *(struct call *)plan;
	}
	return call;
}

static uint64_t end_call(void *run, uint64_t start)
{
	struct call *call = run;
	uint64_t end = call->end;

	if (!call->start) {
		call->start = start;
		add_due(call);
	} else if (end != SIM_UNKNOWN) {
		free(call);
	}
	return end;
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data)
{
	struct work work = { .type = WORK_TASK, .task.how = { queue_call, end_call } };
	struct call *call;

	ENTER();
	call = sim_allocate(sizeof(*call));
	*call = (struct call){ .function = function, .data = data, .end = SIM_UNKNOWN };
	work.task.how.plan = call;
	return device_submit(stream, &work);
}
