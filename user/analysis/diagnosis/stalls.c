/* Where each rank was last seen, for how long it has made no progress, and whether it waits. */
#include "analysis/diagnosis/deaths.h"
#include "job/call_site.h"
#include "job/thread_waits.h"
#include "job/waits.h"

/* A rank that has failed may still enqueue a little for this long. */
#define WAY_OUT NS_PER_S
/* PyTorch polls at least once a second, and what it finds can be known only at the next poll. */
#define POLLED_LATELY (3 * NS_PER_S)
#define WORKED_LATELY (2 * NS_PER_S)
/* Short of --hang-after, a standstill counts once it has lasted for all of these. */
#define SHORTEST_STANDSTILL (10 * NS_PER_S)
#define STEPS_MISSED 30
#define PAUSES_MISSED 2			  /* of the longest that the job has come back from */
#define BEFORE_FIRST_STEP (15 * NS_PER_S) /* for a job that has no rhythm yet */

static bool is_wait(const struct event *event)
{
	return event_is(event, CLASS_ENQUEUE | CLASS_COPY | CLASS_SYNC | CLASS_FREE | CLASS_NCCL |
				       CLASS_EVENT_RECORD | CLASS_EVENT_WAIT | CLASS_COLLECTIVE |
				       CLASS_PEER_WAIT);
}

/* Of the things that a rank is inside, the one that says most about it has the highest. */
static int interest_of(const struct activity *activity)
{
	const struct event *event = activity->event;

	if (event->type->kind == KIND_CALL)
		return activity->driving ? 7 : 2;
	if (event_is(event, CLASS_IO | CLASS_FILE) && *event_label(event, FIELD_PATH) == '/')
		return 6;
	if (event_is(event, CLASS_DATALOADER | CLASS_GC))
		return 5;
	if (event_is(event, CLASS_COLLECTIVE | CLASS_PEER_WAIT))
		return 4;
	if (event->type->kind == KIND_SYSCALL)
		return 3;
	return event->type->kind == KIND_SCHED;
}

static void consider(struct rank_state *rank, const struct activity *activity, int64_t threshold)
{
	/* A rank that spins or polls is in something new at each look. */
	bool lasting =
		activity->event->dur >= threshold || activity->event->type->kind == KIND_SCHED;

	if (lasting && activity->event->ts <= rank->until &&
	    interest_of(activity) > (rank->in ? interest_of(rank->in) : 0))
		rank->in = activity;
}

static const char *say_doing(struct report *report, const struct rank_state *rank,
			     const struct frame *waiting)
{
	const struct event *event = rank->in ? rank->in->event : NULL;
	const struct thread_dump *main = standstill_main(&rank->process->standstill);
	const struct event *stack_dump = main ? main->event : rank->process->stack_dump;
	const char *path = event ? event_label(event, FIELD_PATH) : "";

	if (waiting && operation_of_stack(rank->stack) &&
	    (*waiting->function == '_' || text_starts_with(waiting->function, "c10d::Reducer")))
		return say(report, "in %s", operation_of_stack(rank->stack));
	if (waiting)
		return say(report, "in %.*s", (int)strcspn(waiting->function, "("),
			   waiting->function);
	if (event && event->type->kind != KIND_SCHED)
		return say(report, "in %s%s%s", event_name(event), *path ? " of " : "", path);
	if (rank->process->ended && rank->process->end <= rank->until)
		return "gone";
	if (rank->works)
		return "working";
	if (stack_dump && wait_kind_of(stack_dump) == WAIT_GIL)
		return "waiting for the GIL";
	if (stack_dump && *event_label(stack_dump, FIELD_SYSCALL))
		return say(report, "in %s", event_label(stack_dump, FIELD_SYSCALL));
	if (stack_dump && event_says(stack_dump, FIELD_STATE, activity_name(THREAD_STOPPED)))
		return "stopped by a signal";
	if (!event)
		return rank->process->standstill.spun_until[WORKER_MAIN]
			       ? "running on the CPU"
			       : "outside any traced call";
	return event->type->id == TYPE_BLOCKED ? "asleep" : "running on the CPU";
}

static const struct stack *best_stack(const struct rank_state *rank, bool by_dump)
{
	const struct job_process *process = rank->process;
	const struct event *candidates[] = { by_dump ? process->waiting_dump : NULL,
					     rank->works ? process->standstill.sample : NULL,
					     rank->in ? rank->in->event : NULL,
					     process->stack_dump,
					     process->standstill.sample,
					     process->exit };

	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		if (candidates[i] && candidates[i]->stack)
			return candidates[i]->stack;
	}
	return NULL;
}

