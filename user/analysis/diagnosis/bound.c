/*
 * What limits a job's step. In each step this goes by the rank that waited least, since the others
 * also waited for that one. It gives no share of time for the GPU: host calls cannot tell that.
 */
#include "analysis/diagnosis/context.h"

#define LIMITING_SHARE 0.2 /* of the step */
/* Of the collectives that polls caught on each rank, this share was already running. */
#define MOSTLY_RUNNING 0.75
#define FEWEST_SIGHTINGS 8

struct least_waiting {
	size_t steps, full, coarse;
	int64_t time, wait, input;
};

static struct least_waiting sum_least_waiting(const struct diagnosis_context *context)
{
	const struct slot **by_slot = xcalloc(context->step_count, sizeof(void *));
	struct least_waiting sum = { 0 };

	vec_for_each(rank, &context->ranks) {
		for (size_t i = 0; rank->slots && i < context->step_count; i++) {
			const struct slot *slot = &rank->slots[i];

			if (slot->sight >= SIGHT_COARSE &&
			    (!by_slot[i] || step_part(slot->step, TIME_WAIT) <
						    step_part(by_slot[i]->step, TIME_WAIT)))
				by_slot[i] = slot;
		}
	}
	for (size_t i = 0; i < context->step_count; i++) {
		const struct slot *least = by_slot[i];

		if (!least)
			continue;
		sum.steps++;
		sum.full += step_filled_queue(least->step);
		sum.coarse += least->sight == SIGHT_COARSE;
		sum.time += step_turn(least->step);
		sum.wait += step_part(least->step, TIME_WAIT);
		sum.input += step_part(least->step, TIME_DATALOADER);
	}
	free(by_slot);
	return sum;
}

/* In the later half of the steps: a job that replays graphs is polled only while it warms up. */
static bool collectives_always_run(const struct diagnosis_context *context)
{
	int64_t since = context->steps[context->step_count / 2].turn_start;

	vec_for_each(rank, &context->ranks) {
		const struct works *works = &rank->process->works;
		size_t running = 0, count = 0;

		vec_for_each(sighting, &works->sightings) {
			if (sighting->enqueued < since)
				continue;
			running += sighting->waited;
			count++;
		}
		if (count < FEWEST_SIGHTINGS || (double)running < MOSTLY_RUNNING * (double)count)
			return false;
	}
	return true;
}

enum bound find_bound(const struct diagnosis_context *context)
{
	struct least_waiting sum = sum_least_waiting(context);
	double limit = LIMITING_SHARE * (double)sum.time;
	bool uses_gpu = false;

	vec_for_each(rank, &context->ranks)
		uses_gpu |= rank->process->gpus ||
			    (rank->process->history.sources & sources_showing(CLASS_SYNC)) ||
			    rank->process->works.count;
	if (sum.steps < (is_short_profile(context) ? 1 : FEWEST_STEPS) || context->waits_untraced)
		return BOUND_UNKNOWN;
	/* A GPU whose queue stays full does not notice what the host does meanwhile. */
	if (sum.full * 2 < sum.steps && (double)sum.input >= limit)
		return BOUND_INPUT;
	if (sum.full * 2 >= sum.steps || (double)sum.wait >= limit)
		return !uses_gpu || collectives_always_run(context) ? BOUND_COMMUNICATION
								    : BOUND_GPU;
	/* The host may be waiting in launches that were not seen. */
	return sum.coarse * 2 > sum.steps ? BOUND_UNKNOWN : BOUND_HOST;
}
