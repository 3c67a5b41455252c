#include "analysis/diagnosis/wait_chain.h"

#include "analysis/diagnosis/deaths.h"
#include "job/call_site.h"

static bool is_in_chain(const struct wait_chain *chain, const struct thread_dump *thread)
{
	for (size_t i = 0; i < chain->count; i++) {
		if (chain->links[i].thread == thread)
			return true;
	}
	return false;
}

/* Of the threads that might end a wait, one that is held up itself is likelier than one that ticks
 * along. */
static int suspicion_of(const struct event *dump)
{
	enum wait_kind kind = wait_kind_of(dump);

	if (kind == WAIT_STOPPED)
		return 5;
	/* Even in a library, no thread is idle while it cannot write. */
	if (kind == WAIT_PIPE && syscall_classes(event_label(dump, FIELD_SYSCALL)) & CLASS_WRITE)
		return 4;
	if (!runs_users_code(dump) || kind == WAIT_LISTENER || kind == WAIT_EVENTS)
		return 0;
	if (kind == WAIT_SLEEP || event_int(dump, FIELD_TIMED, 0))
		return 1;
	return kind == WAIT_LOCK ? (python_wait_of(dump) ? 2 : 3) : 4;
}

struct suspect {
	struct wait_link link;
	int suspicion;
};

static void consider(const struct wait_chain *chain, struct suspect *best,
		     const struct job_process *process, const struct thread_dump *thread,
		     int suspicion)
{
	if (thread && suspicion > best->suspicion && !is_in_chain(chain, thread))
		*best = (struct suspect){ { process, thread }, suspicion };
}

static void consider_threads(const struct wait_chain *chain, struct suspect *best,
			     const struct job_process *process)
{
	vec_for_each(thread, &process->standstill.threads)
		consider(chain, best, process, thread, suspicion_of(thread->event));
}

static bool is_child(const struct job_process *child, const struct job_process *parent,
		     int64_t until)
{
	return child->ppid == parent->pid && child != parent &&
	       (!child->ended || child->end >= until);
}

/* A child that is no Python, or that is on its way out, has no code of the user's to be in. */
static void consider_children(const struct wait_chain *chain, struct suspect *best,
			      const struct job_process *parent, bool any)
{
	struct job_process **child;

	map_for_each(child, &parent->host->by_pid) {
		const struct thread_dump *main = standstill_main(&(*child)->standstill);

		if (main && is_child(*child, parent, chain->rank->until))
			consider(chain, best, *child, main,
				 MAX(suspicion_of(main->event),
				     any && !stack_has_python(main->event->stack)));
	}
}

bool is_within(const struct job_process *process, const struct rank_state *rank)
{
	return process == rank->process ||
	       (process->host == rank->process->host && is_ancestor(process, rank->process->pid));
}

static struct wait_link named_holder(const struct wait_chain *chain, struct wait_link link)
{
	const struct event *dump = link.thread->event,
			   *polled = standstill_polled(&link.process->standstill);
	const struct job_process *holder =
		host_process(link.process->host, event_int(dump, FIELD_HOLDER_PID, -1));
	bool wants_gil = wait_kind_of(dump) == WAIT_GIL;
	struct suspect best = { 0 };

	vec_for_each(thread, &link.process->standstill.threads) {
		if (wants_gil ? event_int(thread->event, FIELD_GIL, -1) == GIL_HELD
			      : thread->tid == event_int(dump, FIELD_HOLDER_TID, -1))
			return (struct wait_link){ link.process, thread };
	}
	if (!holder && link.thread->is_main && polled && wait_kind_of(dump) == WAIT_SLEEP)
		holder = host_process(link.process->host, event_int(polled, FIELD_HOLDER_PID, -1));
	if (!holder)
		return best.link;
	/* A server answers on any of its threads. A lock, a pipe or an exit is the whole process's
	 * affair. */
	if (holder == link.process || wait_kind_of(dump) == WAIT_PEER)
		consider_threads(chain, &best, holder);
	if (best.link.thread || holder == link.process)
		return best.link;
	return (struct wait_link){ holder, standstill_main(&holder->standstill) };
}

