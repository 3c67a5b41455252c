#include "job/standstill.h"

#include "base/text.h"
#include "job/call_site.h"
#include "job/intake.h"

/* A process works in a second in which it computes for this long, or moves this much. */
#define WINDOW NS_PER_S
#define ENOUGH_WORK (150 * NS_PER_MS)
#define ENOUGH_BYTES (64 << 10)
#define ENOUGH_GROWTH (1 << 20) /* from one footprint to the next */
#define ENOUGH_ANSWERS 3	/* from a server or a file system, with no sleep between */
#define MOSTLY 3		/* times as often as not */
#define MOST_THREADS 32

static struct work_window *window_of(const struct intake *in)
{
	struct work_window *window = &in->process->standstill.window;

	if (event_end(in->event) - window->start >= WINDOW)
		*window = (struct work_window){ event_end(in->event) };
	return window;
}

static bool is_quiet(const struct intake *in)
{
	return event_end(in->event) - in->process->last_progress >= QUIET_AFTER &&
	       !in->process->standstill.over_at;
}

static void judge_window(const struct intake *in, enum worker worker)
{
	struct standstill *standstill = &in->process->standstill;
	const struct work_window *window = &standstill->window;
	bool moves_data = window->bytes >= ENOUGH_BYTES ||
			  (window->answers >= ENOUGH_ANSWERS && !window->has_slept);

	if (worker == WORKER_MAIN &&
	    window->yields * 10 > window->work[worker] + window->repeats[worker])
		standstill->yielded_until = event_end(in->event);
	else if (window->repeats[worker] >= MAX(MOSTLY * window->work[worker], ENOUGH_WORK))
		standstill->spun_until[worker] = event_end(in->event);
	else if (window->work[worker] >= ENOUGH_WORK || (worker == WORKER_MAIN && moves_data))
		standstill->worked_until[worker] = event_end(in->event);
}

/* On a busy machine a thread is mostly waiting for a CPU, for whatever it did when it last had one.
 */
void standstill_take_sample(const struct intake *in)
{
	struct standstill *standstill = &in->process->standstill;
	enum worker worker = in->thread->is_main ? WORKER_MAIN : WORKER_PYTHON;
	const struct event *event = in->event;
	struct work_window *window;
	int64_t state, weight;

	if (!is_quiet(in))
		return;
	window = window_of(in);
	state = event_int(event, FIELD_STATE, THREAD_RUNNING);
	weight = MIN(MAX(event_int(event, FIELD_PERIOD_NS, 0), 0), WINDOW);
	if (in->thread->is_main && event->stack &&
	    (!standstill->sample || event->ts - standstill->sample->ts >= WINDOW / 2))
		keep_event(&standstill->sample, event);
	if (state == THREAD_BLOCKED)
		return;
	if (state == THREAD_RUNNING)
		in->thread->repeats = event_int(event, FIELD_REPEATS, 0);
	if (event_says(event, FIELD_SYSCALL, SYSCALL_YIELD))
		window->yields += in->thread->is_main ? weight : 0;
	else if (in->thread->repeats)
		window->repeats[worker] += weight;
	else
		window->work[worker] += weight;
	judge_window(in, worker);
}

void standstill_take_running(const struct intake *in, int64_t time)
{
	if (in->thread->runs_python || !is_quiet(in))
		return;
	window_of(in)->work[WORKER_NATIVE] += MIN(time, WINDOW);
	judge_window(in, WORKER_NATIVE);
}

void standstill_take_bytes(const struct intake *in, int64_t bytes)
{
	if (!bytes || !is_quiet(in))
		return;
	window_of(in)->bytes += MIN(bytes, ENOUGH_BYTES);
	judge_window(in, WORKER_MAIN);
}

static void note_call(struct repeated_call *call, const struct event *event)
{
	enum field_id what = event_is(event, CLASS_CONNECT) ? FIELD_PEER : FIELD_PATH;
	const char *name = event_label(event, what);

	if (!*name || (what == FIELD_PATH && strstr(name, ":[")))
		return;
	call->count = call->event && event_says(call->event, what, name) ? call->count + 1 : 1;
	keep_event(&call->event, event);
}

void standstill_take_syscall(const struct intake *in)
{
	const struct event *event = in->event;
	const char *path = event_label(event, FIELD_PATH);
	int64_t result = event_int(event, FIELD_RET, 0);
	bool is_ready =
		event_int(event, FIELD_READY, 0) && event_is(event, CLASS_READ | CLASS_SELECT);
	struct work_window *window;
	uint64_t hash;

	if (!is_quiet(in) ||
	    (event->type->kind == KIND_SYSCALL && !in->thread->runs_python && !in->thread->is_main))
		return;
	window = window_of(in);
	/* A light trace has no result for it, and a connection that is made is seldom made again.
	 */
	if (event_is(event, CLASS_CONNECT) && !event_has(event, FIELD_RET))
		result = -1;
	if (result < 0 && in->thread->is_main)
		note_call(&in->process->standstill.tried, event);
	else if (in->thread->is_main && event_is(event, CLASS_FILE) && !event_has(event, FIELD_FD))
		note_call(&in->process->standstill.found, event);
	window->has_slept |= in->thread->is_main && (event_is(event, CLASS_SLEEP) ||
						     event_int(event, FIELD_COUNT, -1) == 0);
	if (result < 0 || !(is_ready || event_is(event, CLASS_IO | CLASS_FILE) ||
			    event->type->id == TYPE_SHORT_SYSCALLS))
		return;
	hash = hash_bytes(path, strlen(path));
	window->bytes += MIN(MAX(event_int(event, FIELD_BYTES, 0), 0), ENOUGH_BYTES);
	window->answers += in->thread->is_main &&
			   (*path == '/' ? hash != window->last_path
					 : is_ready || (event_is(event, CLASS_READ) && result > 0));
	window->last_path = *path == '/' ? hash : window->last_path;
	judge_window(in, WORKER_MAIN);
}

