#include "work.h"

#include <string.h>

#include "common.h"
#include "faults.h"
#include "model.h"

struct mark *mark_hold(struct mark *mark)
{
	if (mark)
		mark->references++;
	return mark;
}

void mark_release(struct mark *mark)
{
	if (mark && !--mark->references)
		free(mark);
}

static void queue_kernel(struct work *work)
{
	if (work->kernel.weight > 0)
		work->duration_ns = model_kernel_ns(work->kernel.weight);
	work->kernel.error = faults_take_kernel_fault();
	if (work->kernel.error == FAULT_HANG)
		work->duration_ns = SIM_FOREVER;
}

static void queue_record(struct work *work)
{
	CUevent event = work->event.handle;
	struct mark *mark = sim_allocate(sizeof(*mark));

	*mark = (struct mark){ .time = SIM_UNKNOWN, .references = 2 };
	mark_release(event->mark);
	*event = (struct CUevent_st){ .mark = mark };
	work->event.mark = mark;
}

void work_queue(struct work *work, bool replayed)
{
	if (work->type == WORK_KERNEL)
		queue_kernel(work);
	else if (work->type == WORK_TASK)
		work->task.run = work->task.how.queue(work->task.how.plan, replayed);
	else if (work->type == WORK_RECORD)
		queue_record(work);
	else if (work->type == WORK_AWAIT)
		work->event.mark = mark_hold(work->event.handle->mark);
	else if (work->type == WORK_COPY && replayed)
		work->copy.staged = NULL; /* the next replay needs it too */
}

static uint64_t end_kernel(const struct work *work, uint64_t start)
{
	if (work->duration_ns >= SIM_UNKNOWN - start)
		return SIM_FOREVER;
	if (!work->kernel.error)
		return start + work->duration_ns;
	faults_break_device(work->kernel.error, start + work->duration_ns);
	return SIM_FOREVER;
}

/* The data moves as soon as the time is known. All that it depends on has moved by then. */
static uint64_t end_copy(const struct work *work, uint64_t start)
{
	if (work->copy.to && work->copy.from)
		memmove(work->copy.to, work->copy.from, work->copy.bytes);
	else if (work->copy.to)
		memset(work->copy.to, work->copy.value, work->copy.bytes);
	free(work->copy.staged);
	return start + work->duration_ns;
}

static uint64_t end_await(const struct work *work, uint64_t start)
{
	uint64_t awaited = work->event.mark ? work->event.mark->time : 0;

	if (awaited != SIM_UNKNOWN)
		mark_release(work->event.mark);
	return sim_later(start, awaited);
}

uint64_t work_end(struct work *work, uint64_t start)
{
	if (start == SIM_UNKNOWN)
		return SIM_UNKNOWN;
	if (start >= faults_broken_at())
		start = SIM_FOREVER;
	if (work->type == WORK_RECORD) {
		work->event.mark->time = start;
		mark_release(work->event.mark);
		return start;
	}
	if (start == SIM_FOREVER)
		return SIM_FOREVER;
	switch (work->type) {
	case WORK_KERNEL:
		return end_kernel(work, start);
	case WORK_TASK:
		return work->task.how.end(work->task.run, start);
	case WORK_COPY:
		return end_copy(work, start);
	case WORK_AWAIT:
		return end_await(work, start);
	default:
		return start;
	}
}
