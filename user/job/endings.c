#include "job/endings.h"

#include "job/intake.h"

#define LONGEST_CHAIN 8
#define WAY_OUT                                                                                    \
	(5 * NS_PER_S) /* in which a process that has failed may still destroy its groups          \
			*/
#define SIGNALS_TOGETHER (60 * NS_PER_S) /* a launcher's patience before it sends SIGKILL */
#define SIGNAL_BIT(number) (UINT64_C(1) << (number))
/* Linux's SIGUSR1, SIGUSR2, SIGSTOP, SIGTSTP, SIGTTIN and SIGTTOU, which programs live through. */
#define SURVIVED                                                                                   \
	(SIGNAL_BIT(10) | SIGNAL_BIT(12) | SIGNAL_BIT(19) | SIGNAL_BIT(20) | SIGNAL_BIT(21) |      \
	 SIGNAL_BIT(22))

static void drop_chain(exception_chain *chain)
{
	vec_for_each(link, chain)
		free(*link);
	vec_free(chain);
}

const struct event *ending_exception(const struct job_process *process)
{
	const exception_chain *chain = &process->endings.exception;

	return chain->count && (!process->progress_count ||
				process->last_progress - (*chain->items)->ts < WAY_OUT)
		       ? *chain->items
		       : NULL;
}

static void take_exception(const struct intake *in)
{
	struct endings *endings = &in->process->endings;
	int64_t role = event_int(in->event, FIELD_ROLE, EXCEPTION_UNCAUGHT);
	const struct event *known = ending_exception(in->process);
	exception_chain *chain;

	if (role < EXCEPTION_CAUSE)
		endings->last_is_threads = role == EXCEPTION_IN_THREAD;
	chain = endings->last_is_threads ? &endings->thread_exception : &endings->exception;
	/* What goes wrong on its way out is not why. The links of one chain come at once. */
	if (!endings->last_is_threads && known &&
	    (role < EXCEPTION_CAUSE || in->event->ts - known->ts > NS_PER_MS))
		return;
	if (role < EXCEPTION_CAUSE)
		drop_chain(chain);
	if (chain->count < LONGEST_CHAIN && (role < EXCEPTION_CAUSE || chain->count))
		*vec_add(chain) = event_clone(in->event);
	if (!endings->last_is_threads && (in->process->given_rank >= 0 || in->process->has_library))
		standstill_end(in->model, in->process, in->event->ts);
}

static void take_signal(const struct intake *in)
{
	struct event **first = &in->process->endings.first_signal;
	int64_t number = event_int(in->event, FIELD_SIGNAL, 0);

	if (number <= 0 || number >= 64 || (SURVIVED & SIGNAL_BIT(number)))
		return;
	if (event_int(in->event, FIELD_SENDER_PID, -1) != in->process->pid &&
	    (!*first || in->event->ts - (*first)->ts > SIGNALS_TOGETHER))
		keep_event(first, in->event);
	if (in->process->given_rank >= 0 || in->process->has_library ||
	    process_is_stuck_python(in->process))
		standstill_end(in->model, in->process, in->event->ts);
}

void endings_take(const struct intake *in)
{
	struct endings *endings = &in->process->endings;
	enum type_id type = in->event->type->id;

	if (type == TYPE_EXCEPTION) {
		take_exception(in);
	} else if (type == TYPE_RESOURCE_ERROR) {
		keep_event(&endings->resource_error, in->event);
	} else if (type == TYPE_SIGNAL) {
		take_signal(in);
	} else if (event_is(in->event, CLASS_COLLECTIVE)) {
		if (!endings->failed_collective ||
		    endings->failed_collective->ts < in->process->last_progress)
			keep_event(&endings->failed_collective, in->event);
		standstill_end(in->model, in->process, event_end(in->event));
	}
}

void endings_forget(struct endings *endings, int64_t before)
{
	struct event **places[] = { &endings->resource_error, &endings->first_signal,
				    &endings->failed_collective };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (*places[i] && (before == INT64_MAX || event_end(*places[i]) < before))
			keep_event(places[i], NULL);
	}
	if (before == INT64_MAX) {
		drop_chain(&endings->exception);
		drop_chain(&endings->thread_exception);
	}
}
