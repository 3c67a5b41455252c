#include "export/stacks_text.h"

#include <inttypes.h>

#include "base/text.h"
#include "export/fields.h"
#include "export/json.h"
#include "job/call_site.h"

#define MAX_LISTED 8

static const char *plural(size_t count, const char *suffix)
{
	return count == 1 ? "" : suffix;
}

/* "ranks 0-2,4" */
static void add_ranks(struct buffer *out, const struct stack_group *group)
{
	struct seen_thread *const *thread = group->threads.items;
	struct seen_thread *const *end = thread + group->threads.count;

	while (end > thread && end[-1]->rank < 0)
		end--;
	buffer_add_text(out, (*thread)->rank == end[-1]->rank ? "rank " : "ranks ");
	for (const char *separator = ""; thread < end; separator = ",") {
		int64_t first = (*thread)->rank, last = first;

		for (; thread < end && (*thread)->rank <= last + 1; thread++)
			last = (*thread)->rank;
		buffer_printf(out, "%s%" PRId64, separator, first);
		if (last > first)
			buffer_printf(out, "-%" PRId64, last);
	}
}

static void add_members(struct buffer *out, const struct stack_group *group)
{
	const struct seen_thread *first = group->threads.items[0];
	size_t count = group->threads.count;

	if (!group->of_ranks) {
		buffer_printf(out, "%zu thread%s \"", count, plural(count, "s"));
		text_escape(out, first->comm);
		buffer_add_text(out, first->rank < 0  ? "\""
				     : first->is_rank ? "\" of "
						      : "\" in workers of ");
	}
	if (first->rank >= 0)
		add_ranks(out, group);
}

static void add_state(struct buffer *out, const struct seen_thread *thread)
{
	const char *state = seen_thread_state(thread);
	const char *syscall = event_text(thread->sample, FIELD_SYSCALL, NULL);

	buffer_add_text(out,
			seen_thread_is_running(thread) ? "running (spinning or computing)" : state);
	if (syscall)
		buffer_printf(out, " in %s", syscall);
	if (event_int(thread->sample, FIELD_UNINTERRUPTIBLE, 0))
		buffer_add_text(out, ", uninterruptibly");
	if (event_has(thread->sample, FIELD_GIL))
		buffer_add_text(out, event_int(thread->sample, FIELD_GIL, 0) == GIL_HELD
					     ? ", holds the GIL"
					     : ", waits for the GIL");
}

static void add_frame(struct buffer *out, const struct frame *frame)
{
	const char *file = frame->python ? frame->file : path_basename(frame->file);

	text_escape(out, *frame->function ? frame->function : "??");
	buffer_add_text(out, " (");
	text_escape(out, file);
	if (frame->python)
		buffer_printf(out, ":%" PRIu32, frame->line);
	else if (!*frame->function)
		buffer_printf(out, "%s0x%" PRIx64, *file ? "+" : "", frame->offset);
	buffer_add_text(out, ")");
}

static void add_group(struct buffer *out, const struct stack_group *group)
{
	const struct seen_thread *first = group->threads.items[0];
	const struct stack *stack = first->sample->stack;
	size_t count = group->threads.count;

	add_members(out, group);
	buffer_add_text(out, ": ");
	add_state(out, first);
	buffer_printf(out, "%s\n  tid", group->odd ? "  <-- the odd one out" : "");
	for (size_t i = 0; i < MIN(count, MAX_LISTED); i++) {
		const struct seen_thread *thread = group->threads.items[i];

		buffer_add_text(out, " ");
		text_escape(out, thread->host ? thread->host : "");
		buffer_printf(out, "%s%d", thread->host ? ":" : "", thread->tid);
	}
	buffer_add_text(out, count > MAX_LISTED ? " ...\n" : "\n");
	for (uint32_t i = 0; i < stack->frame_count; i++) {
		buffer_add_text(out, stack->frames[i].python ? "  py  " : "      ");
		add_frame(out, &stack->frames[i]);
		buffer_add_text(out, "\n");
	}
	buffer_add_text(out, stack->truncated ? "      ... (cut short)\n\n" : "\n");
}

