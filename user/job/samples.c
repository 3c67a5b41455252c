#include "job/samples.h"

#include "job/intake.h"

#define MOST_PENDING 1024
#define MOST_SHARES 32	      /* of a step; the rest lose their lines */
#define MOST_OPEN_SHARES 1024 /* while it is under way */
#define MOST_PERIODS 16
#define FIRST_PERIOD (500 * NS_PER_MS)
#define LONGEST_RANGE (5 * NS_PER_S) /* that may yet claim another thread's samples */

static struct site *site_in(struct model *model, const struct site *site, enum time_part part,
			    const char *resource)
{
	return code_lines_site(&model->lines,
			       (struct site){ site->line, *resource ? resource : site->resource,
					      part, site->holds_gil });
}

static int compare_shares(const void *left, const void *right)
{
	return COMPARE(((const struct share *)right)->time, ((const struct share *)left)->time);
}

static void merge_share(share_list *list, struct share share)
{
	vec_for_each(known, list) {
		if (known->site == share.site) {
			known->time += share.time;
			return;
		}
	}
	*vec_add(list) = share;
}

static void keep_largest(struct model *model, share_list *list, size_t most)
{
	size_t count = list->count;

	if (count <= most)
		return;
	vec_sort(list, compare_shares);
	list->count = most;
	for (size_t i = most; i < count; i++) {
		struct site lineless = { code_lines_meet(&model->lines, NULL).line, "",
					 list->items[i].site->part };

		merge_share(list, (struct share){ code_lines_site(&model->lines, lineless),
						  list->items[i].time });
	}
}

static void add_share(struct model *model, share_list *list, struct share share)
{
	merge_share(list, share);
	if (list->count > MOST_OPEN_SHARES)
		keep_largest(model, list, MOST_OPEN_SHARES / 2);
}

/* A step's parts still add up, but in one step alone the rest may come out below zero. */
static void move_from_other(int64_t *parts, enum time_part part, int64_t time)
{
	parts[part] += time;
	parts[TIME_OTHER] -= time;
}

static void count_glimpse(int64_t *parts, const struct sample *sample)
{
	if (!sample->glimpsed)
		return;
	parts[sample->site->part] += sample->weight;
	parts[sample->counted] -= sample->weight;
}

static void merge_periods(struct model *model, struct periods *periods)
{
	size_t count = periods->list.count;

	periods->length *= 2;
	periods->list.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct step period = periods->list.items[i];
		struct step *last = i % 2 ? &periods->list.items[periods->list.count - 1] : NULL;

		if (!last) {
			*vec_add(&periods->list) = period;
			continue;
		}
		last->end = period.end;
		last->compiles += period.compiles;
		for (enum time_part part = 0; part < TIME_PARTS; part++)
			step_edit(last)->parts[part] += step_part(&period, part);
		vec_for_each(share, &step_edit(&period)->shares)
			merge_share(&step_edit(last)->shares, *share);
		keep_largest(model, &step_edit(last)->shares, MOST_SHARES);
		step_free(&period);
	}
}

static void add_to_periods(struct model *model, struct periods *periods,
			   const struct sample *sample, bool begins_compiling)
{
	step_list *list = &periods->list;
	struct step *last = list->count ? &list->items[list->count - 1] : NULL;
	int64_t start = last ? last->end : MIN(sample->start, sample->end - sample->weight);

	periods->length = MAX(periods->length, FIRST_PERIOD);
	if (!last || step_turn(last) >= periods->length) {
		if (last)
			keep_largest(model, &step_edit(last)->shares, MOST_SHARES);
		if (list->count == MOST_PERIODS)
			merge_periods(model, periods);
		last = vec_add(list);
		last->turn_start = last->start = last->end = start;
	}
	step_edit(last)->parts[TIME_OTHER] += MAX(sample->end - last->end, 0);
	last->end = MAX(last->end, sample->end);
	last->compiles += begins_compiling;
	move_from_other(step_edit(last)->parts, sample->site->part, sample->weight);
	add_share(model, &step_edit(last)->shares, (struct share){ sample->site, sample->weight });
}

