#include "sources/cuda/brief.h"

#include "base/clock.h"
#include "sources/cuda/cuda.h"

/* Enough for the kernels of a whole step to have come by. */
#define LEAST_NEEDLESS_LAUNCHES 2000
#define LEAST_NEEDLESS_TIME NS_PER_S
#define LEAST_TIME_OFF (5 * NS_PER_S)
#define NAMELESS_LIMIT 65536

struct pending {
	bool is_set, was_stored;
	uint64_t function; /* 0 for a copy */
	int64_t shape;
};

/* The same for a call of the runtime and for the call of the driver that it makes. */
static int64_t shape_of(const struct event *event)
{
	return event_int(event, FIELD_GRID_X, 0) << 16 ^ event_int(event, FIELD_BLOCK_X, 0);
}

static void note_need(struct brief *brief, int64_t time)
{
	brief->needed_at = MAX(brief->needed_at, time);
	brief->needless = 0;
}

static void note_unnamed(struct brief *brief, struct brief_process *process,
			 const struct event *launch, uint64_t function)
{
	bool runtime_was_probed = process->runtime.live && launch->ts > process->runtime.since;

	if (runtime_was_probed && map_count(&process->nameless) < NAMELESS_LIMIT)
		(void)map_obtain_id(&process->nameless, function, 0, NULL);
	else if (process->has_runtime && !map_find_id(&process->nameless, function))
		brief->wants_runtime |= brief->runtime_is_off;
}

bool brief_take_call(struct brief *brief, struct brief_process *process, struct kernels *kernels,
		     struct call *call)
{
	struct pending *pending = map_obtain_id(
		&process->pending, (uint64_t)call->thread->thread.tid, sizeof(*pending), NULL);
	uint64_t function = 0;
	bool follows;

	call_get(call, FIELD_FUNCTION, &function);
	if (call->table == &cuda_runtime_table) {
		*pending = (struct pending){ true, !process->passes_on, function,
					     shape_of(&call->event) };
		if (pending->was_stored)
			note_need(brief, call->event.ts);
		return pending->was_stored;
	}
	follows = pending->is_set && pending->shape == shape_of(&call->event);
	pending->is_set = false;
	process->passes_on |= follows;
	if (follows && pending->was_stored)
		call->event.flags |= EVENT_NESTED;
	brief->needless++;
	if (!function || kernel_name(kernels, call->thread->process, function))
		return true;
	if (follows && function != pending->function &&
	    kernel_name(kernels, call->thread->process, pending->function)) {
		kernels_alias(kernels, function, pending->function);
		note_need(brief, call->event.ts);
	} else {
		note_unnamed(brief, process, &call->event, function);
	}
	return true;
}

void brief_take_change(struct brief_process *process, const struct probe_change *runtime)
{
	int64_t since =
		process->runtime.live && runtime->live ? process->runtime.since : runtime->since;

	process->has_runtime = true;
	process->runtime = *runtime;
	process->runtime.since = since;
}

void brief_steer(struct brief *brief, struct capture *capture, int64_t now)
{
	int64_t age = now - brief->needed_at;

	if (brief->runtime_is_off
		    ? !brief->wants_runtime || age < LEAST_TIME_OFF
		    : brief->needless < LEAST_NEEDLESS_LAUNCHES || age < LEAST_NEEDLESS_TIME)
		return;
	*brief = (struct brief){ .runtime_is_off = !brief->runtime_is_off, .needed_at = now };
	capture_leave_out_hot(capture, SOURCE_CUDA_RUNTIME, brief->runtime_is_off);
}

void brief_process_clear(struct brief_process *process)
{
	map_clear(&process->pending);
	map_clear(&process->nameless);
}
