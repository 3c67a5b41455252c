#include "sources/torch/pending_works.h"

#include "base/clock.h"
#include "base/text.h"
#include "sources/torch/c10d.h"
#include "target/memory.h"
#include "target/offload.h"

#define WORK_LIMIT 4096
#define NAME_LIMIT 256
#define NAME_SIZE 48
#define NEVER INT64_MIN
#define SEVERAL_POLLS (500 * NS_PER_MS) /* of ProcessGroupNCCL's watchdog */

/* c10d::nccl2::WorkNCCL::WorkStatus */
enum status {
	STATUS_NOT_STARTED,
	STATUS_RUNNING,
	STATUS_COMPLETED,
	STATUS_TIMED_OUT,
	STATUS_FAILED,
};

struct work {
	struct traced_thread *thread;
	uint64_t seq;
	struct process_group group; /* a size of 0 is unknown */
	char name[NAME_SIZE];
	struct event *call; /* of NCCL, with the sizes of all its calls; or NULL */
	int64_t start, timeout;
	int64_t polled; /* when the poll began whose result is not yet known */
	int64_t not_started, started, incomplete;
	unsigned traps;
	bool seen_enqueued, tells_start;
};

struct work_thread {
	struct event *call;
	int group_depth;
	const char *name;
	uint64_t asked; /* the key of the work that it is asking about, or 0 */
};

static struct work_thread *thread_of(struct pending_works *pending,
				     const struct traced_thread *thread)
{
	return map_obtain_id(&pending->threads, (uint64_t)thread->thread.tid,
			     sizeof(struct work_thread), NULL);
}

static void add_size(struct event *sum, const struct event *call, enum field_id field)
{
	event_set_number(sum, field,
			 (int64_t)((uint64_t)event_int(sum, field, 0) +
				   (uint64_t)event_int(call, field, 0)));
}

void pending_works_note_nccl(struct pending_works *pending, const struct traced_thread *thread,
			     const struct event *call)
{
	struct work_thread *own = thread_of(pending, thread);

	if (!own->group_depth && event_is(call, CLASS_GROUP_START | CLASS_COLLECTIVE | CLASS_P2P)) {
		free(own->call);
		own->call = NULL;
	}
	if (event_is(call, CLASS_NCCL_GROUP)) {
		own->group_depth =
			MAX(own->group_depth + (event_is(call, CLASS_GROUP_START) ? 1 : -1), 0);
	} else if (own->call) {
		add_size(own->call, call, FIELD_COUNT);
		add_size(own->call, call, FIELD_BYTES);
	} else {
		own->call = event_clone(call);
	}
}

/* It is a literal, which BPF could not read unless the process had. */
static const char *name_at(struct pending_works *pending, uint64_t address, uint64_t length)
{
	const uint64_t key[] = { address, length };
	char *name = map_find(&pending->names, key, sizeof(key));

	if (name || map_count(&pending->names) >= NAME_LIMIT)
		return name;
	name = map_obtain(&pending->names, key, sizeof(key), NAME_SIZE, NULL);
	target_read(pending->process->process.pid, address, name, MIN(length, NAME_SIZE - 1));
	return name;
}

struct group_read {
	pid_t pid;
	uint64_t work;
	struct process_group group;
};

static void read_group(void *data)
{
	struct group_read *read = data;

	if (!read->group.address)
		work_group_read(read->pid, read->work, &read->group.names);
	else if (!nccl_group_read(read->pid, &read->group))
		read->group.size = 0;
}

/* A group that takes over another's address counts from the start again. */
static struct process_group group_of(struct pending_works *pending, const uint64_t *values)
{
	static const struct offload_kind kind = { read_group };
	struct process_group *known =
		map_obtain_id(&pending->groups, values[WORK_BACKEND], sizeof(*known), NULL);
	pid_t pid = pending->process->process.pid;
	struct group_read *read;

	if (known->size && values[WORK_SEQ] > 1)
		return *known;
	read = offload_new(&kind, (uint64_t)pid, sizeof(*read));
	*read = (struct group_read){ pid, values[WORK_OBJECT], { values[WORK_BACKEND] } };
	*known = offload_run(read) ? read->group : (struct process_group){ 0 };
	offload_free(read);
	return *known;
}

static void set_time(struct event *event, enum field_id field, int64_t time)
{
	if (time != NEVER)
		event_set_number(event, field, time - event->ts);
}