static bool is_steppers(const struct samples *samples, const struct sample *sample)
{
	return samples->stepper ? sample->thread + 1 == samples->stepper : sample->on_main;
}

/* A helper that has nothing to do sleeps in a library's queue. */
static bool is_idle(const struct sample *sample)
{
	enum time_part part = sample->site->part;

	return sample->blocked && (!sample->site->line->is_users || !sample->on_main) &&
	       (part == TIME_OTHER || part == TIME_BLOCKED || part == TIME_POOL ||
		(part == TIME_SLEEP && !sample->site->line->is_users));
}

static void add_stack_time(struct samples *samples, const struct sample *sample)
{
	struct stack_time *sum;

	if (!sample->node)
		return;
	sum = map_obtain_id(&samples->stacks, (uintptr_t)sample->node, sizeof(*sum), NULL);
	*sum = (struct stack_time){ sample->node, sum->time + sample->weight };
}

static void commit(struct model *model, struct job_process *process, const struct sample *sample)
{
	struct samples *samples = &process->samples;
	bool steps = is_steppers(samples, sample), begins = false;

	if (steps) {
		begins = sample->site->part == TIME_COMPILE && !samples->was_compiling;
		samples->was_compiling = sample->site->line->kind == WORK_COMPILE &&
					 (begins || samples->was_compiling);
		process->history.current.compiles += begins;
		if (sample->glimpsed && sample->end > process->history.current.turn_start)
			count_glimpse(step_edit(&process->history.current)->parts, sample);
		add_share(model, &samples->current, (struct share){ sample->site, sample->weight });
	}
	if (steps || (!history_trains(&process->history) && !is_idle(sample)))
		add_stack_time(samples, sample);
	if (is_idle(sample) || (steps && process->history.closed))
		return;
	add_to_periods(model, sample->on_main ? &samples->main : &samples->other, sample, begins);
}

/* Those of the thread that ends the steps go by the first time. */
static void commit_until(struct model *model, struct job_process *process, int64_t steppers,
			 int64_t others)
{
	struct samples *samples = &process->samples;
	size_t kept = 0;

	vec_for_each(sample, &samples->pending) {
		if (sample->end <= (is_steppers(samples, sample) ? steppers : others))
			commit(model, process, sample);
		else
			samples->pending.items[kept++] = *sample;
	}
	samples->pending.count = kept;
}

void samples_settle(struct model *model, struct job_process *process, bool is_last)
{
	size_t count = process->samples.pending.count;
	int64_t before = is_last || !count
				 ? INT64_MAX
				 : process->samples.pending.items[count - 1].end - LONGEST_RANGE;

	commit_until(model, process, process->history.closed ? INT64_MIN : before, before);
}

/*
 * A futex that native code waits on may be a lock of Python's or a library's own, so it counts as a
 * wait for another thread only inside a Python function that does that.
 */
static enum time_part part_of_blocked(const struct intake *in, const struct code_line *line)
{
	const struct job_thread *thread = in->thread;
	const struct event *event = in->event;

	if (event_int(event, FIELD_GIL, GIL_RELEASED) == GIL_AWAITED)
		return TIME_GIL;
	if (thread->sleep_end >= event->ts && thread->sleep_part < TIME_OTHER)
		return thread->sleep_part;
	if (thread->collective_end >= event->ts)
		return TIME_WAIT;
	if (line->kind == WORK_COMPILE)
		return TIME_COMPILE;
	if (line->kind == WORK_OWN && event_has(event, FIELD_SYSCALL) &&
	    !(line->is_innermost && event_says(event, FIELD_SYSCALL, SYSCALL_FUTEX)))
		return TIME_BLOCKED;
	return thread->sleep_end >= event->ts ? thread->sleep_part : TIME_OTHER;
}

