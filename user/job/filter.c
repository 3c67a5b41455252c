#include "job/filter.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/dense.h"
#include "base/map.h"
#include "job/launches.h"

/* Ranges arrive by end but are numbered by start, which differs when one encloses its namesakes. */
#define NESTING_ALLOWANCE 1024

#define LISTED_SPANS 12

/* Half open, so that an event that only touches a step's boundary belongs to one step. */
static struct span span_of(const struct event *event)
{
	return (struct span){ event->ts, event_end(event) - (event->dur > 0) };
}

static void add_window(struct windows *windows, uint32_t process, const struct event *event,
		       bool join)
{
	span_set *own = vec_at(&windows->own, process);
	struct span span = span_of(event);
	size_t before = own->count;

	if (windows->count > FILTER_WINDOW_LIMIT)
		return;
	if (join)
		spans_add(own, span.first, span.last);
	else
		*vec_add(own) = span;
	windows->count += own->count - before;
}

static bool is_wanted_range(const struct filter *filter, const struct event *event)
{
	const char *name = event_name(event), *rest = filter->range_name;
	size_t length = strlen(name);

	if (strncmp(name, rest, length) != 0)
		return false;
	rest += length;
	return !*rest ||
	       (*rest == '@' && strcmp(rest + 1, event_text(event, FIELD_DOMAIN, "")) == 0);
}

bool filter_needs_survey(const struct filter *filter)
{
	return filter->steps.count || filter->range_name;
}

static void survey_range(struct filter *filter, uint32_t process, const struct event *event)
{
	bool all = filter->range_instance == FILTER_ALL_INSTANCES;
	uint64_t seen = ++*vec_at(&filter->instances, process);

	filter->most_instances = MAX(filter->most_instances, seen);
	if (all || seen <= (uint64_t)filter->range_instance + NESTING_ALLOWANCE)
		add_window(&filter->range_windows, process, event, all);
}

static void survey_gpu_work(struct filter *filter, const struct event *work)
{
	int64_t delay = work->ts - launch_start(work);

	filter->delays.first = MIN(filter->delays.first, delay);
	filter->delays.last = MAX(filter->delays.last, delay);
}

void filter_survey(struct filter *filter, struct model *model, const struct event *event)
{
	uint32_t process;
	int64_t step;

	if (event->type->kind != KIND_RANGE || !event->thread)
		return;
	if (event_is(event, CLASS_ON_GPU)) {
		survey_gpu_work(filter, event);
		return;
	}
	process = model_meet(model, event->thread->process, event->ts)->index;
	if (filter->range_name && is_wanted_range(filter, event))
		survey_range(filter, process, event);
	step = event_step(event);
	if (step < 0)
		return;
	if (!filter->steps_seen.count)
		spans_add(&filter->steps_seen, step, step);
	filter->steps_seen.items->first = MIN(filter->steps_seen.items->first, step);
	filter->steps_seen.items->last = MAX(filter->steps_seen.items->last, step);
	if (spans_overlap(&filter->steps, step, step))
		add_window(&filter->step_windows, process, event, true);
}

static int compare_instances(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return a->first != b->first ? COMPARE(a->first, b->first) : COMPARE(b->last, a->last);
}

static void keep_instance(span_set *own, size_t instance)
{
	vec_sort(own, compare_instances);
	if (instance < own->count)
		own->items[0] = own->items[instance];
	own->count = instance < own->count;
}

static void assign_windows(struct windows *windows, const struct model *model)
{
	(void)vec_at(&windows->own, map_count(&model->processes));
	vec_for_each(own, &windows->own) {
		spans_tidy(own);
		vec_for_each(span, own)
			spans_add(&windows->all, span->first, span->last);
	}
	spans_tidy(&windows->all);
	for (size_t i = 0; i < trace_reader_process_count(model->reader); i++) {
		const struct job_process *process =
			model_process(model, trace_reader_process(model->reader, i));
		const span_set *own = &windows->own.items[process->index];

		if (!own->count && process->leader)
			own = &windows->own.items[process->leader->index];
		*vec_add(&windows->of) = own->count ? own : &windows->all;
	}
}

