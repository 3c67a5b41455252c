#include "analysis/stats/run.h"

#define NO_RANK UINT32_MAX

/* The states are weighed after this many events, which add at most some megabytes to them. */
#define WEIGHING_PERIOD 65536

/* Which reports, as bits, take the events of a type. */
struct type_route {
	uint32_t direct, outer;
	bool known;
};

void stats_run_include(struct stats_run *run, const struct stats_report *report,
		       struct rows *listing)
{
	run->feeding |= 1U << run->count;
	run->reports[run->count++] = (struct running_report){ report, listing, .highest = NO_RANK };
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

static inline void *state_of(struct running_report *running, uint32_t rank)
{
	if (!running->last_state || running->last_rank != rank) {
		running->last_state =
			map_obtain_id(&running->states, rank, running->report->state_size, NULL);
		running->last_rank = rank;
	}
	return running->last_state;
}

static inline void deliver(struct stats_run *run, uint32_t reports, const struct event *event)
{
	uint32_t rank = run->by_rank && event->thread
				? (uint32_t)model_rank(run->model, event->thread->process)
				: NO_RANK;

	for (reports &= run->feeding; reports; reports &= reports - 1) {
		struct running_report *running = &run->reports[__builtin_ctz(reports)];

		if (running->listing)
			running->report->list(state_of(running, NO_RANK), run->model, event,
					      running->listing);
		else if (rank < running->lowest || rank > running->highest)
			continue;
		else if (running->report->add)
			running->report->add(state_of(running, rank), event);
		else
			running->report->add_to_process(state_of(running, rank), run->model, event);
	}
}

static void deliver_outer(void *run, const struct event *call)
{
	deliver(run, route_of(run, call->type)->outer, call);
}

static uint32_t rank_of(const void *state)
{
	return (uint32_t) * (const uint64_t *)map_key(state);
}

/* Without the lowest rank's state, which no further pass would make smaller. */
static size_t droppable_size(const struct running_report *running)
{
	const void *state, *lowest = NULL;
	size_t size = 0;

	if (!running->report->size)
		return 0;
	map_for_each(state, &running->states) {
		size += running->report->size(state);
		if (!lowest || rank_of(state) < rank_of(lowest))
			lowest = state;
	}
	return lowest ? size - running->report->size(lowest) : 0;
}

static void discard_row(struct rows *rows, const struct cell *cells, size_t count)
{
}

/* It must have two states or more. Returns the bytes that this freed. */
static size_t drop_highest_rank(struct running_report *running)
{
	void *state, *highest = map_first(&running->states);
	struct rows discarded = { discard_row };
	size_t size;

	map_for_each(state, &running->states)
		highest = rank_of(state) > rank_of(highest) ? state : highest;
	size = running->report->size(highest);
	running->highest = rank_of(highest) - 1;
	running->report->finish(highest, &discarded);
	buffer_free(&discarded.notes);
	map_remove(&running->states, highest);
	running->last_state = NULL;
	return size;
}

static void keep_within_limit(struct stats_run *run)
{
	size_t sizes[RUN_MAX_REPORTS] = { 0 }, total = 0;

	for (size_t i = 0; i < run->count; i++) {
		sizes[i] = droppable_size(&run->reports[i]);
		total += sizes[i];
	}
	while (total > run->memory_limit) {
		size_t largest = 0, freed;

		for (size_t i = 1; i < run->count; i++)
			largest = sizes[i] > sizes[largest] ? i : largest;
		freed = drop_highest_rank(&run->reports[largest]);
		sizes[largest] -= freed;
		total -= freed;
	}
}

void stats_run_add(struct stats_run *run, const struct event *event)
{
	deliver(run, route_of(run, event->type)->direct, event);
	if (run->wants_outer && event->type->kind == KIND_CALL)
		outer_calls_add(&run->calls, event, deliver_outer, run);
	if (run->by_rank && ++run->events % WEIGHING_PERIOD == 0)
		keep_within_limit(run);
}

static int compare_states(const void *a, const void *b)
{
	return COMPARE(rank_of(*(void *const *)a), rank_of(*(void *const *)b));
}

bool stats_run_finish(struct stats_run *run, const struct stats_report *report, struct rows *rows)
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
		rows->rank = (int32_t)rank_of(*each);
		report->finish(*each, rows);
	}
	vec_free(&states);
	map_clear(&running->states);
	if (running->highest == NO_RANK)
		return true;
	*running = (struct running_report){ report, .lowest = running->highest + 1,
					    .highest = NO_RANK };
	run->feeding = 1U << (running - run->reports);
	outer_calls_free(&run->calls);
	return false;
}

void stats_run_free(struct stats_run *run)
{
	vec_free(&run->routes);
	outer_calls_free(&run->calls);
}