/* Last, since that is what a terminal is left showing. */
static void add_summary(struct buffer *out, const struct stack_groups *groups)
{
	buffer_printf(out, "%zu thread%s in %zu process%s", groups->threads.count,
		      plural(groups->threads.count, "s"), groups->processes,
		      plural(groups->processes, "es"));
	buffer_add_text(out, groups->ranks ? ". The main threads of the ranks:\n" : ".\n");
	vec_for_each(each, &groups->sorted) {
		const struct stack_group *group = *each;
		const struct frame *site = call_site(group->threads.items[0]->sample->stack);

		if (!group->of_ranks)
			break;
		buffer_add_text(out, "  ");
		add_ranks(out, group);
		buffer_add_text(out, ": ");
		add_state(out, group->threads.items[0]);
		if (site) {
			buffer_add_text(out, " at ");
			add_frame(out, site);
		}
		buffer_add_text(out, group->odd ? "  <-- the odd one out\n" : "\n");
	}
}

static void add_idle(struct buffer *out, const struct stack_groups *groups)
{
	struct map names = { 0 };
	size_t count = 0, shown = 0;
	const void *name;

	vec_for_each(thread, &groups->threads) {
		count += thread->group->is_idle;
		if (thread->group->is_idle)
			map_intern(&names, thread->comm);
	}
	if (!count)
		return;
	buffer_printf(out, "%zu idle thread%s of libraries, which --all shows:", count,
		      plural(count, "s"));
	map_for_each(name, &names) {
		buffer_add_text(out, shown > MAX_LISTED ? "" : shown ? ", " : " ");
		text_escape(out, shown < MAX_LISTED    ? map_key(name)
				 : shown == MAX_LISTED ? "..."
						       : "");
		shown++;
	}
	buffer_add_text(out, "\n\n");
	map_clear(&names);
}

void stacks_text(struct buffer *out, const struct stack_groups *groups, const char *waits, bool all)
{
	if (*waits)
		buffer_printf(out, "Where the job is now:\n%s\n", waits);
	vec_for_each(group, &groups->sorted) {
		if (all || !(*group)->is_idle)
			add_group(out, *group);
	}
	if (!all)
		add_idle(out, groups);
	add_summary(out, groups);
}

static void json_thread(struct json *json, const struct seen_thread *thread)
{
	json_begin_object(json, NULL);
	if (thread->host)
		json_text(json, "host", thread->host);
	json_int(json, "pid", thread->pid);
	json_int(json, "tid", thread->tid);
	json_known(json, "rank", thread->rank);
	json_text(json, "role", thread->is_rank ? "rank" : thread->rank >= 0 ? "worker" : NULL);
	json_text(json, "comm", thread->comm);
	json_text(json, "state", seen_thread_state(thread));
	json_text(json, "syscall", event_text(thread->sample, FIELD_SYSCALL, NULL));
	json_bool(json, "uninterruptible", event_int(thread->sample, FIELD_UNINTERRUPTIBLE, 0));
	json_text(json, "gil",
		  event_has(thread->sample, FIELD_GIL) ? event_label(thread->sample, FIELD_GIL)
						       : NULL);
	json_uint(json, "group", thread->group->number);
	json_bool(json, "odd", thread->group->odd);
	json_bool(json, "truncated", thread->sample->stack->truncated);
	json_stack(json, "frames", thread->sample->stack);
	json_end_object(json);
}

void stacks_json(struct buffer *out, const struct stack_groups *groups, const char *waits,
		 const struct map *notes)
{
	struct json json = { .out = out };
	const void *note;

	json_begin_object(&json, NULL);
	json_text(&json, "summary", waits);
	json_begin_array(&json, "threads");
	vec_for_each(thread, &groups->threads)
		json_thread(&json, thread);
	json_end_array(&json);
	json_begin_array(&json, "notes");
	map_for_each(note, notes)
		json_text(&json, NULL, map_key(note));
	json_end_array(&json);
	json_end_object(&json);
	json_end_line(&json);
}
