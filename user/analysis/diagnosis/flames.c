/* A flame graph for each rank, and one for its workers. All share one tree of frames. */
#include "analysis/diagnosis/context.h"

#define MOST_RANKS 64
#define THINNEST 1000 /* a frame with less than this fraction of a graph is left to its caller */

struct flames {
	struct report *report;
	struct step_table *table;
	struct map indexes; /* a node's address -> int32_t */
};

static int32_t index_of(struct flames *flames, const struct stack_node *node)
{
	int32_t *known = map_find_id(&flames->indexes, (uintptr_t)node), caller;

	if (known)
		return *known;
	caller = node->caller ? index_of(flames, node->caller) : -1;
	known = map_obtain_id(&flames->indexes, (uintptr_t)node, sizeof(*known), NULL);
	*known = (int32_t)flames->table->frames.count;
	*vec_add(&flames->table->frames) =
		(struct flame_frame){ caller, say(flames->report, "%s", node->function),
				      say(flames->report, "%s", node->file), node->line,
				      node->is_users };
	return *known;
}

static struct stack_time *time_of(struct map *times, const struct stack_node *node)
{
	struct stack_time *sum = map_obtain_id(times, (uintptr_t)node, sizeof(*sum), NULL);

	sum->node = node;
	return sum;
}

static void add_flame(struct flames *flames, struct flame flame, const struct map *stacks)
{
	struct map totals = { 0 }, kept = { 0 };
	const struct stack_time *stack;
	int64_t all = 0;

	map_for_each(stack, stacks) {
		all += stack->time;
		for (const struct stack_node *node = stack->node; node; node = node->caller)
			time_of(&totals, node)->time += stack->time;
	}
	map_for_each(stack, stacks) {
		const struct stack_node *node = stack->node;

		while (node->caller && time_of(&totals, node)->time < all / THINNEST)
			node = node->caller;
		time_of(&kept, node)->time += stack->time;
	}
	map_for_each(stack, &kept)
		*vec_add(&flame.times) =
			(struct flame_time){ index_of(flames, stack->node), stack->time };
	if (flame.times.count)
		*vec_add(&flames->table->flames) = flame;
	map_clear(&totals);
	map_clear(&kept);
}

static void add_member(const struct diagnosis_context *context, struct flames *flames,
		       const struct job_process *process)
{
	const struct step_history *history = &process->history;
	struct flame flame = { process->rank, process->pid };
	const struct stack_time *stack;
	struct map workers = { 0 };

	if (context->turns.kind == TURNS_STEPS && history_trains(history) &&
	    history->closed > history->warm_from)
		flame.steps = history->closed - history->warm_from;
	add_flame(flames, flame, &process->samples.stacks);
	vec_for_each(worker, &context->job->processes) {
		if (*worker == process || (*worker)->host != process->host ||
		    (*worker)->ppid != process->pid || (*worker)->history.closed)
			continue;
		map_for_each(stack, &(*worker)->samples.stacks)
			time_of(&workers, stack->node)->time += stack->time;
	}
	flame.of_workers = true;
	add_flame(flames, flame, &workers);
	map_clear(&workers);
}

static bool is_named(const struct diagnosis_context *context, const struct job_process *process)
{
	for (size_t i = context->first_finding; i < context->report->findings.count; i++) {
		const struct finding *finding = &context->report->findings.items[i];

		if (finding->pid == process->pid && finding->rank == process->rank)
			return true;
	}
	return false;
}

void add_flames(const struct diagnosis_context *context, struct step_table *table)
{
	struct flames flames = { context->report, table };
	size_t count = 0;

	vec_for_each(member, &context->turns.members) {
		if (count++ < MOST_RANKS || is_named(context, member->process))
			add_member(context, &flames, member->process);
	}
	map_clear(&flames.indexes);
}