/* As in an evaluation, which has batches and forward passes but no steps. */
void standstill_take_range(const struct intake *in)
{
	if (event_is(in->event, CLASS_DATALOADER | CLASS_FORWARD | CLASS_BACKWARD) &&
	    in->event->dur < WINDOW && is_quiet(in))
		in->process->standstill.worked_until[WORKER_MAIN] = event_end(in->event);
}

/* One long call into the interpreter, such as json.loads(), changes no variable while it builds its
 * result. */
void standstill_take_footprint(const struct intake *in)
{
	struct standstill *standstill = &in->process->standstill;
	const struct event *before = in->process->footprints.latest;

	if (before && is_quiet(in) && standstill->spun_until[WORKER_MAIN] > before->ts &&
	    MAX(event_int(in->event, FIELD_ANONYMOUS_BYTES, 0), 0) - ENOUGH_GROWTH >=
		    event_int(before, FIELD_ANONYMOUS_BYTES, INT64_MAX))
		standstill->worked_until[WORKER_MAIN] = in->event->ts;
}

static void drop_threads(struct standstill *standstill)
{
	vec_for_each(thread, &standstill->threads)
		free(thread->event);
	vec_free(&standstill->threads);
}

static bool says_something(const struct intake *in)
{
	const struct event *dump = in->event;

	return stack_has_python(dump->stack) ||
	       event_int(dump, FIELD_STATE, -1) == THREAD_RUNNING ||
	       event_int(dump, FIELD_UNINTERRUPTIBLE, 0) || event_has(dump, FIELD_HOLDER_TID) ||
	       event_has(dump, FIELD_GIL);
}

/* A thread that polls, or waits for the GIL, wakes all the time, and a dump may catch it then. */
static bool is_caught_awake(const struct intake *in)
{
	const struct standstill *standstill = &in->process->standstill;
	const struct thread_dump *before = standstill_main(standstill);

	return in->thread->is_main && before && in->process->samples.period &&
	       event_int(in->event, FIELD_STATE, -1) == THREAD_RUNNING &&
	       event_int(before->event, FIELD_STATE, -1) == THREAD_BLOCKED &&
	       MAX(standstill->worked_until[WORKER_MAIN],
		   MAX(standstill->spun_until[WORKER_MAIN], standstill->yielded_until)) <
		       before->event->ts;
}

void standstill_take_dump(const struct intake *in)
{
	struct standstill *standstill = &in->process->standstill;
	struct thread_dump *kept;

	if (is_caught_awake(in))
		standstill->skipped_round = in->event->ts;
	if (standstill->skipped_round == in->event->ts && standstill->threads.count)
		return;
	if (standstill->threads.count && standstill->threads.items->event->ts != in->event->ts)
		drop_threads(standstill);
	vec_for_each(thread, &standstill->threads) {
		if (thread->tid == in->event->thread->tid)
			return;
	}
	if (!in->thread->is_main &&
	    (standstill->threads.count >= MOST_THREADS || !says_something(in)))
		return;
	kept = vec_add(&standstill->threads);
	*kept = (struct thread_dump){ event_clone(in->event), in->event->thread->tid,
				      in->thread->is_main };
	text_copy(kept->comm, sizeof(kept->comm), in->event->thread->comm);
}

static bool are_of_one_job(const struct job_process *a, const struct job_process *b)
{
	if (a->host == b->host &&
	    (a == b || b->ppid == a->pid || (a->ppid == b->ppid && a->given_rank >= 0)))
		return true;
	return *a->job_name && a->restarts == b->restarts && strcmp(a->job_name, b->job_name) == 0;
}

void standstill_end(struct model *model, const struct job_process *process, int64_t time)
{
	if (process->standstill.over_at)
		return;
	if (model->is_shard && !process->is_worker && *process->job_name)
		*vec_add(&model->failures) =
			(struct job_failure){ process, MAX(time, 1), process->last_progress };
	for (struct job_process *other = model_first_unread(model); other;
	     other = map_next(other)) {
		if (!other->ended && !other->standstill.over_at &&
		    (other == process || (!process->is_worker && are_of_one_job(process, other))))
			other->standstill.over_at = MAX(time, 1);
	}
}

void standstill_clear(struct standstill *standstill)
{
	drop_threads(standstill);
	free(standstill->sample);
	free(standstill->tried.event);
	free(standstill->found.event);
	*standstill = (struct standstill){ .longest_pause = standstill->longest_pause };
}

const struct event *standstill_polled(const struct standstill *standstill)
{
	const struct event *tried = standstill->tried.count > 1 ? standstill->tried.event : NULL;
	const struct event *found = standstill->found.count > 1 ? standstill->found.event : NULL;

	return found && (!tried || found->ts - tried->ts > WINDOW) ? found : tried;
}

const struct thread_dump *standstill_main(const struct standstill *standstill)
{
	vec_for_each(thread, &standstill->threads) {
		if (thread->is_main)
			return thread;
	}
	return NULL;
}