static enum time_part part_of_running(const struct code_line *line)
{
	return line->kind == WORK_COMPILE ? TIME_COMPILE
	       : line->kind == WORK_OWN	  ? TIME_PYTHON
					  : TIME_OTHER;
}

static void add_pending(const struct intake *in, struct sample sample, struct site site)
{
	struct samples *samples = &in->process->samples;

	if (sample.weight <= 0)
		return;
	if (in->model->has_gpu_work && (in->thread->drives || in->thread->is_main))
		gpu_note_sample(in, sample.start, sample.end, &site);
	if (samples->pending.count >= MOST_PENDING) {
		int64_t half = samples->pending.items[MOST_PENDING / 2].end;

		commit_until(in->model, in->process, half, half);
	}
	if (samples->pending.count >= MOST_PENDING)
		commit_until(in->model, in->process, INT64_MAX, INT64_MAX);
	sample.site = code_lines_site(&in->model->lines, site);
	*vec_add(&samples->pending) = sample;
}

/* A sample of a sleep goes on until the thread has a CPU again, which is another part. */
void samples_take(const struct intake *in)
{
	const struct event *event = in->event;
	struct known_stack known = code_lines_meet(&in->model->lines, event->stack);
	int64_t state = event_int(event, FIELD_STATE, THREAD_RUNNING), woken = event->ts;
	int64_t weight = MIN(event_int(event, FIELD_PERIOD_NS, 0), MAX(event->dur, 4 * NS_PER_S));
	struct samples *samples = &in->process->samples;
	struct sample sample = { NULL,	 known.node,	    event->ts,		event_end(event),
				 weight, in->thread->index, in->thread->is_main };
	struct site site = { known.line, "", TIME_CPU_CONTENTION };

	if (weight <= 0)
		return;
	in->thread->runs_python = true;
	standstill_take_sample(in);
	samples->period = samples->period ? MIN(samples->period, weight) : weight;
	if (state == THREAD_RUNNING) {
		site.part = part_of_running(known.line);
		site.holds_gil = event_int(event, FIELD_GIL, GIL_RELEASED) == GIL_HELD;
	} else if (state == THREAD_BLOCKED) {
		struct sample asleep = sample;

		woken = in->thread->runnable_start >= event->ts
				? MIN(in->thread->runnable_start, sample.end)
				: sample.end;
		asleep.end = woken;
		asleep.blocked = true;
		if (event->dur > 0)
			asleep.weight = (int64_t)((double)weight * (double)(woken - event->ts) /
						  (double)event->dur);
		add_pending(in, asleep,
			    (struct site){ known.line, "", part_of_blocked(in, known.line) });
		sample.weight -= asleep.weight;
	}
	sample.start = woken;
	add_pending(in, sample, site);
}

void samples_mark(const struct intake *in, int kind, int64_t start, int64_t end,
		  const char *resource)
{
	struct samples *samples = &in->process->samples;
	enum time_part part = kind == MARK_COLLECTIVE ? TIME_WAIT : (enum time_part)kind;

	for (size_t i = samples->pending.count; kind != MARK_BLOCKED && i-- > 0;) {
		struct sample *sample = &samples->pending.items[i];
		int64_t middle = sample->start + (sample->end - sample->start) / 2;

		if (sample->thread != in->thread->index)
			continue;
		if (sample->end < start)
			break;
		if (middle < start || middle > end || (kind == MARK_COLLECTIVE && !sample->blocked))
			continue;
		if (sample->glimpsed)
			sample->counted = MIN(sample->counted, part);
		if (part < sample->site->part ||
		    (*resource && !*sample->site->resource && sample->blocked))
			sample->site = site_in(in->model, sample->site,
					       MIN(part, sample->site->part), resource);
	}
}