/* A thread that runs no Python, such as autograd's, works for the main thread. */
static void join_stacks(struct rank_state *rank)
{
	const struct event *dump = rank->process->stack_dump;
	const struct frame *own = call_site(rank->stack),
			   *other = dump ? call_site(dump->stack) : NULL;
	VEC(struct frame) frames = { 0 };

	if (!own || !other || rank->stack == dump->stack || site_is_users(own) ||
	    !site_is_users(other))
		return;
	for (uint32_t i = 0; i < rank->stack->frame_count; i++)
		*vec_add(&frames) = rank->stack->frames[i];
	for (uint32_t i = 0; i < dump->stack->frame_count; i++) {
		if (dump->stack->frames[i].python)
			*vec_add(&frames) = dump->stack->frames[i];
	}
	rank->joined =
		(struct stack){ frames.items, (uint32_t)frames.count, dump->stack->truncated };
	rank->stack = &rank->joined;
}

/* NULL unless it has been pending for half of the stall, and was lately seen so. */
static const struct event *if_stuck(const struct rank_state *rank, const struct event *work,
				    enum field_id seen)
{
	if (!work || !rank->stalled || work_time(work, seen) < rank->until - POLLED_LATELY)
		return NULL;
	return (work->flags & EVENT_START_UNKNOWN) ||
			       work->ts <= rank->until - (rank->until - rank->since) / 2
		       ? work
		       : NULL;
}

static void find_pending(struct rank_state *rank)
{
	const struct group_progress *group;
	bool any_started = false;

	map_for_each(group, &rank->process->works.groups) {
		const struct event *running = if_stuck(rank, group->running, FIELD_INCOMPLETE_NS);
		const struct event *first = if_stuck(rank, group->first, FIELD_NOT_STARTED_NS);
		const struct event *oldest = if_stuck(rank, group->first, FIELD_INCOMPLETE_NS);

		if (oldest && (!rank->oldest || oldest->ts < rank->oldest->ts))
			rank->oldest = oldest;
		any_started |= group->running != NULL;
		if (running && (!rank->running || running->ts < rank->running->ts))
			rank->running = running;
		if (first && (!rank->not_started || first->ts < rank->not_started->ts))
			rank->not_started = first;
	}
	/* One that runs may be what the others queue behind. */
	if (any_started)
		rank->not_started = NULL;
}

/* A capture can end between a signal and the exit that it leads to. */
static bool was_given_up(const struct job_process *process)
{
	return process_died(process) || process->works.given_up || process->standstill.over_at ||
	       (process->signal && process->signal->ts > process->last_progress);
}

/* The end of the last time before `until` in which events of these classes went unseen. */
static int64_t seen_since(const struct rank_state *rank, uint64_t classes, unsigned reasons)
{
	int64_t since = INT64_MIN;
	span_set times = { 0 };

	unseen_times(rank->process, sources_showing(classes), reasons, &times);
	vec_for_each(time, &times)
		since = time->first <= rank->until ? time->last : since;
	vec_free(&times);
	return since;
}

bool is_latest(const struct rank_state *rank, int64_t time)
{
	return !rank->uncounted && time > rank->counted_since;
}

/* Where calls went unseen, a dump counts only if it came later, and the wait only from then. */
static const struct frame *wait_in_dump(const struct rank_state *rank, int64_t watched_since,
					int64_t threshold)
{
	const struct job_process *process = rank->process;
	const struct event *stack_dump = process->waiting_dump;

	if (!stack_dump || !process->watched || (process->ended && !process_died(process)))
		return NULL;
	if (rank->blind &&
	    (stack_dump->ts <= watched_since || rank->until - watched_since < threshold))
		return NULL;
	return waiting_frame(stack_dump->stack);
}

/* Unlike an idle server, a rank that is inside one of these has something to finish. */
static bool is_inside_work(const struct rank_state *rank)
{
	if (!rank->in)
		return false;
	if (rank->in->event->type->kind == KIND_CALL)
		return rank->in->driving;
	return !rank->blind && rank->process->progress_count && interest_of(rank->in) >= 5 &&
	       !(standstill_main(&rank->process->standstill) &&
		 has_returned(standstill_main(&rank->process->standstill)->event));
}

