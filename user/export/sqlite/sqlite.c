/* Sorts events into the database's tables, in nsys's terms wherever it has any. */
#include <time.h>

#include "analysis/outer_calls.h"
#include "base/clock.h"
#include "export/exporter.h"
#include "export/sqlite/database.h"
#include "export/sqlite/gpu_work.h"
#include "job/launches.h"

#define MAX_DOMAINS 65536

/* A thread has left its CPU; the state that follows says why. */
struct departure {
	int64_t global_tid; /* 0 if none is waiting */
	int64_t time, cpu;
};

struct sqlite_export {
	struct database database;
	struct outer_calls calls;
	struct gpu_writer gpus;
	int64_t last_id; /* of calls, stacks and ranges */
	int64_t last_domain;
	struct map domains;
	VEC(struct departure) departures; /* by thread */
	struct buffer scratch;
};

/* Returns the chain's id, or 0 if there is no stack. */
static int64_t add_callchain(struct sqlite_export *self, enum table_id table,
			     const struct stack *stack)
{
	struct database *database = &self->database;

	if (!stack)
		return 0;
	self->last_id++;
	for (uint32_t i = 0; i < stack->frame_count; i++) {
		const struct frame *frame = &stack->frames[i];

		self->scratch.size = 0;
		frame_describe(&self->scratch, frame);
		INSERT(database, table, NULL, integer(self->last_id),
		       integer(database_string(database, buffer_text(&self->scratch), false)),
		       integer(database_string(database, frame->file, false)),
		       integer(!*frame->function),
		       integer_if(!frame->python, (int64_t)frame->offset), integer(i));
	}
	return self->last_id;
}

/* Returns the call's id. A profiler may give one number to two calls, and only the first keeps it.
 */
static int64_t add_arguments(struct sqlite_export *self, const struct event *call)
{
	int64_t id = launch_id(call);

	if (id && INSERT(&self->database, TABLE_CUDA_ARGUMENTS, call, integer(id)))
		return id;
	id = ++self->last_id;
	INSERT(&self->database, TABLE_CUDA_ARGUMENTS, call, integer(id));
	return id;
}

static void add_cuda_call(void *state, const struct event *event)
{
	struct sqlite_export *self = state;
	int64_t chain = add_callchain(self, TABLE_CUDA_CALLCHAINS, event->stack);
	int64_t id = add_arguments(self, event);

	INSERT(&self->database, TABLE_RUNTIME, event,
	       integer(event_is(event, CLASS_DRIVER) ? NSYS_CUDA_DRIVER : NSYS_CUDA_RUNTIME),
	       integer(id), integer_if(chain, chain));
}

static void add_syscall(struct sqlite_export *self, const struct event *event)
{
	int64_t chain = add_callchain(self, TABLE_OSRT_CALLCHAINS, event->stack);
	bool names_file =
		event_int(event, FIELD_FD, -1) >= 0 || event_text(event, FIELD_PATH, NULL);
	int64_t id = names_file ? ++self->last_id : 0;

	INSERT(&self->database, TABLE_OSRT, event, integer(NSYS_OS_RUNTIME), integer(chain),
	       integer(id));
	if (names_file)
		INSERT(&self->database, TABLE_SYSCALL_ARGUMENTS, event, integer(id));
}

/* Ranges that are not NVTX's own get their source as a domain, so that they can be left out. */
static int64_t domain_id(struct sqlite_export *self, const struct event *event)
{
	const char *name = event->type->source;
	const struct event owner = { event->type, event->capture, event->thread, .absent = ~0U };
	uint64_t key[2] = { hash_bytes(name, strlen(name)) };
	int64_t *id;

	if (event_is(event, CLASS_NVTX) || !event->thread)
		return 0;
	key[1] = (uint64_t)database_global_pid(&self->database, event->thread->process);
	id = map_find(&self->domains, key, sizeof(key));
	if (id)
		return *id;
	if (map_count(&self->domains) >= MAX_DOMAINS)
		map_clear(&self->domains);
	id = map_obtain(&self->domains, key, sizeof(key), sizeof(*id), NULL);
	*id = ++self->last_domain;
	INSERT(&self->database, TABLE_NVTX, &owner, integer(event->ts), text(NULL),
	       integer(NVTX_DOMAIN_CREATE), text(NULL), text(name), integer(*id));
	return *id;
}

