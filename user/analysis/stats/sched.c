/* Where each thread's time went: on a CPU, waiting for one, or blocked. */
#include "analysis/stats/report.h"

struct thread_time {
	struct group group;	     /* its timing is empty: only other_time orders the threads */
	const struct thread *thread; /* NULL once it stands for several */
	int64_t running, runnable, blocked, io_wait, longest_wait;
	int64_t switches, preemptions;
};

static bool is_sched(const struct event_type *type)
{
	return type->kind == KIND_SCHED || type->id == TYPE_THREAD_TIME;
}

/* A thread that execs goes on as a thread of another process, and stays one row. */
static struct thread_time *time_of(struct groups *groups, const struct thread *thread)
{
	const struct process *process = thread->process;
	const uint64_t key[] = { process->capture->index, process->start_time,
				 (uint64_t)process->pid, (uint64_t)thread->tid };
	struct thread_time *time = group_keyed(groups, "", key, sizeof(key), sizeof(*time));

	time->thread = *time->group.name ? NULL : thread;
	return time;
}

static void add_state(void *state, const struct event *event)
{
	enum type_id id = event->type->id;
	struct thread_time *time;

	if (!event->thread)
		return;
	time = time_of(state, event->thread);
	if (id == TYPE_RUNNING) {
		time->running = add_saturating(time->running, event->dur);
		time->switches++;
	} else if (id == TYPE_THREAD_TIME) {
		time->running =
			add_saturating(time->running, event_int(event, FIELD_RUNNING_NS, 0));
		time->runnable =
			add_saturating(time->runnable, event_int(event, FIELD_RUNNABLE_NS, 0));
	} else if (id == TYPE_RUNNABLE) {
		time->runnable = add_saturating(time->runnable, event->dur);
		time->longest_wait = MAX(time->longest_wait, event->dur);
		time->preemptions += event_has(event, FIELD_PREEMPTED_BY_COMM);
	} else if (id == TYPE_BLOCKED) {
		time->blocked = add_saturating(time->blocked, event->dur);
		if (event_int(event, FIELD_IOWAIT, 0))
			time->io_wait = add_saturating(time->io_wait, event->dur);
	}
	time->group.other_time = add_saturating(time->running, time->runnable);
}

static void finish_threads(void *state, struct rows *rows)
{
	struct groups *groups = state;

	groups_sort(groups, rows);
	vec_for_each(group, &groups->sorted) {
		const struct thread_time *time = (struct thread_time *)*group;
		const struct thread *thread = time->thread;

		row_int(rows, time->running);
		row_int(rows, time->runnable);
		row_int(rows, time->blocked);
		row_int(rows, time->io_wait);
		row_int(rows, time->longest_wait);
		row_int(rows, time->switches);
		row_int(rows, time->preemptions);
		row_text(rows, thread ? thread->process->capture->host : NULL);
		row_known_id(rows, thread ? thread->process->pid : -1);
		row_known_id(rows, thread ? thread->tid : -1);
		row_text(rows, thread ? thread->comm : time->group.name);
		row_end(rows);
	}
	groups_free(groups);
}

const struct stats_report sched_sum_report = {
	.name = "sched_sum",
	.title = "Thread Scheduling Summary",
	.columns = REPORT_COLUMNS("Running (ns)", "Runnable (ns)", "Blocked (ns)", "I/O Wait (ns)",
				  "Max Runnable (ns)", "Switches", "Preemptions", "Host", "Pid",
				  "Tid", "Thread Name"),
	.needs = "scheduler events",
	.state_size = sizeof(struct groups),
	.wants = is_sched,
	.add = add_state,
	.size = groups_size,
	.finish = finish_threads,
};
