/* The steps of each rank, and where the average one went. */
#include <math.h>
#include <stdio.h>

#include "analysis/stats/report.h"

#define MAX_SPANS 4096

/* PyTorch's work is left out: it ends when a poll sees it complete, which can be a second late. */
#define EXCHANGES (CLASS_COLLECTIVE | CLASS_P2P | CLASS_NCCL_GROUP)

static const uint64_t parts[] = { CLASS_DATALOADER, CLASS_FORWARD, CLASS_BACKWARD,
				  CLASS_OPTIMIZER,  EXCHANGES,	   CLASS_GC };

/* Ranges of one category nest and overlap, and each moment must count once. */
struct part {
	span_set spans; /* since the last step: disjoint, in order */
	int64_t folded; /* of spans that there was no room for */
	int64_t total;	/* in whole steps */
};

struct stepper {
	const struct model *model;
	const struct process *process; /* its latest record */
	int64_t steps;
	struct timing whole;
	struct part parts[ARRAY_SIZE(parts)];
	VEC(int64_t) collective_ends; /* since the last step */
	int64_t folded_collectives, collectives;
	bool uses_nccl;
};

static int part_of(const struct event_type *type)
{
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		if (type_is(type, parts[i]))
			return (int)i;
	}
	return -1;
}

static bool is_step_or_part(const struct event_type *type)
{
	return type_is(type, CLASS_STEP) || part_of(type) >= 0;
}

/* Empties the part, and returns how much of it came after `from`. */
static int64_t drain(struct part *part, int64_t from)
{
	int64_t sum = part->folded;

	vec_for_each(span, &part->spans)
		sum = add_saturating(sum, MAX(span->last, from) - MAX(span->first, from));
	part->spans.count = 0;
	part->folded = 0;
	return sum;
}

static void add_span(struct part *part, struct span span)
{
	while (part->spans.count && part->spans.items[part->spans.count - 1].last >= span.first) {
		const struct span *before = &part->spans.items[--part->spans.count];

		span = (struct span){ MIN(before->first, span.first),
				      MAX(before->last, span.last) };
	}
	if (part->spans.count == MAX_SPANS)
		part->folded = drain(part, INT64_MIN);
	*vec_add(&part->spans) = span;
}

static void count_collective(struct stepper *stepper, const struct event *event)
{
	if (stepper->collective_ends.count == MAX_SPANS) {
		stepper->folded_collectives += MAX_SPANS;
		stepper->collective_ends.count = 0;
	}
	*vec_add(&stepper->collective_ends) = event_end(event);
}

static void add_step(struct stepper *stepper, const struct event *step)
{
	bool whole = step_is_whole(step);

	stepper->steps++;
	stepper->collectives += whole ? stepper->folded_collectives : 0;
	vec_for_each(end, &stepper->collective_ends)
		stepper->collectives += whole && *end > step->ts;
	stepper->collective_ends.count = 0;
	stepper->folded_collectives = 0;
	if (whole)
		timing_add(&stepper->whole, step->dur);
	for (struct part *part = stepper->parts; part < stepper->parts + ARRAY_SIZE(parts);
	     part++) {
		int64_t within = drain(part, step->ts);

		part->total = add_saturating(part->total, whole ? MIN(within, step->dur) : 0);
	}
}

static void add_range(void *state, struct model *model, const struct event *event)
{
	int part = part_of(event->type);
	struct stepper *stepper;

	if (!event->thread || event->flags & EVENT_OPEN)
		return;
	stepper = map_obtain_id(state, model_meet(model, event->thread->process, event->ts)->index,
				sizeof(*stepper), NULL);
	stepper->model = model;
	stepper->process = event->thread->process;
	stepper->uses_nccl |= event_is(event, CLASS_NCCL);
	if (event_is(event, CLASS_COLLECTIVE))
		count_collective(stepper, event);
	if (part < 0)
		add_step(stepper, event);
	else
		add_span(&stepper->parts[part], (struct span){ event->ts, event_end(event) });
}

static size_t steps_size(const void *state)
{
	const struct stepper *stepper;
	size_t size = 0;

	map_for_each(stepper, state) {
		size += stepper->collective_ends.capacity * sizeof(int64_t);
		for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
			size += stepper->parts[i].spans.capacity * sizeof(struct span);
	}
	return size;
}

static int32_t rank_of(const struct stepper *stepper)
{
	return model_rank(stepper->model, stepper->process);
}

static int compare_steppers(const void *left, const void *right)
{
	const struct stepper *a = *(struct stepper *const *)left,
			     *b = *(struct stepper *const *)right;

	return rank_of(a) != rank_of(b) ? COMPARE(rank_of(a), rank_of(b))
					: COMPARE(a->process->index, b->process->index);
}

static void add_row(struct rows *rows, struct stepper *stepper)
{
	struct timing *whole = &stepper->whole;
	char rank[24];

	snprintf(rank, sizeof(rank), "rank %d", rank_of(stepper));
	row_text(rows, rank_of(stepper) >= 0 ? rank : stepper->process->comm);
	row_id(rows, stepper->process->pid);
	row_int(rows, stepper->steps);
	row_real(rows, timing_mean(whole));
	row_real(rows, timing_median(whole));
	row_known_int(rows, whole->count ? whole->min : -1);
	row_known_int(rows, whole->count ? whole->max : -1);
	row_real(rows, timing_deviation(whole));
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		row_known_int(rows,
			      whole->count ? stepper->parts[i].total / (int64_t)whole->count : -1);
	row_real(rows, whole->count ? (double)stepper->collectives / (double)whole->count : NAN);
	row_end(rows);
	rows_note(rows,
		  "The parts are averages for one step. Collectives and GC overlap the others.");
	if (stepper->uses_nccl)
		rows_note(rows,
			  "The time of NCCL's collectives is that of their calls on the host.");
	if ((uint64_t)stepper->steps > whole->count)
		rows_note(rows, "A step that was seen only in part is counted, but not timed.");
}

static void finish_steps(void *state, struct rows *rows)
{
	VEC(struct stepper *) sorted = { 0 };
	struct map *steppers = state;
	struct stepper *stepper;

	map_for_each(stepper, steppers)
		*vec_add(&sorted) = stepper;
	vec_sort(&sorted, compare_steppers);
	vec_for_each(each, &sorted) {
		if ((*each)->steps)
			add_row(rows, *each);
		timing_free(&(*each)->whole);
		vec_free(&(*each)->collective_ends);
		for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
			vec_free(&(*each)->parts[i].spans);
	}
	vec_free(&sorted);
	map_clear(steppers);
}

const struct stats_report step_sum_report = {
	.name = "step_sum",
	.title = "Training Step Summary",
	.columns = REPORT_COLUMNS("Process", "Pid", "Steps", "Avg (ns)", "Med (ns)", "Min (ns)",
				  "Max (ns)", "StdDev (ns)", "DataLoader (ns)", "Forward (ns)",
				  "Backward (ns)", "Optimizer (ns)", "Collective (ns)", "GC (ns)",
				  "Collectives"),
	.needs = "steps; without PyTorch, record with --step-range",
	.state_size = sizeof(struct map),
	.wants = is_step_or_part,
	.add_to_process = add_range,
	.size = steps_size,
	.finish = finish_steps,
};