/* Whoever was to end the wait may have died. */
static void find_dead(struct wait_chain *chain, const struct job_process *process,
		      unsigned ended_by)
{
	struct job_process **child;

	if (ended_by & BY_THREADS && process->endings.thread_exception.count) {
		chain->dead = process;
		chain->exception = &process->endings.thread_exception;
	}
	map_for_each(child, &process->host->by_pid) {
		if (ended_by & BY_CHILDREN && (*child)->ppid == process->pid &&
		    process_died(*child) && (*child)->end < chain->rank->until &&
		    (*child)->end >= process->last_progress - 60 * NS_PER_S &&
		    (*child)->samples.period) {
			chain->dead = *child;
			chain->exception =
				ending_exception(*child) ? &(*child)->endings.exception : NULL;
		}
	}
}

static struct wait_link next_link(struct wait_chain *chain, struct wait_link link)
{
	const struct python_wait *wait = python_wait_of(link.thread->event);
	enum wait_kind kind = wait_kind_of(link.thread->event);
	bool is_loaders = wait && wait->is_loaders && kind != WAIT_GIL;
	struct wait_link named = is_loaders ? (struct wait_link){ 0 } : named_holder(chain, link);
	struct suspect best = { 0 };
	unsigned ended_by = wait ? wait->ended_by : kind == WAIT_CHILD ? BY_CHILDREN : 0;

	/* All of a pool's workers hold the pipe that it reads. */
	if (named.process &&
	    !(kind == WAIT_PIPE && ended_by & BY_CHILDREN && named.thread &&
	      stack_has_python(named.thread->event->stack) && !suspicion_of(named.thread->event)))
		return named;
	if (kind == WAIT_LOCK && !wait)
		ended_by = event_int(link.thread->event, FIELD_SHARED, 0) ? BY_THREADS | BY_CHILDREN
									  : BY_THREADS;
	if (ended_by & BY_CHILDREN)
		consider_children(chain, &best, link.process, !(ended_by & BY_THREADS));
	if (ended_by & BY_THREADS && !(is_loaders && best.suspicion))
		consider_threads(chain, &best, link.process);
	if (best.suspicion < 3)
		find_dead(chain, link.process, ended_by);
	return chain->dead ? (struct wait_link){ 0 } : best.link;
}

/* Python's locks have no owner, but of two threads that each wait for one, neither will release
 * any. */
static bool locks_are_crossed(const struct wait_chain *chain)
{
	const struct wait_link *last = &chain->links[chain->count - 1];

	return chain->count > 1 && last->thread && last[-1].process == last->process &&
	       suspicion_of(last->thread->event) == 3 && suspicion_of(last[-1].thread->event) == 3;
}

void wait_chain_follow(struct wait_chain *chain, const struct diagnosis_context *context,
		       const struct rank_state *rank)
{
	struct wait_link link = { rank->process,
				  rank->works ? NULL
					      : standstill_main(&rank->process->standstill) };
	const struct job_process *last;

	*chain = (struct wait_chain){ context, rank };
	do {
		const struct rank_state *owner = state_of(context, link.process);

		chain->links[chain->count++] = link;
		if (owner && owner != rank && !chain->other_rank)
			chain->other_rank = owner;
		if (owner && owner->waiting && (!link.thread || link.thread->is_main)) {
			chain->is_circle = owner != rank;
			break;
		}
		link = link.thread ? next_link(chain, link) : (struct wait_link){ 0 };
		chain->is_circle = link.thread && is_in_chain(chain, link.thread);
	} while (link.process && chain->count < LONGEST_WAIT_CHAIN && !chain->is_circle);
	chain->is_circle |= locks_are_crossed(chain);
	last = chain->dead ? chain->dead : chain->links[chain->count - 1].process;
	chain->ends_in_worker =
		!chain->other_rank && last != rank->process && is_within(last, rank);
}

void chain_groups_add(struct chain_groups *groups, const struct diagnosis_context *context,
		      const struct rank_state *rank)
{
	struct chain_group *group;
	struct wait_chain chain;

	wait_chain_follow(&chain, context, rank);
	group = map_obtain_text(&groups->by_place, wait_chain_place(context->report, &chain),
				sizeof(*group), NULL);
	if (!group->count++) {
		group->chain = chain;
		*vec_add(&groups->list) = group;
	}
	ranks_add(&group->ranks, rank->process);
}

void chain_groups_free(struct chain_groups *groups)
{
	vec_for_each(group, &groups->list)
		vec_free(&(*group)->ranks);
	vec_free(&groups->list);
	map_clear(&groups->by_place);
}