static void add_range(struct sqlite_export *self, const struct event *event)
{
	const struct event_type *type = event->type;
	bool is_mark = type_is(type, CLASS_MARK);
	bool overlaps = event_int(event, FIELD_ASYNC, 0) || type_is(type, CLASS_STEP);
	uint32_t arguments = argument_fields(type) & ~event->absent;
	bool has_payload = arguments && !type_is(type, CLASS_NVTX);
	int64_t domain = domain_id(self, event), kind = overlaps ? NVTX_START_END : NVTX_PUSH_POP;

	self->scratch.size = 0;
	if (has_payload)
		json_fields(&(struct json){ .out = &self->scratch }, NULL, event, arguments);
	self->last_id++;
	INSERT(&self->database, TABLE_NVTX, event, integer(event->ts),
	       integer_if(!is_mark, event_end(event)), integer(is_mark ? NVTX_MARK : kind),
	       integer_if(overlaps, self->last_id), text(event_name(event)), integer(domain),
	       text(has_payload ? buffer_text(&self->scratch) : NULL));
}

static void add_departure(struct sqlite_export *self, struct departure *departure, int state)
{
	if (departure->global_tid)
		INSERT(&self->database, TABLE_SCHED, NULL, integer(departure->time),
		       integer(departure->cpu), integer(false), integer(departure->global_tid),
		       integer(state));
	departure->global_tid = 0;
}

static int state_after_running(const struct event *next)
{
	if (next->type->id == TYPE_BLOCKED)
		return event_int(next, FIELD_UNINTERRUPTIBLE, 0) ? STATE_UNINTERRUPTIBLE
								 : STATE_INTERRUPTIBLE;
	return next->type->id == TYPE_RUNNABLE ? STATE_RUNNING : STATE_UNKNOWN;
}

/* nsys lists the moments at which a thread came and went, where a trace has spans. */
static void add_thread_state(struct sqlite_export *self, const struct event *event)
{
	struct departure *departure = vec_at(&self->departures, event->thread->index);
	int64_t cpu = event_int(event, FIELD_CPU, -1), global_tid;

	add_departure(self, departure,
		      departure->time == event->ts ? state_after_running(event) : STATE_UNKNOWN);
	if (event->type->id != TYPE_RUNNING)
		return;
	global_tid = database_global_tid(&self->database, event->thread);
	INSERT(&self->database, TABLE_SCHED, NULL, integer(event->ts), integer(cpu), integer(true),
	       integer(global_tid), integer(STATE_RUNNING));
	if (!(event->flags & EVENT_OPEN))
		*departure = (struct departure){ global_tid, event_end(event), cpu };
}

static void add_counters(struct sqlite_export *self, const struct event *event)
{
	const struct event_type *type = event->type;
	int subject = MAX(type_field(type, FIELD_DEVICE), type_field(type, FIELD_SYSCALL));

	for (int i = 0; i < (int)type->field_count; i++) {
		const char *name = field_text(event, i);

		if (i != subject && event_has_at(event, i))
			INSERT(&self->database, TABLE_COUNTERS, event,
			       text(field_text(event, subject)), text(type->fields[i].name),
			       name ? text(name) : integer(event->values[i].i));
	}
}

static void add_call(struct sqlite_export *self, const struct event *event)
{
	/* As in nsys, a driver call inside a runtime call is left out, or sums would count it
	 * twice. */
	outer_calls_add(&self->calls, event, add_cuda_call, self);
	if (event_is(event, CLASS_NCCL))
		database_insert(&self->database, TABLE_NCCL, event, NULL, 0);
	else if (event_is(event, CLASS_VERBS))
		database_insert(&self->database, TABLE_VERBS, event, NULL, 0);
	else if (!event_is(event, CLASS_CUDA))
		database_insert(&self->database, TABLE_OTHER, event, NULL, 0);
}

