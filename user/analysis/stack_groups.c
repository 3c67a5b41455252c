#include "analysis/stack_groups.h"

#include <inttypes.h>

#include "base/text.h"
#include "job/call_site.h"
#include "job/thread_waits.h"
#include "job/waits.h"

void stack_groups_add(struct stack_groups *groups, const struct event *sample)
{
	const struct process *process = sample->thread->process;

	*vec_add(&groups->threads) = (struct seen_thread){
		.pid = process->pid,
		.tid = sample->thread->tid,
		.rank = process->rank,
		.comm = xstrdup(sample->thread->comm),
		.host = sample->capture ? sample->capture->host : NULL,
		.is_rank = process->rank >= 0 && !process_is_worker(process),
		.sample = event_clone(sample),
	};
}

const char *seen_thread_state(const struct seen_thread *thread)
{
	const char *name = event_label(thread->sample, FIELD_STATE);

	return *name ? name : "unknown";
}

bool seen_thread_is_running(const struct seen_thread *thread)
{
	return event_int(thread->sample, FIELD_STATE, -1) == THREAD_RUNNING;
}

static const struct frame *first_python_frame(const struct stack *stack)
{
	for (uint32_t i = 0; i < stack->frame_count; i++) {
		if (stack->frames[i].python)
			return &stack->frames[i];
	}
	return NULL;
}

static bool is_main_of_rank(const struct seen_thread *thread)
{
	return thread->is_rank && thread->pid == thread->tid;
}

/* A thread that spins is caught at a different instruction each time, so its top is left out. */
static void describe_place(struct buffer *key, const struct seen_thread *thread)
{
	const struct stack *stack = thread->sample->stack;
	const struct frame *frame = stack->frames;

	buffer_printf(key, "%d %d %s %s %s\n", is_main_of_rank(thread), thread->is_rank,
		      seen_thread_state(thread), event_text(thread->sample, FIELD_SYSCALL, ""),
		      seen_thread_is_running(thread) ? "" : event_label(thread->sample, FIELD_GIL));
	if (seen_thread_is_running(thread) && stack->frame_count)
		frame = first_python_frame(stack) ? first_python_frame(stack) : call_site(stack);
	for (const struct frame *top = frame; frame < stack->frames + stack->frame_count; frame++)
		buffer_printf(key, "%s %s %" PRIu32 " %" PRIx64 "\n", frame->function,
			      path_basename(frame->file), frame->line,
			      frame == top ? 0 : frame->offset);
}

static int compare_threads(const void *left, const void *right)
{
	const struct seen_thread *a = left, *b = right;

	if (a->rank != b->rank)
		return COMPARE((uint32_t)a->rank, (uint32_t)b->rank);
	if (a->host != b->host && a->host && b->host)
		return strcmp(a->host, b->host);
	return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->tid, b->tid);
}

static int compare_groups(const void *left, const void *right)
{
	const struct stack_group *a = *(struct stack_group *const *)left;
	const struct stack_group *b = *(struct stack_group *const *)right;

	if (a->of_ranks != b->of_ranks)
		return b->of_ranks - a->of_ranks;
	if (!a->of_ranks && a->has_python != b->has_python)
		return b->has_python - a->has_python;
	if (a->of_ranks && a->threads.count != b->threads.count)
		return COMPARE(a->threads.count, b->threads.count);
	return compare_threads(a->threads.items[0], b->threads.items[0]);
}

static bool is_idle(const struct seen_thread *thread)
{
	const struct event *dump = thread->sample;

	return thread->pid != thread->tid && event_int(dump, FIELD_STATE, -1) == THREAD_BLOCKED &&
	       !event_int(dump, FIELD_UNINTERRUPTIBLE, 0) && !event_has(dump, FIELD_GIL) &&
	       !event_has(dump, FIELD_HOLDER_TID) && !waiting_frame(dump->stack) &&
	       !runs_users_code(dump);
}

static void gather(struct stack_groups *groups, struct seen_thread *thread, struct buffer *key)
{
	struct stack_group *group;
	bool added;

	key->size = 0;
	describe_place(key, thread);
	group = map_obtain(&groups->by_place, key->data, key->size, sizeof(*group), &added);
	if (added)
		*vec_add(&groups->sorted) = group;
	group->of_ranks = is_main_of_rank(thread);
	group->has_python = first_python_frame(thread->sample->stack) != NULL;
	group->is_idle = (added || group->is_idle) && is_idle(thread);
	*vec_add(&group->threads) = thread;
	thread->group = group;
	groups->ranks += group->of_ranks;
	groups->processes += thread == groups->threads.items || thread[-1].pid != thread->pid ||
			     thread[-1].host != thread->host;
}

void stack_groups_finish(struct stack_groups *groups)
{
	struct buffer key = { 0 };
	size_t most = 0;

	vec_sort(&groups->threads, compare_threads);
	vec_for_each(thread, &groups->threads)
		gather(groups, thread, &key);
	buffer_free(&key);
	vec_sort(&groups->sorted, compare_groups);
	vec_for_each(group, &groups->sorted)
		most = (*group)->of_ranks ? (*group)->threads.count : most;
	vec_for_each(group, &groups->sorted) {
		(*group)->number = group - groups->sorted.items;
		(*group)->odd = (*group)->of_ranks && 2 * most > groups->ranks &&
				(*group)->threads.count < most;
	}
}

void stack_groups_free(struct stack_groups *groups)
{
	vec_for_each(group, &groups->sorted)
		vec_free(&(*group)->threads);
	vec_for_each(thread, &groups->threads) {
		free(thread->comm);
		free(thread->sample);
	}
	vec_free(&groups->sorted);
	vec_free(&groups->threads);
	map_clear(&groups->by_place);
}