/* For a rank that waits for no other: its standstill counts from when it last got anywhere. */
static void judge_alone(const struct diagnosis_context *context, struct rank_state *rank,
			int64_t watched_since, int64_t threshold)
{
	const struct job_process *process = rank->process;
	const struct thread_dump *main = standstill_main(&process->standstill);
	int64_t worked = worked_until(process, rank->until);

	if (worked > rank->since) {
		rank->works = rank->until - worked <= WORKED_LATELY;
		rank->since = worked;
		rank->stalled = !rank->works && rank->until - rank->since >= threshold;
	}
	rank->is_stuck = is_inside_work(rank) ||
			 (main && (!process->ended || was_given_up(process)) &&
			  (!rank->blind || (main->event->ts > watched_since &&
					    rank->until - watched_since >= threshold)) &&
			  !is_idle(process));
}

/* A process that waits in its rendezvous has been importing until then. */
static void count_from_work(struct rank_state *rank, int64_t threshold)
{
	const struct job_process *process = rank->process;

	if (!process_is_in_rendezvous(process))
		return;
	rank->since =
		MAX(rank->since, MIN(process->standstill.worked_until[WORKER_MAIN], rank->until));
	rank->stalled = rank->until - rank->since >= threshold;
}

/*
 * A launcher that loses one rank ends the others, so they are judged as they stood then. Ranks that
 * nobody ends go on waiting for it.
 */
static int64_t time_of_ending(const struct job_process *process)
{
	bool has_ended = process->ended || process->endings.failed_collective || process->signal ||
			 ending_exception(process);

	return has_ended ? process->standstill.over_at : INT64_MAX;
}

static void place_rank(const struct diagnosis_context *context, struct rank_state *rank,
		       int64_t threshold)
{
	const struct job_process *process = rank->process;
	const struct frame *waiting = NULL;
	int64_t watched_since;
	bool in_call, cut;

	rank->since = process->last_progress;
	rank->until = MIN(context->report->now, process->stuck_until ? process->stuck_until
								     : process_seen_until(process));
	if (process->standstill.over_at && !process->stuck_until)
		rank->until = MIN(rank->until, time_of_ending(process));
	rank->stalled = rank->until - rank->since >= threshold;
	rank->counted_since = seen_since(rank, CLASS_COLLECTIVE, UNSEEN_WAITS);
	watched_since = seen_since(rank, CLASS_COLLECTIVE | CLASS_SYNC, UNSEEN_ANY);
	/* Every thread is in something. If none of them is, the cut has taken that away. */
	cut = process_capture(process)->is_cut_off && !process->ended && !process->open.count &&
	      !process->stack_dump;
	rank->uncounted = cut || rank->counted_since >= rank->since;
	rank->blind = cut || watched_since >= rank->since;
	vec_for_each(activity, &process->open)
		consider(rank, activity, threshold);
	/* A hang is over by the time that someone has given up on it. */
	vec_for_each(activity, &process->unfinished) {
		if (was_given_up(process) || event_int(activity->event, FIELD_FAILED, 0))
			consider(rank, activity, threshold);
	}

	/* An open call is the kernel's word. A range is open also if its end was lost. */
	in_call = rank->in && rank->in->event->type->kind == KIND_CALL && rank->in->driving;
	rank->waiting = rank->in && is_wait(rank->in->event) && (in_call || !rank->uncounted);
	if (rank->waiting)
		rank->since = MAX(rank->since, rank->in->event->ts);
	if (!rank->waiting && !in_call)
		waiting = wait_in_dump(rank, watched_since, threshold);
	find_pending(rank);
	rank->waiting |= waiting || rank->running || rank->not_started;
	if (rank->waiting && !process->progress_count && !process->attached)
		count_from_work(rank, threshold);
	rank->is_stuck = in_call;
	if (!rank->waiting && !in_call && rank->until - rank->since >= MIN(threshold, QUIET_AFTER))
		judge_alone(context, rank, watched_since, threshold);
	rank->stack = best_stack(rank, waiting);
	join_stacks(rank);
	rank->doing = say_doing(context->report, rank, waiting);
}

void place_by_dump(const struct diagnosis_context *context, struct rank_state *rank)
{
	const struct job_process *process = rank->process;
	const struct frame *waiting =
		process->waiting_dump ? waiting_frame(process->waiting_dump->stack) : NULL;

	rank->until = context->report->now;
	rank->waiting = waiting;
	rank->stack = best_stack(rank, waiting);
	join_stacks(rank);
	rank->doing = say_doing(context->report, rank, waiting);
}