static void narrow(struct span *span, const span_set *set, struct span margins)
{
	if (!set->count)
		return;
	span->first = MAX(span->first, set->items[0].first + margins.first);
	span->last = MIN(span->last, set->items[set->count - 1].last + margins.last);
}

static struct span chosen_time(const struct filter *filter, struct span delays)
{
	struct span span = { INT64_MIN, INT64_MAX };

	narrow(&span, &filter->time, (struct span){ 0 });
	narrow(&span, &filter->step_windows.all, delays);
	narrow(&span, &filter->range_windows.all, delays);
	return span;
}

static int explain_missing(const char *what, const span_set *wanted, const span_set *present,
			   struct error *err)
{
	struct buffer text = { 0 };

	buffer_printf(&text, "the trace has no %s ", what);
	spans_print(wanted, LISTED_SPANS, &text);
	buffer_printf(&text, present->count ? ".\nIts %ss are " : ".\nIt has no %ss at all", what);
	spans_print(present, LISTED_SPANS, &text);
	error_set(err, ENOENT, "%s.", buffer_text(&text));
	buffer_free(&text);
	return -ENOENT;
}

static int explain_missing_range(const struct filter *filter, struct error *err)
{
	if (filter->most_instances)
		return error_set(err, ENOENT,
				 "the trace has no instance %" PRId64 " of the range '%s'.\n"
				 "Its instances are numbered from 0 to %" PRIu64 ".",
				 filter->range_instance, filter->range_name,
				 filter->most_instances - 1);
	return error_set(err, ENOENT,
			 "the trace has no range named '%s'.\n"
			 "'sidelight stats -r nvtx_sum' lists those that it has.",
			 filter->range_name);
}

static int prepare_windows(struct filter *filter, const struct model *model, struct error *err)
{
	if (MAX(filter->step_windows.count, filter->range_windows.count) > FILTER_WINDOW_LIMIT)
		return error_set(err, E2BIG,
				 "the filter chooses more than %u separate periods.\n"
				 "Choose one instance, or a span with --filter-time.",
				 FILTER_WINDOW_LIMIT);
	if (filter->steps.count) {
		assign_windows(&filter->step_windows, model);
		if (!filter->step_windows.all.count) {
			explain_missing("step", &filter->steps, &filter->steps_seen, err);
			if (!filter->steps_seen.count)
				error_advise(err, "Steps come from PyTorch's optimizer, or from "
						  "'record --step-range NAME'.");
			return -ENOENT;
		}
	}
	if (filter->range_name) {
		vec_for_each(own, &filter->range_windows.own) {
			if (filter->range_instance != FILTER_ALL_INSTANCES)
				keep_instance(own, (size_t)filter->range_instance);
		}
		assign_windows(&filter->range_windows, model);
		if (!filter->range_windows.all.count)
			return explain_missing_range(filter, err);
	}
	return 0;
}

static bool is_listed(const span_set *set, int64_t number)
{
	return !set->count || spans_overlap(set, number, number);
}

static int32_t rank_of(const struct filter *filter, const struct process *process)
{
	return process->index < filter->process_ranks.count
		       ? filter->process_ranks.items[process->index]
		       : process->rank;
}

bool filter_passes_process(const struct filter *filter, const struct process *process)
{
	return is_listed(&filter->ranks, rank_of(filter, process)) &&
	       is_listed(&filter->pids, process->pid);
}

static int explain_no_process(const struct filter *filter, const struct trace_reader *reader,
			      struct error *err)
{
	span_set ranks = { 0 }, pids = { 0 };
	bool rank_found = !filter->ranks.count;

