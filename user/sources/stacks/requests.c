#include "sources/stacks/requests.h"

#include "base/clock.h"
#include "sources/stacks/awaited.h"

#define OPEN_AFTER (100 * NS_PER_MS)
#define STALL_AFTER (2 * NS_PER_S)
#define STALL_DUMPS_APART (10 * NS_PER_S)
#define MAX_OPEN_REQUESTS 512 /* for one checkpoint; the rest wait for the next */

void stack_requests_free(struct stack_requests *requests)
{
	inspector_close(requests->inspector);
	vec_free(&requests->list);
	vec_free(&requests->processes);
	map_clear(&requests->quiet.processes);
}

/* Under --all, most processes have nothing to do with training. */
static bool is_of_interest(const struct stack_requests *requests,
			   const struct traced_process *process)
{
	return capture_options(requests->capture)->scope != SCOPE_ALL || process->process.rank >= 0;
}

void stack_requests_watch(struct stack_requests *requests, struct traced_thread *thread,
			  const struct event *event, bool has_stack)
{
	enum event_kind kind = event->type->kind;

	if (event->dur < OPEN_AFTER || thread->ended)
		return;
	if (event->dur >= STALL_AFTER &&
	    event_is(event,
		     CLASS_COLLECTIVE | CLASS_WORK | CLASS_SYNC | CLASS_ENQUEUE | CLASS_COPY))
		requests->stalled_at = MAX(requests->stalled_at, event->ts + STALL_AFTER);
	if (has_stack || kind == KIND_RANGE || requests->list.count >= MAX_OPEN_REQUESTS ||
	    (kind != KIND_CALL && !is_of_interest(requests, thread->process)))
		return;
	*vec_add(&requests->list) = (struct stack_request){ thread, NULL, event->ts };
	waiting_put(stack_store_obtain(requests->store, thread->process), thread->thread.tid,
		    event->ts, NULL, 0);
}

void stack_requests_add_process(struct stack_requests *requests,
				const struct traced_process *process, const char *reason)
{
	*vec_add(&requests->processes) = (struct process_request){ process->process.pid, reason };
}

/* Keeps the requests whose thread lives, and whose call is still open. */
static void prune(struct stack_requests *requests)
{
	size_t kept = 0;

	vec_for_each(request, &requests->list) {
		const struct traced_thread *thread = request->thread;
		const struct process_stacks *own =
			stack_store_find(requests->store, thread->process);

		if (!thread->ended && own && waiting_find(own, thread->thread.tid, request->start))
			requests->list.items[kept++] = *request;
	}
	requests->list.count = kept;
}

static void add_threads(struct stack_requests *requests, struct traced_process *process,
			const char *reason)
{
	struct traced_thread *thread;

	if (!process || process->ended || !is_of_interest(requests, process))
		return;
	map_for_each(thread, &process->threads) {
		if (!thread->ended)
			*vec_add(&requests->list) = (struct stack_request){ thread, reason };
	}
}

/* In a stall, the rank that the others wait for may be in no call at all. */
static void add_dumps(struct stack_requests *requests, int64_t now, bool is_last)
{
	int64_t last = requests->last_stall_dump;
	bool stalled = requests->stalled_at > last && (!last || now - last >= STALL_DUMPS_APART);
	struct traced_process *process;

	vec_for_each(asked, &requests->processes)
		add_threads(requests, capture_find_process(requests->capture, asked->pid),
			    asked->reason);
	quiet_review(&requests->quiet, requests->capture, now, is_last);
	map_for_each(process, capture_processes(requests->capture)) {
		bool is_still = stalled || quiet_is_due(&requests->quiet, process);

		if (is_still || requests->everyone)
			add_threads(requests, process,
				    requests->everyone && !stalled ? "request" : "stall");
	}
	if (stalled)
		requests->last_stall_dump = now;
	vec_free(&requests->processes);
	requests->everyone = false;
	requests->stalled_at = 0;
}

/* Looks once at each thread, however often it is asked for. `seen` is keyed by tid. */
static int look(struct stack_requests *requests, struct map *seen, struct error *err)
{
	VEC(struct inspected_thread) threads = { 0 };
	int result = requests->inspector ? 0 : inspector_open(&requests->inspector, err);

	vec_for_each(request, &requests->list) {
		struct traced_thread *thread = request->thread;
		bool added;

		map_obtain_id(seen, thread->thread.tid, sizeof(*threads.items), &added);
		if (added)
			*vec_add(&threads) = (struct inspected_thread){
				&stack_store_obtain(requests->store, thread->process)->reader,
				thread->thread.tid
			};
	}
	if (result == 0)
		result = inspector_read(requests->inspector, threads.items, threads.count, err);
	vec_for_each(thread, &threads)
		*(struct inspected_thread *)map_obtain_id(seen, thread->tid, sizeof(*thread),
							  NULL) = *thread;
	vec_free(&threads);
	return result;
}

static void answer(struct stack_requests *requests, const struct stack_request *request,
		   const struct inspected_thread *seen, struct awaited *awaited, int64_t now)
{
	struct process_stacks *own = stack_store_obtain(requests->store, request->thread->process);
	struct event event = event_at(schema_type(TYPE_STACK_DUMP), now);

	event.stack = seen->stack;
	event_set_number(&event, FIELD_STATE, seen->activity);
	event_set_text(&event, FIELD_SYSCALL, seen->syscall);
	if (seen->uninterruptible)
		event_set_number(&event, FIELD_UNINTERRUPTIBLE, true);
	if (seen->holds_gil || seen->awaits_gil)
		event_set_number(&event, FIELD_GIL, seen->holds_gil ? GIL_HELD : GIL_AWAITED);
	event_set_text(&event, FIELD_REASON, request->reason);
	if (request->reason) {
		awaited_describe(awaited, request->thread, seen, &event);
		capture_emit(requests->capture, request->thread, &event);
	} else {
		waiting_put(own, seen->tid, request->start,
			    process_stacks_complete(own, request->thread, stack_clone(seen->stack)),
			    capture_now(requests->capture));
	}
}

void stack_requests_serve(struct stack_requests *requests, int64_t now, bool last)
{
	struct awaited awaited = { requests->capture };
	struct inspected_thread *thread;
	struct map seen = { 0 };
	struct error err;

	prune(requests);
	add_dumps(requests, now, last);
	if (requests->list.count && !requests->failed && look(requests, &seen, &err) < 0) {
		requests->failed = true;
		log_warning("threads that do not move will have no stacks: %s", err.text);
	}
	awaited.inspector = requests->inspector;
	vec_for_each(request, &requests->list) {
		thread = map_find_id(&seen, request->thread->thread.tid);
		if (thread && thread->stack)
			answer(requests, request, thread, &awaited, now);
	}
	awaited_free(&awaited);
	map_for_each(thread, &seen)
		free(thread->stack);
	map_clear(&seen);
	requests->list.count = 0;
}
