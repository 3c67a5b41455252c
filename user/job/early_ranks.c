/*
 * Ranks that stopped or died before they had done anything by which a rank is known: those that
 * never got through their rendezvous, and a lone process that never began to train.
 */
#include "job/call_site.h"
#include "job/model.h"
#include "job/waits.h"

#define GENERATIONS 16

static struct job_process *parent_of(const struct job_process *process)
{
	struct job_process *parent = host_process(process->host, process->ppid);

	return parent == process ? NULL : parent;
}

static const struct job_process *eldest_of(const struct job_process *process)
{
	for (int i = 0; i < GENERATIONS && parent_of(process); i++)
		process = parent_of(process);
	return process;
}

bool process_is_stuck_python(const struct job_process *process)
{
	const struct thread_dump *main = standstill_main(&process->standstill);

	return main && stack_has_python(main->event->stack) &&
	       (!process->ended || process_died(process));
}

bool process_is_in_rendezvous(const struct job_process *process)
{
	return !process->progress_count && process->stack_dump &&
	       rendezvous_frame(process->stack_dump->stack);
}

bool are_early_peers(const struct job_process *process, const struct job_process *other)
{
	return other != process && other->host == process->host && other->ppid == process->ppid &&
	       other->restarts == process->restarts && !other->progress_count &&
	       other->has_library && (other->given_rank < 0) == (process->given_rank < 0) &&
	       process_is_stuck_python(other);
}

static bool stands_out(const struct job_process *process)
{
	return process_is_stuck_python(process) ||
	       (process_died(process) && (ending_exception(process) || process->has_library));
}

static bool is_topmost(const struct job_process *process)
{
	for (int i = 0; i < GENERATIONS && (process = parent_of(process)); i++) {
		if (stands_out(process))
			return false;
	}
	return true;
}

static void promote(struct job_process *process)
{
	process->leader = process;
	*vec_add(&process->job->ranks) = (struct job_rank){ -1, process };
}

void add_early_ranks(struct model *model)
{
	struct job_process *process;
	struct map led = { 0 };

	map_for_each(process, &model->processes) {
		if (process->leader)
			map_obtain_id(&led, eldest_of(process)->index, 0, NULL);
		if (process->leader != process || process->rank >= 0 ||
		    !process_is_in_rendezvous(process))
			continue;
		vec_for_each(other, &process->job->processes) {
			if (!(*other)->leader && are_early_peers(process, *other))
				promote(*other);
		}
	}
	map_for_each(process, &model->processes) {
		if (!process->leader && process->rank < 0 && stands_out(process) &&
		    is_topmost(process) && !map_find_id(&led, eldest_of(process)->index))
			promote(process);
	}
	map_clear(&led);
}