	for (size_t i = 0; i < trace_reader_process_count(reader); i++) {
		const struct process *process = trace_reader_process(reader, i);
		int32_t rank = rank_of(filter, process);

		if (rank >= 0)
			spans_add(&ranks, rank, rank);
		if (is_listed(&filter->ranks, rank)) {
			spans_add(&pids, process->pid, process->pid);
			rank_found = true;
		}
	}
	spans_tidy(&ranks);
	spans_tidy(&pids);
	if (rank_found)
		explain_missing("pid", &filter->pids, &pids, err);
	else
		explain_missing("rank", &filter->ranks, &ranks, err);
	if (rank_found && filter->ranks.count)
		error_advise(err, "That counts only the processes that --rank chooses.");
	vec_free(&ranks);
	vec_free(&pids);
	return -ENOENT;
}

/* Events of a whole host are chosen if it ran a chosen process. Returns whether any host did. */
static bool choose_captures(struct filter *filter, const struct trace_reader *reader)
{
	bool any = false;

	(void)vec_at(&filter->captures, trace_reader_capture_count(reader));
	for (size_t i = 0; i < trace_reader_process_count(reader); i++) {
		const struct process *process = trace_reader_process(reader, i);

		if (filter_passes_process(filter, process))
			any = filter->captures.items[process->capture->index] = true;
	}
	return any;
}

static int prepare_processes(struct filter *filter, struct trace_reader *reader, struct error *err)
{
	if (!filter_needs_survey(filter))
		trace_reader_preload(reader);
	if (choose_captures(filter, reader))
		return 0;
	/* They may exist outside the chosen time, which is no mistake. */
	trace_reader_rewind(reader);
	trace_reader_preload(reader);
	trace_reader_seek(reader, filter->seek.first, filter->seek.last);
	return choose_captures(filter, reader) ? 0 : explain_no_process(filter, reader, err);
}

int filter_prepare(struct filter *filter, struct trace_reader *reader, const struct model *model,
		   struct error *err)
{
	bool by_process = filter->ranks.count || filter->pids.count;
	int result = prepare_windows(filter, model, err);

	if (result < 0)
		return result;
	vec_for_each(rank, &model->read_ranks)
		*vec_add(&filter->process_ranks) = *rank;
	filter->active = by_process || filter->time.count || filter_needs_survey(filter);
	filter->bounds = chosen_time(filter, (struct span){ 0 });
	filter->seek = chosen_time(filter, filter->delays);
	trace_reader_rewind(reader);
	trace_reader_seek(reader, filter->seek.first, filter->seek.last);
	return by_process ? prepare_processes(filter, reader, err) : 0;
}

static bool in_windows(const struct windows *windows, const struct event *event)
{
	const span_set *set = &windows->all;
	struct span span = span_of(event);

	if (!set->count)
		return true;
	if (has_launch(event))
		span.first = span.last = launch_start(event);
	if (event->thread && event->thread->process->index < windows->of.count)
		set = windows->of.items[event->thread->process->index];
	return spans_overlap(set, span.first, span.last);
}

bool filter_passes(const struct filter *filter, const struct event *event)
{
	const struct span *time = has_launch(event) ? &filter->seek : &filter->bounds;

	if (!filter->active)
		return true;
	if (time->first > time->last || event->ts > time->last || event_end(event) < time->first)
		return false;
	if (event->thread
		    ? !filter_passes_process(filter, event->thread->process)
		    : filter->captures.count && !filter->captures.items[event->capture->index])
		return false;
	return in_windows(&filter->step_windows, event) &&
	       in_windows(&filter->range_windows, event);
}

static void free_windows(struct windows *windows)
{
	vec_for_each(own, &windows->own)
		vec_free(own);
	vec_free(&windows->own);
	vec_free(&windows->of);
	vec_free(&windows->all);
}

void filter_free(struct filter *filter)
{
	vec_free(&filter->ranks);
	vec_free(&filter->pids);
	vec_free(&filter->steps);
	vec_free(&filter->time);
	vec_free(&filter->steps_seen);
	vec_free(&filter->instances);
	vec_free(&filter->captures);
	vec_free(&filter->process_ranks);
	free(filter->range_name);
	free_windows(&filter->step_windows);
	free_windows(&filter->range_windows);
	*filter = (struct filter){ 0 };
}