static void describe_call(struct event *event, const struct event *call)
{
	static const enum field_id copied[] = { FIELD_COMM, FIELD_BYTES, FIELD_COUNT };

	for (size_t i = 0; i < ARRAY_SIZE(copied); i++) {
		/* Every member has the same count, unless a collective is made of sends and
		 * receives. */
		if (event_has(call, copied[i]) &&
		    (copied[i] != FIELD_COUNT || !event_is(call, CLASS_P2P) ||
		     event_has(event, FIELD_P2P)))
			event_set_number(event, copied[i], event_int(call, copied[i], 0));
	}
	event_set_text(event, FIELD_DTYPE, event_label(call, FIELD_DTYPE));
	event->stack = call->stack;
}

static bool is_p2p(const struct work *work)
{
	if (work->call && event_is(work->call, CLASS_P2P))
		return !text_starts_with(work->name, "all") && !strstr(work->name, "gather") &&
		       !strstr(work->name, "scatter");
	return strcmp(work->name, "send") == 0 || strcmp(work->name, "recv") == 0;
}

static struct event event_of_work(const struct work *work, int64_t end, uint32_t flags)
{
	struct event event = event_over(schema_type(TYPE_WORK), work->start, end);

	event.flags = flags | (work->seen_enqueued ? 0 : EVENT_START_UNKNOWN);
	event_set_text(&event, FIELD_NAME, *work->name ? work->name : NULL);
	set_group_names(&event, &work->group.names);
	event_set_number(&event, FIELD_SEQ, (int64_t)work->seq);
	if (is_p2p(work))
		event_set_number(&event, FIELD_P2P, true);
	if (work->group.size) {
		event_set_number(&event, FIELD_COMM_RANK, work->group.rank);
		event_set_number(&event, FIELD_COMM_SIZE, work->group.size);
	}
	if (work->call)
		describe_call(&event, work->call);
	if (work->timeout > 0)
		event_set_number(&event, FIELD_TIMEOUT_NS, work->timeout);
	set_time(&event, FIELD_NOT_STARTED_NS, work->not_started);
	set_time(&event, FIELD_STARTED_NS, work->started);
	set_time(&event, FIELD_INCOMPLETE_NS, work->incomplete);
	event_set_number(&event, FIELD_ASYNC, true);
	return event;
}

static void forget(struct pending_works *pending, struct work *work)
{
	free(work->call);
	map_remove(&pending->works, work);
}

/* One that was first met in a question may be long over. It counts once an answer says it is not.
 */
static bool is_known_pending(const struct work *work)
{
	return work->seen_enqueued || work->incomplete != NEVER;
}

/* A status that is no end is for a work whose end was not seen. */
static void end_work(struct pending_works *pending, struct work *work, enum status status,
		     int64_t time)
{
	struct event event =
		event_of_work(work, time, status < STATUS_COMPLETED ? EVENT_END_UNKNOWN : 0);

	if (status == STATUS_COMPLETED)
		set_time(&event, FIELD_COMPLETED_NS, time);
	else if (status > STATUS_COMPLETED)
		event_set_number(&event,
				 status == STATUS_TIMED_OUT ? FIELD_TIMED_OUT : FIELD_FAILED, true);
	if (is_known_pending(work))
		capture_emit_probed(pending->capture, work->thread, &event, SOURCE_TORCH_NCCL,
				    work->traps);
	forget(pending, work);
}

static struct work *add_work(struct pending_works *pending, struct traced_thread *thread,
			     const struct work_spec *spec, const uint64_t *values, int64_t time)
{
	struct work *work = map_find_id(&pending->works, values[WORK_KEY]);
	const char *name = spec->operands[WORK_OP_TYPE].used
				   ? op_type_name((uint8_t)values[WORK_OP_TYPE])
				   : NULL;

	if (work || map_count(&pending->works) >= WORK_LIMIT)
		end_work(pending, work ? work : map_first(&pending->works), STATUS_NOT_STARTED,
			 time);
	work = map_obtain_id(&pending->works, values[WORK_KEY], sizeof(*work), NULL);
	*work = (struct work){
		.thread = thread,
		.seq = values[WORK_SEQ],
		.group = group_of(pending, values),
		.start = time,
		.timeout = values[WORK_TIMEOUT_MS] < INT64_MAX / NS_PER_MS
				   ? (int64_t)values[WORK_TIMEOUT_MS] * NS_PER_MS
				   : 0,
		.polled = NEVER,
		.not_started = NEVER,
		.started = NEVER,
		.incomplete = NEVER,
		.tells_start =
			!spec->operands[WORK_TELLS_START].used || (uint8_t)values[WORK_TELLS_START],
	};
	text_copy(work->name, sizeof(work->name), name ? name : "");
	return work;
}

