#include "analysis/stats/run.h"

#define NO_RANK (-1)

/* Which reports, as bits, take the events of a type. */
struct type_route {
	uint32_t direct, outer;
	bool known;
};

void stats_run_include(struct stats_run *run, const struct stats_report *report,
		       struct rows *listing)
{
	run->reports[run->count++] = (struct running_report){ report, listing };
	run->wants_outer |= report->outer_cuda_calls;
}

static void plan_route(const struct stats_run *run, const struct event_type *type,
		       struct type_route *route)
{
	route->known = true;
	for (size_t i = 0; i < run->count; i++) {
		const struct stats_report *report = run->reports[i].report;

		if (!report->wants(type))
			continue;
		if (type_is(type, CLASS_CUDA) && report->outer_cuda_calls)
			route->outer |= 1U << i;
		else
			route->direct |= 1U << i;
	}
}

static inline const struct type_route *route_of(struct stats_run *run,
						const struct event_type *type)
{
	struct type_route *route = vec_at(&run->routes, type->index);

	if (!route->known)
		plan_route(run, type, route);
	return route;
}

static inline void *state_of(struct running_report *running, int32_t rank)
{
	if (!running->last_state || running->last_rank != rank) {
		running->last_state = map_obtain_id(&running->states, (uint32_t)rank,
						    running->report->state_size, NULL);
		running->last_rank = rank;
	}
	return running->last_state;
}

static inline void deliver(struct stats_run *run, uint32_t reports, const struct event *event)
{
	int32_t rank = run->by_rank && event->thread ? event->thread->process->rank : NO_RANK;

	for (; reports; reports &= reports - 1) {
		struct running_report *running = &run->reports[__builtin_ctz(reports)];

		if (running->listing)
			running->report->list(state_of(running, NO_RANK), event, running->listing);
		else
			running->report->add(state_of(running, rank), event);
	}
}

static void deliver_outer(void *run, const struct event *call)
{
	deliver(run, route_of(run, call->type)->outer, call);
}

void stats_run_add(struct stats_run *run, const struct event *event)
{
	const struct type_route *route = route_of(run, event->type);

	deliver(run, route->direct, event);
	if (run->wants_outer && event->type->kind == KIND_CALL)
		outer_calls_add(&run->calls, event, deliver_outer, run);
}

static uint64_t key_of(const void *state)
{
	return *(const uint64_t *)map_key(state);
}

static int compare_states(const void *a, const void *b)
{
	return COMPARE(key_of(*(void *const *)a), key_of(*(void *const *)b));
}

void stats_run_finish(struct stats_run *run, const struct stats_report *report, struct rows *rows)
{
	struct running_report *running = run->reports;
	VEC(void *) states = { 0 };
	void *state;

	while (running->report != report)
		running++;
	map_for_each(state, &running->states)
		*vec_add(&states) = state;
	vec_sort(&states, compare_states);
	vec_for_each(each, &states) {
		rows->rank = (int32_t)key_of(*each);
		report->finish(*each, rows);
	}
	vec_free(&states);
	map_clear(&running->states);
}

void stats_run_free(struct stats_run *run)
{
	vec_free(&run->routes);
	outer_calls_free(&run->calls);
}
