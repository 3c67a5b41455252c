/* Where each rank was last seen, for how long it has made no progress, and whether it waits. */
#include "analysis/diagnosis/context.h"

const struct member *member_in(const struct job_process *process, const struct communicator *comm)
{
	return map_find_id(&process->members, (uintptr_t)comm);
}

static bool is_wait(enum role role)
{
	return role == ROLE_LAUNCH || role == ROLE_COPY || role == ROLE_SYNC || role == ROLE_FREE ||
	       (role >= ROLE_COLLECTIVE && role <= ROLE_GLOO);
}

/* Of the things that a rank is inside, the one that says most about it has the highest. */
static int interest_of(const struct activity *kept)
{
	const struct event *event = kept->event;

	if (event->type->kind == KIND_CALL)
		return kept->driving ? 7 : 2;
	if (kept->role == ROLE_FILE_IO && *event_label(event, FIELD_PATH) == '/')
		return 6;
	if (kept->role == ROLE_DATALOADER || kept->role == ROLE_GC)
		return 5;
	if (kept->role == ROLE_GLOO)
		return 4;
	if (event->type->kind == KIND_SYSCALL)
		return 3;
	return event->type->kind == KIND_SCHED;
}

static void consider(struct rank_state *rank, const struct activity *kept, int64_t threshold)
{
	/* A rank that spins or polls is in something new at each look. */
	bool lasting = kept->event->dur >= threshold || kept->event->type->kind == KIND_SCHED;

	if (lasting && interest_of(kept) > (rank->in ? interest_of(rank->in) : 0))
		rank->in = kept;
}

static const char *say_doing(struct report *report, const struct rank_state *rank,
			     const struct frame *waiting)
{
	const struct event *event = rank->in ? rank->in->event : NULL;
	const struct event *snapshot = rank->process->snapshot;
	const char *path = event ? event_label(event, FIELD_PATH) : "";

	if (waiting)
		return say(report, "in %.*s", (int)strcspn(waiting->function, "("),
			   waiting->function);
	if (event && event->type->kind != KIND_SCHED)
		return say(report, "in %s%s%s", event_name(event), *path ? " of " : "", path);
	if (rank->process->ended)
		return "gone";
	if (snapshot && *event_label(snapshot, FIELD_SYSCALL))
		return say(report, "in %s", event_label(snapshot, FIELD_SYSCALL));
	if (snapshot && strcmp(event_label(snapshot, FIELD_STATE), "stopped") == 0)
		return "stopped by a signal";
	if (!event)
		return "outside any traced call";
	return rank->in->role == ROLE_BLOCKED ? "asleep" : "running on the CPU";
}

static const struct stack *best_stack(const struct rank_state *rank, bool by_snapshot)
{
	const struct job_process *process = rank->process;
	const struct event *candidates[] = { by_snapshot ? process->waiting_snapshot : NULL,
					     rank->in ? rank->in->event : NULL, process->snapshot,
					     process->exit };

	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		if (candidates[i] && candidates[i]->stack)
			return candidates[i]->stack;
	}
	return NULL;
}

/* A capture can end between a signal and the exit that it leads to. */
static bool was_given_up(const struct job_process *process)
{
	return process_died(process) ||
	       (process->signal && process->signal->ts > process->last_progress);
}

/* Where calls went unseen, a snapshot counts only if it came later, and the wait only from then. */
static const struct frame *wait_in_snapshot(const struct rank_state *rank, int64_t threshold)
{
	const struct job_process *process = rank->process;
	const struct event *snapshot = process->waiting_snapshot;
	int64_t seen_since = MAX(process->blind_until, process->host->lost_until);

	if (!snapshot || !process->watched || (process->ended && !process_died(process)))
		return NULL;
	if (rank->blind && (snapshot->ts <= seen_since || rank->until - seen_since < threshold))
		return NULL;
	return waiting_frame(snapshot->stack);
}

static void place_rank(const struct diagnosis_context *context, struct rank_state *rank,
		       int64_t threshold)
{
	const struct job_process *process = rank->process;
	const struct frame *waiting = NULL;
	bool in_call;

	rank->since = process->last_progress;
	rank->until = process->ended ? process->end : MIN(context->report->now, process->host->end);
	rank->stalled = rank->until - rank->since >= threshold;
	rank->uncounted = MAX(process->uncounted_until, process->host->lost_until) >= rank->since;
	rank->blind = rank->uncounted || process->blind_until >= rank->since;
	vec_for_each(kept, &process->open)
		consider(rank, kept, threshold);
	/* A hang is over by the time that someone has given up on it. */
	vec_for_each(kept, &process->unfinished) {
		if (was_given_up(process) || event_int(kept->event, FIELD_FAILED, 0))
			consider(rank, kept, threshold);
	}

	/* An open call is the kernel's word. A range is open also if its end was lost. */
	in_call = rank->in && rank->in->event->type->kind == KIND_CALL && rank->in->driving;
	rank->waiting = rank->in && is_wait(rank->in->role) && (in_call || !rank->uncounted);
	if (rank->waiting)
		rank->since = MAX(rank->since, rank->in->event->ts);
	if (!rank->waiting && !in_call)
		waiting = wait_in_snapshot(rank, threshold);
	rank->waiting |= waiting != NULL;
	rank->stack = best_stack(rank, waiting);
	rank->doing = say_doing(context->report, rank, waiting);
}

/* Unlike an idle server, a rank that is inside one of these has something to finish. */
static bool is_held(const struct rank_state *rank)
{
	if (rank->waiting)
		return true;
	if (!rank->in)
		return false;
	if (rank->in->event->type->kind == KIND_CALL)
		return rank->in->driving;
	return !rank->blind && rank->process->progress_count && interest_of(rank->in) >= 5;
}

void find_stalls(struct diagnosis_context *context)
{
	const struct diagnosis_options *options = &context->diagnosis->options;
	bool unseen = true;

	vec_for_each(rank, &context->ranks)
		unseen &= rank->process->attached && !rank->process->progress_count;
	context->hung_before_capture = unseen;
	vec_for_each(rank, &context->ranks) {
		place_rank(context, rank,
			   unseen ? options->hang_after_attach : options->hang_after);
		if (!rank->stalled || !is_held(rank))
			continue;
		context->hung_since =
			context->hung ? MIN(context->hung_since, rank->since) : rank->since;
		context->hung = true;
	}
}