static void enqueue(struct work *work, struct work_thread *own)
{
	work->seen_enqueued = true;
	work->traps = own->name ? 2 : 1;
	work->call = own->call;
	if (own->name)
		text_copy(work->name, sizeof(work->name), own->name);
	*own = (struct work_thread){ .group_depth = own->group_depth };
}

static void note_start(struct work *work, bool has_started, int64_t time)
{
	if (!work->tells_start || work->started != NEVER)
		return;
	*(has_started ? &work->started : &work->not_started) = time;
}

/* One that was enqueued before the capture was polled before it too. */
static void take_status(struct work *work, uint32_t status, int64_t time)
{
	int64_t found = work->polled == NEVER && !work->seen_enqueued ? time : work->polled;

	if (found != NEVER) {
		note_start(work, status == STATUS_RUNNING, found);
		work->incomplete = found;
	}
	work->polled = time;
}

/* The watchdog asks about a start at every poll, until it knows of one. */
static void note_incomplete(struct work *work, int64_t time)
{
	work->incomplete = time;
	if (work->not_started == NEVER && time - work->start > SEVERAL_POLLS)
		note_start(work, true, time);
}

static void take_answer(struct pending_works *pending, struct work *work, enum work_role role,
			bool yes, int64_t time)
{
	if (role == WORK_HAS_STARTED)
		note_start(work, yes, time);
	else if (yes)
		end_work(pending, work,
			 role == WORK_HAS_COMPLETED ? STATUS_COMPLETED : STATUS_TIMED_OUT, time);
	else if (role == WORK_HAS_COMPLETED)
		note_incomplete(work, time);
}

/* Only a poll that may find it pending is news of a work that is not known. */
static bool introduces(enum work_role role, const uint64_t *values)
{
	return role == WORK_ASKED ||
	       (role == WORK_POLLED && (uint32_t)values[WORK_STATUS] < STATUS_COMPLETED);
}

void pending_works_take(struct pending_works *pending, struct traced_thread *thread,
			const struct work_spec *spec, const struct work_record *record)
{
	int64_t time = capture_time(pending->capture, record->head.time);
	struct work_thread *own = thread_of(pending, thread);
	const uint64_t *values = (const uint64_t *)record->values;
	bool answers = !spec->operands[WORK_KEY].used;
	struct work *work = map_find_id(&pending->works, answers ? own->asked : values[WORK_KEY]);

	own->asked = spec->role == WORK_ASKED ? values[WORK_KEY] : 0;
	if (spec->role == WORK_NAMED) {
		own->name = name_at(pending, values[WORK_NAME], values[WORK_NAME_LENGTH]);
		return;
	}
	if (spec->role == WORK_ENQUEUED) {
		enqueue(add_work(pending, thread, spec, values, time), own);
		return;
	}
	if (!answers && (!work || work->seq != values[WORK_SEQ]))
		work = introduces(spec->role, values)
			       ? add_work(pending, thread, spec, values, time)
			       : NULL;
	if (!work)
		return;
	work->traps++;
	if (answers)
		take_answer(pending, work, spec->role, (uint8_t)values[WORK_RESULT], time);
	else if (spec->role == WORK_POLLED)
		take_status(work, (uint32_t)values[WORK_STATUS], time);
	else if (spec->role != WORK_ASKED)
		end_work(pending, work,
			 spec->role == WORK_FAILED ? STATUS_FAILED : (uint32_t)values[WORK_RESULT],
			 time);
}

void pending_works_list(struct pending_works *pending, int64_t now)
{
	struct work *work;

	map_for_each(work, &pending->works) {
		struct event event = event_of_work(work, now, EVENT_OPEN);

		if (is_known_pending(work))
			capture_emit(pending->capture, work->thread, &event);
	}
}

void pending_works_end_thread(struct pending_works *pending, const struct traced_thread *thread)
{
	struct work_thread *own = map_find_id(&pending->threads, (uint64_t)thread->thread.tid);
	struct work *work;

	map_for_each(work, &pending->works)
		work->thread =
			work->thread == thread ? pending->process->main_thread : work->thread;
	if (own) {
		free(own->call);
		map_remove(&pending->threads, own);
	}
}

void pending_works_cut(struct pending_works *pending, int64_t time)
{
	struct work *work;

	map_for_each(work, &pending->works)
		end_work(pending, work, STATUS_NOT_STARTED, time);
}

void pending_works_free(struct pending_works *pending)
{
	struct work_thread *own;
	struct work *work;

	map_for_each(work, &pending->works)
		forget(pending, work);
	map_for_each(own, &pending->threads)
		free(own->call);
	map_clear(&pending->threads);
	map_clear(&pending->groups);
	map_clear(&pending->names);
}