static bool has_not_moved(const struct job_process *process)
{
	return process->attached && !process->progress_count;
}

/* Ranks that only an earlier capture shows have no say in this. */
static bool stood_still_from_the_start(const struct diagnosis_context *context)
{
	int64_t start = INT64_MAX, moving_until = INT64_MIN;

	vec_for_each(rank, &context->ranks) {
		if (has_not_moved(rank->process))
			start = MIN(start, rank->process->last_progress);
		else
			moving_until = MAX(moving_until, process_seen_until(rank->process));
	}
	return start < INT64_MAX && moving_until <= start;
}

/* How long this job may stand still, by its own rhythm. */
static int64_t longest_wait(const struct diagnosis_context *context)
{
	const struct model *model = context->model;
	int64_t limit = SHORTEST_STANDSTILL;

	vec_for_each(rank, &context->ranks) {
		const step_list *steps = &rank->process->history.steps;
		size_t count = MIN(steps->count - (steps->count > 0), STEPS_MISSED);

		if (count)
			limit = MAX(limit, MIN((steps->items[steps->count - 1].end -
						steps->items[steps->count - count].turn_start) /
						       (int64_t)count,
					       model->hang_after) *
						   STEPS_MISSED);
		else
			limit = MAX(limit, rank->process->progress_count ? model->hang_after
									 : BEFORE_FIRST_STEP);
		limit = MAX(limit, PAUSES_MISSED * MIN(rank->process->standstill.longest_pause,
						       model->hang_after));
	}
	return MIN(limit,
		   context->hung_before_capture ? model->hang_after_attach : model->hang_after);
}

/* A server's ranks wait for the one that takes its requests. */
static bool waits_for_requests(const struct diagnosis_context *context)
{
	bool any_idle = false;

	vec_for_each(rank, &context->ranks) {
		if (rank->is_stuck || rank->process->history.learns)
			return false;
		any_idle |= !rank->waiting && !rank->works &&
			    (!rank->process->ended || was_given_up(rank->process)) &&
			    serves(rank->process);
	}
	return any_idle;
}

void find_stalls(struct diagnosis_context *context)
{
	int64_t threshold, waited = 0, last = INT64_MIN;

	context->hung_before_capture = stood_still_from_the_start(context);
	threshold = longest_wait(context);
	/* The job's own time-out says what is a hang for it. */
	vec_for_each(rank, &context->ranks) {
		const struct job_process *process = rank->process;

		if (!process->works.given_up ||
		    !event_int(process->works.given_up, FIELD_TIMED_OUT, 0))
			continue;
		threshold = MIN(threshold, process->works.given_up->dur / 2);
		if (!context->gave_up || process->stuck_until < context->gave_up->stuck_until)
			context->gave_up = process;
	}
	context->timed_out = context->gave_up ? context->gave_up : find_time_out(context, &waited);
	if (context->timed_out && !context->gave_up)
		threshold = MIN(threshold, waited / 2);
	if (context->timed_out)
		context->timed_out_at = context->gave_up ? context->gave_up->stuck_until
							 : context->timed_out->standstill.over_at;
	context->longest_wait = threshold;
	vec_for_each(rank, &context->ranks)
		place_rank(context, rank, threshold);
	find_overtaken(context);
	if (waits_for_requests(context))
		return;
	vec_for_each(rank, &context->ranks) {
		if (!rank->stalled || !(rank->waiting || rank->is_stuck))
			continue;
		context->hung_since =
			context->hung ? MIN(context->hung_since, rank->since) : rank->since;
		context->hung = true;
		last = MAX(last, rank->until);
	}
	/* A rank whose trace ends before the hang has shown itself is behind only in the trace. */
	vec_for_each(rank, &context->ranks) {
		if (context->hung && !rank->stalled && !rank->works && !rank->process->ended &&
		    rank->until < MIN(last, context->hung_since + threshold))
			rank->blind = rank->uncounted = true;
	}
}

bool others_were_seen(const struct diagnosis_context *context, const struct job_process *process,
		      uint64_t classes, int64_t until)
{
	unsigned reasons = classes & CLASS_ENQUEUE ? UNSEEN_ANY : UNSEEN_WAITS;

	vec_for_each(rank, &context->ranks) {
		const struct job_process *other = rank->process;
		int64_t from = other->progress_count ? other->last_progress - WAY_OUT : INT64_MIN;

		if (other != process && unseen_within(other, sources_showing(classes | CLASS_LIFE),
						      reasons, from, until))
			return false;
	}
	return true;
}