void samples_glimpse(const struct intake *in, enum time_part part, const char *resource)
{
	struct samples *samples = &in->process->samples;

	for (size_t i = samples->pending.count; i-- > 0;) {
		struct sample *sample = &samples->pending.items[i];

		if (sample->thread != in->thread->index)
			continue;
		if (sample->start == sample->end && part < sample->site->part &&
		    event_end(in->event) - sample->end <= SHORTEST_MARK) {
			sample->site = site_in(in->model, sample->site, part, resource);
			sample->glimpsed = true;
			sample->counted = TIME_OTHER;
		}
		return;
	}
}

static void hand_over(struct model *model, share_list *list, size_t most, struct step *step)
{
	keep_largest(model, list, most);
	if (list->count)
		step_edit(step)->shares =
			(share_list){ xmemdup(list->items, list->count * sizeof(*list->items)),
				      list->count, list->count };
	list->count = 0;
}

void samples_close(struct model *model, struct job_process *process,
		   const struct job_thread *thread, struct step *step)
{
	struct samples *samples = &process->samples;
	const struct step_history *history = &process->history;
	struct step_times *times = step_edit(step);

	if (!samples->period)
		return;
	if (thread->runs_python || !history_trains(history))
		samples->stepper = thread->index + 1;
	vec_for_each(sample, &samples->pending) {
		if (!times->inside || !is_steppers(samples, sample) || sample->end <= step->start ||
		    sample->end > step->end)
			continue;
		if (sample->site->part > TIME_OTHER)
			move_from_other(times->inside, sample->site->part, sample->weight);
		count_glimpse(times->inside, sample);
	}
	commit_until(model, process, step->end, step->end - LONGEST_RANGE);
	vec_for_each(share, &samples->current) {
		if (share->site->part > TIME_OTHER)
			move_from_other(times->parts, share->site->part, share->time);
	}
	hand_over(model, &samples->current, history->closed ? MOST_SHARES : 4 * MOST_SHARES, step);
	samples->was_compiling = false;
	if (history->closed < history->warm_from && history_trains(history))
		map_clear(&samples->stacks);
}

void samples_copy(const struct intake *in, struct step *step)
{
	const struct samples *samples = &in->process->samples;
	struct step_times *times = step_edit(step);
	share_list shares = { 0 };
	bool compiles = false;

	times->parts[TIME_OTHER] = step_turn(step);
	for (size_t i = samples->pending.count; i-- > 0;) {
		const struct sample *sample = &samples->pending.items[i];

		if (sample->thread != in->thread->index)
			continue;
		if (sample->start < step->start)
			break;
		compiles |= sample->site->part == TIME_COMPILE;
		move_from_other(times->parts, sample->site->part, sample->weight);
		merge_share(&shares, (struct share){ sample->site, sample->weight });
	}
	step->compiles = compiles;
	hand_over(in->model, &shares, MOST_SHARES, step);
	vec_free(&shares);
}

void samples_start_afresh(struct samples *samples)
{
	samples->pending.count = samples->current.count = 0;
	samples->stepper = 0;
	steps_forget(&samples->main.list, INT64_MAX);
	steps_forget(&samples->other.list, INT64_MAX);
}

static void forget_periods(struct periods *periods, int64_t before)
{
	steps_forget(&periods->list, before);
	if (periods->list.count < MOST_PERIODS / 4)
		periods->length /= 2;
}

void samples_forget(struct samples *samples, int64_t before)
{
	forget_periods(&samples->main, before);
	forget_periods(&samples->other, before);
	vec_for_each(sample, &samples->pending)
		sample->site->is_used = true;
	shares_use(&samples->current);
}

void samples_trim(struct samples *samples)
{
	step_list *lists[] = { &samples->main.list, &samples->other.list };

	vec_shrink(&samples->pending);
	vec_shrink(&samples->current);
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		vec_shrink(lists[i]);
		vec_for_each(period, lists[i])
			vec_shrink(&step_edit(period)->shares);
	}
}

void samples_free(struct samples *samples)
{
	samples_forget(samples, INT64_MAX);
	vec_free(&samples->main.list);
	vec_free(&samples->other.list);
	vec_free(&samples->pending);
	vec_free(&samples->current);
	map_clear(&samples->stacks);
}