static void sqlite_add(void *state, const struct event *event)
{
	struct sqlite_export *self = state;
	enum event_kind kind = event->type->kind;

	if (kind == KIND_CALL)
		add_call(self, event);
	else if (kind == KIND_SYSCALL)
		add_syscall(self, event);
	else if (event_is(event, CLASS_ON_GPU))
		gpu_writer_add(&self->gpus, &self->database, event);
	else if (kind == KIND_RANGE)
		add_range(self, event);
	else if (kind == KIND_SCHED && event->thread)
		add_thread_state(self, event);
	else if (kind == KIND_COUNTER)
		add_counters(self, event);
	else if (kind == KIND_GAP || (kind == KIND_COVERAGE && coverage_shortfall(event)))
		database_insert(&self->database, TABLE_GAPS, event, NULL, 0);
	else if (kind != KIND_COVERAGE)
		database_insert(&self->database, TABLE_OTHER, event, NULL, 0);
	if (kind <= KIND_RANGE && event->flags & (EVENT_OPEN | EVENT_END_UNKNOWN))
		database_insert(&self->database, TABLE_UNFINISHED, event, NULL, 0);
}

/* An id gets one row, from the last program to have it, or joins would count its events twice. */
static void add_processes(struct database *database, const struct trace_reader *reader)
{
	struct map done = { 0 };

	for (size_t i = trace_reader_process_count(reader); i-- > 0;) {
		const struct process *process = trace_reader_process(reader, i);
		int64_t id = database_global_pid(database, process);
		bool added;

		map_obtain_id(&done, (uint64_t)id, 0, &added);
		if (!added)
			continue;
		INSERT(database, TABLE_PROCESSES, NULL, integer(id), integer(process->pid),
		       text(process->comm));
		INSERT(database, TABLE_RANKS, NULL, integer(id), text(process->capture->host),
		       integer(process->pid), integer_if(process->rank >= 0, process->rank),
		       text(attribute_find(process->attributes, process->attribute_count,
					   ATTRIBUTE_ROLE)),
		       text(*process->job ? process->job : NULL), text(process->command));
	}
	for (size_t i = trace_reader_thread_count(reader); i-- > 0;) {
		const struct thread *thread = trace_reader_thread(reader, i);
		int64_t id = database_global_tid(database, thread);
		bool added;

		map_obtain_id(&done, (uint64_t)id, 0, &added);
		if (added)
			INSERT(database, TABLE_THREAD_NAMES, NULL,
			       integer(database_string(database, thread->comm, false)),
			       integer(id));
	}
	map_clear(&done);
}

static void add_session_start(struct database *database, const struct trace_reader *reader)
{
	int64_t start = INT64_MAX;
	char utc[32] = "";
	struct tm parts;
	time_t seconds;

	for (size_t i = 0; i < trace_reader_capture_count(reader); i++)
		start = MIN(start, trace_reader_capture(reader, i)->info->wall_start);
	seconds = (time_t)(start / NS_PER_S);
	if (start == INT64_MAX || !gmtime_r(&seconds, &parts))
		return;
	strftime(utc, sizeof(utc), "%Y-%m-%dT%H:%M:%S", &parts);
	INSERT(database, TABLE_SESSION_START, NULL, integer(start), text(utc));
}

static void sqlite_finish(void *state, const struct trace_reader *reader)
{
	struct sqlite_export *self = state;

	vec_for_each(departure, &self->departures)
		add_departure(self, departure, STATE_UNKNOWN);
	add_processes(&self->database, reader);
	add_session_start(&self->database, reader);
	add_transfer_kinds(&self->database);
	database_commit(&self->database);
}

static void *sqlite_create(struct sink *sink)
{
	struct sqlite_export *self = xcalloc(1, sizeof(*self));

	database_open(&self->database, sink);
	return self;
}

static void sqlite_destroy(void *state)
{
	struct sqlite_export *self = state;

	database_close(&self->database);
	outer_calls_free(&self->calls);
	gpu_writer_free(&self->gpus);
	map_clear(&self->domains);
	vec_free(&self->departures);
	buffer_free(&self->scratch);
	free(self);
}

const struct exporter sqlite_exporter = {
	.name = "sqlite",
	.extension = ".sqlite",
	.needs_file = true,
	.create = sqlite_create,
	.add = sqlite_add,
	.finish = sqlite_finish,
	.destroy = sqlite_destroy,
};
