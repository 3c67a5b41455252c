/* The JSON that torch.profiler writes through Kineto, as it was in 2021 and as it is now. */
#include <errno.h>
#include <stdio.h>

#include "base/buffer.h"
#include "base/text.h"
#include "import/formats.h"
#include "import/json_reader.h"

#define US_DECIMALS 3
#define MOST_NAMED 4096 /* threads, processes and GPUs */

/* clang-format off */
#define KEYS(X) \
	X(EVENTS, "traceEvents") X(BASE, "baseTimeNanoseconds") X(HOST, "host_name") \
	X(JOB, "distributedInfo") X(RANK, "rank") X(WORLD_SIZE, "world_size") \
	X(GPUS, "deviceProperties") X(ID, "id") \
	X(PHASE, "ph") X(CATEGORY, "cat") X(NAME, "name") X(PID, "pid") X(TID, "tid") X(TIME, "ts") \
	X(LENGTH, "dur") X(ARGUMENTS, "args") \
	X(CORRELATION, "correlation") X(DEVICE, "device") X(CONTEXT, "context") X(STREAM, "stream") \
	X(GRID, "grid") X(BLOCK, "block") X(SHARED, "shared memory") \
	X(REGISTERS, "registers per thread") X(BYTES, "bytes") \
	X(OPERATION, "Collective name") X(COUNT, "In msg nelems") X(COUNT_OUT, "Out msg nelems") \
	X(GROUP_SIZE, "Group size") X(DTYPE, "dtype") X(GROUP, "Process Group Name") \
	X(DESCRIPTION, "Process Group Description") X(FIRST_RANK, "Global rank start") \
	X(RANK_STRIDE, "Global rank stride") X(SEQ, "Seq") X(TO_RANK, "Dst Rank") \
	X(FROM_RANK, "Src Rank") X(SHAPES, "Input Dims") X(TYPES, "Input type")

enum key {
#define KEY_ID(id, text) KEY_##id,
	KEY_OTHER, KEYS(KEY_ID)
};

#define KEY_TEXT(id, text) text,
static const char *const keys[] = { KEYS(KEY_TEXT) NULL };

/* The second name of each is that of 2021. */
static const struct category {
	const char *name;
	enum span_kind kind;
} categories[] = {
	{ "cpu_op", SPAN_OPERATOR },     { "Operator", SPAN_OPERATOR },
	{ "cuda_runtime", SPAN_CALL },   { "Runtime", SPAN_CALL },
	{ "kernel", SPAN_KERNEL },       { "Kernel", SPAN_KERNEL },
	{ "gpu_memcpy", SPAN_COPY },     { "Memcpy", SPAN_COPY },
	{ "gpu_memset", SPAN_MEMSET },   { "Memset", SPAN_MEMSET },
	{ "cuda_driver", SPAN_CALL },    { "user_annotation", SPAN_LABEL },
	{ "python_function", SPAN_PYTHON },
};
/* clang-format on */

/* The members of an event come in any order, so they wait here for its end. */
struct pending {
	char phase;
	const struct category *category;
	bool has_time, has_pid;
	bool is_left_out; /* as a flow is, which is a third of most files */
	int64_t time, length, pid, tid, correlation, bytes, elements, count_out;
	struct gpu_work work;
	struct collective_detail collective;
};

struct given_name {
	int32_t pid, tid;
	uint32_t text;
	bool is_of_thread;
};

struct kineto {
	struct timeline *timeline;
	bool has_events;
	struct pending event;
	struct buffer name, inner_name, first_type;
	VEC(struct given_name) names;
	int64_t gpu_id;
};

static int64_t number_of(struct json_value value)
{
	int64_t number;

	return json_fixed(value, 0, &number) ? number : -1;
}

static int32_t small_number_of(struct json_value value)
{
	int64_t number = number_of(value);

	return number >= 0 && number <= INT32_MAX ? (int32_t)number : -1;
}

static void keep_text(struct buffer *kept, struct json_value value)
{
	kept->size = 0;
	buffer_add(kept, value.text, value.length);
}

static void expect_event(struct kineto *kineto)
{
	kineto->event = (struct pending){
		.bytes = -1,
		.elements = -1,
		.work = { -1, -1, -1, .grid = { -1, -1, -1 }, .block = { -1, -1, -1 },
			  .shared_bytes = -1, .static_shared_bytes = -1, .registers = -1 },
		.collective = { -1, -1, -1, -1, -1, -1 },
	};
	kineto->name.size = kineto->inner_name.size = kineto->first_type.size = 0;
}

static void take_member(struct kineto *kineto, enum key key, struct json_value value)
{
	struct pending *event = &kineto->event;

	switch (key) {
	case KEY_PHASE:
		event->phase = (char)(value.length == 1 ? *value.text : 0);
		event->is_left_out = event->phase != 'X' && event->phase != 'M';
		break;
	case KEY_CATEGORY:
		for (size_t i = 0; i < ARRAY_SIZE(categories) && !event->category; i++)
			event->category =
				json_is(value, categories[i].name) ? &categories[i] : NULL;
		break;
	case KEY_NAME:
		keep_text(&kineto->name, value);
		break;
	case KEY_PID:
		event->has_pid = json_fixed(value, 0, &event->pid);
		break;
	case KEY_TID:
		event->tid = number_of(value);
		break;
	case KEY_TIME:
		event->has_time = json_fixed(value, US_DECIMALS, &event->time);
		break;
	case KEY_LENGTH:
		event->length = json_fixed(value, US_DECIMALS, &event->length) ? event->length : -1;
		break;
	default:
		break;
	}
}

static void take_collectives_argument(struct kineto *kineto, enum key key, struct json_value value)
{
	struct collective_detail *collective = &kineto->event.collective;
	int32_t *const small[] = {
		[KEY_GROUP_SIZE] = &collective->size,
		[KEY_FIRST_RANK] = &collective->first_rank,
		[KEY_RANK_STRIDE] = &collective->rank_stride,
		[KEY_TO_RANK] = &collective->peer,
		[KEY_FROM_RANK] = &collective->peer,
	};
	int64_t *const large[] = {
		[KEY_COUNT] = &collective->count,
		[KEY_COUNT_OUT] = &kineto->event.count_out,
		[KEY_SEQ] = &collective->seq,
	};
	uint32_t *const texts[] = {
		[KEY_OPERATION] = &collective->operation,
		[KEY_DTYPE] = &collective->dtype,
		[KEY_GROUP] = &collective->group,
		[KEY_DESCRIPTION] = &collective->description,
	};

	if (key < ARRAY_SIZE(large) && large[key])
		*large[key] = number_of(value);
	else if (key < ARRAY_SIZE(small) && small[key])
		*small[key] = small_number_of(value);
	else if (key < ARRAY_SIZE(texts) && texts[key])
		*texts[key] = timeline_intern(kineto->timeline, value.text, value.length);
}

static void take_argument(struct kineto *kineto, enum key key, struct json_value value)
{
	struct pending *event = &kineto->event;

	switch (key) {
	case KEY_NAME:
		keep_text(&kineto->inner_name, value);
		break;
	case KEY_CORRELATION:
		event->correlation = number_of(value);
		break;
	case KEY_BYTES:
		event->bytes = number_of(value);
		break;
	case KEY_DEVICE:
		event->work.device = small_number_of(value);
		break;
	case KEY_CONTEXT:
		event->work.context = small_number_of(value);
		break;
	case KEY_STREAM:
		event->work.stream = small_number_of(value);
		break;
	case KEY_SHARED:
		event->work.shared_bytes = small_number_of(value);
		break;
	case KEY_REGISTERS:
		event->work.registers = small_number_of(value);
		break;
	default:
		take_collectives_argument(kineto, key, value);
	}
}

static void take_item(struct kineto *kineto, const struct json_place *place,
		      struct json_value value)
{
	struct pending *event = &kineto->event;
	enum key key = place->keys[3];
	uint32_t index = place->indexes[4];

	if (place->depth == 5 && index < 3 && (key == KEY_GRID || key == KEY_BLOCK))
		(key == KEY_GRID ? event->work.grid : event->work.block)[index] =
			small_number_of(value);
	else if (place->depth == 5 && !index && key == KEY_TYPES)
		keep_text(&kineto->first_type, value);
	else if (place->depth == 6 && !index && key == KEY_SHAPES &&
		 __builtin_mul_overflow(place->indexes[5] ? event->elements : 1,
					small_number_of(value), &event->elements))
		event->elements = 0;
}

static void take_header(struct kineto *kineto, const struct json_place *place,
			struct json_value value)
{
	struct timeline *timeline = kineto->timeline;
	enum key key = place->keys[place->depth - 1];

	if (place->depth == 1 && key == KEY_BASE)
		timeline->base = MAX(number_of(value), 0);
	else if (place->depth == 1 && key == KEY_HOST)
		timeline->host = timeline_intern(timeline, value.text, value.length);
	else if (place->depth == 2 && place->keys[0] == KEY_JOB && key == KEY_RANK)
		timeline->rank = small_number_of(value);
	else if (place->depth == 2 && place->keys[0] == KEY_JOB && key == KEY_WORLD_SIZE)
		timeline->world_size = small_number_of(value);
	else if (place->depth == 3 && place->keys[0] == KEY_GPUS && key == KEY_ID)
		kineto->gpu_id = number_of(value);
	else if (place->depth == 3 && place->keys[0] == KEY_GPUS && key == KEY_NAME)
		keep_text(&kineto->inner_name, value);
}

static bool on_value(void *context, const struct json_place *place, struct json_value value)
{
	struct kineto *kineto = context;

	if (place->keys[0] != KEY_EVENTS)
		take_header(kineto, place, value);
	else if (kineto->event.is_left_out)
		return true;
	else if (place->depth == 3)
		take_member(kineto, place->keys[2], value);
	else if (place->depth == 4 && place->keys[2] == KEY_ARGUMENTS)
		take_argument(kineto, place->keys[3], value);
	else if (place->depth > 4 && place->keys[2] == KEY_ARGUMENTS)
		take_item(kineto, place, value);
	return true;
}

/* "Memcpy HtoD (Pageable -> Device)", or "Memset (Device)". */
static void describe_copy(struct timeline *timeline, const char *name, struct gpu_work *work)
{
	static const char *const ends[] = {
		['H'] = "Host", ['D'] = "Device", ['A'] = "Array", ['P'] = "Peer"
	};
	const char *open = strchr(name, '('), *arrow = open ? strstr(open, " -> ") : NULL;
	const char *to = arrow ? arrow + strlen(" -> ") : open ? open + 1 : "";
	unsigned char first, second;
	char direction[32];

	work->direction = 0;
	if (sscanf(name, "Memcpy %cto%c", (char *)&first, (char *)&second) == 2 &&
	    MAX(first, second) < ARRAY_SIZE(ends) && ends[first] && ends[second]) {
		snprintf(direction, sizeof(direction), "%sTo%s", ends[first], ends[second]);
		work->direction = timeline_intern_text(timeline, direction);
	}
	work->from = arrow ? timeline_intern(timeline, open + 1, (size_t)(arrow - open - 1)) : 0;
	work->to = timeline_intern(timeline, to, strcspn(to, ")"));
}

/* Only recorded shapes tell an old file's sizes. */
static uint32_t keep_collective(struct kineto *kineto, const char *name)
{
	struct collective_detail detail = kineto->event.collective;
	struct timeline *timeline = kineto->timeline;

	if (!detail.operation && !text_starts_with(name, "nccl:"))
		return 0;
	if (!detail.operation) {
		detail.count = kineto->event.elements;
		detail.dtype = timeline_intern_text(timeline, buffer_text(&kineto->first_type));
	} else if (kineto->event.count_out > 0 &&
		   (detail.count <= 0 || kineto->event.count_out < detail.count)) {
		detail.count = kineto->event.count_out; /* NCCL counts what each rank has */
	}
	*vec_add(&timeline->collectives) = detail;
	return (uint32_t)timeline->collectives.count;
}

/* The address in "<built-in method add of Tensor object at 0x7f...>" would make each call new. */
static uint32_t keep_name(struct timeline *timeline, enum span_kind kind, const char *name)
{
	const char *address = kind == SPAN_PYTHON && *name == '<' ? strstr(name, " at 0x") : NULL;

	return address ? timeline_intern(timeline, name + 1, (size_t)(address - name - 1))
		       : timeline_intern_text(timeline, name);
}

/* The first years had no category for what the program labels. */
static bool is_old_label(const char *name)
{
	return step_part_of_label(name) != PART_OTHER || text_starts_with(name, "ProfilerStep#") ||
	       text_starts_with(name, "nccl:") || text_starts_with(name, "## ");
}

static void add_span(struct kineto *kineto)
{
	struct timeline *timeline = kineto->timeline;
	struct pending *event = &kineto->event;
	const char *name = buffer_text(&kineto->name);
	struct timeline_span span = { event->time, event->time + MIN(event->length, LATEST_TIME),
				      .correlation = (uint32_t)MAX(event->correlation, 0),
				      .kind = event->category->kind };

	if (span.kind == SPAN_OPERATOR && is_old_label(name))
		span.kind = SPAN_LABEL;
	span.name = keep_name(timeline, span.kind, name);
	if (span.kind == SPAN_KERNEL) {
		event->work.collective = keep_collective(kineto, "");
	} else if (is_on_gpu(&span)) {
		event->work.bytes = event->bytes;
		describe_copy(timeline, name, &event->work);
	} else {
		span.detail = span.kind == SPAN_CALL ? 0 : keep_collective(kineto, name);
		span.thread =
			timeline_thread(timeline, (int32_t)event->pid, (int32_t)event->tid)->index;
	}
	timeline_add(timeline, span, is_on_gpu(&span) ? &event->work : NULL);
}

/* A thread is called "thread 123 (pt_autograd_0)". */
static void note_name(struct kineto *kineto)
{
	bool is_of_thread = strcmp(buffer_text(&kineto->name), "thread_name") == 0;
	const char *text = buffer_text(&kineto->inner_name), *open = strchr(text, '(');

	if (kineto->names.count >= MOST_NAMED ||
	    (is_of_thread ? !open : strcmp(buffer_text(&kineto->name), "process_name") != 0))
		return;
	text = is_of_thread ? open + 1 : text;
	*vec_add(&kineto->names) = (struct given_name){
		(int32_t)kineto->event.pid,
		(int32_t)(is_of_thread ? kineto->event.tid : kineto->event.pid),
		timeline_intern(kineto->timeline, text, strcspn(text, ")")), is_of_thread
	};
}

static bool on_object_end(void *context, const struct json_place *place)
{
	struct kineto *kineto = context;
	struct timeline *timeline = kineto->timeline;
	const struct pending *event = &kineto->event;

	if (place->depth != 2)
		return true;
	kineto->has_events |= place->keys[0] == KEY_EVENTS;
	if (place->keys[0] == KEY_GPUS && map_count(&timeline->gpu_names) < MOST_NAMED)
		*(uint32_t *)map_obtain_id(&timeline->gpu_names, (uint64_t)kineto->gpu_id,
					   sizeof(uint32_t), NULL) =
			timeline_intern_text(timeline, buffer_text(&kineto->inner_name));
	else if (event->phase == 'X' && event->category && event->has_time && event->has_pid)
		add_span(kineto);
	else if (event->phase == 'M' && event->has_pid)
		note_name(kineto);
	expect_event(kineto);
	return !timeline->too_big;
}

/*
 * Kineto does not always escape a name, and writes inf or N/A among an event's arguments. Those
 * come last, so such an event is of use all the same.
 */
static bool on_broken(void *context, const struct json_place *place, const char *why)
{
	struct kineto *kineto = context;
	struct timeline *timeline = kineto->timeline;

	if (place->depth < 2 || place->keys[0] != KEY_EVENTS)
		return false;
	if (!timeline->first_flaw)
		timeline->first_flaw = map_intern(&timeline->text_ids, why);
	if (place->depth > 3 && place->keys[2] == KEY_ARGUMENTS) {
		timeline->flawed_kept++;
		return on_object_end(kineto, &(struct json_place){ 2, { KEY_EVENTS } });
	}
	timeline->flawed_left_out++;
	expect_event(kineto);
	return true;
}

static void give_names(const struct kineto *kineto)
{
	const struct timeline *timeline = kineto->timeline;

	vec_for_each(name, &kineto->names) {
		struct timeline_thread *thread =
			timeline_find_thread(timeline, name->pid, name->tid);

		if (thread && name->is_of_thread)
			thread->name = name->text;
		else if (thread)
			timeline->processes.items[thread->process]->name = name->text;
	}
}

/* A file is of one process. A GPU's event has the GPU's number for its pid. */
static void give_gpu_work(struct timeline *timeline)
{
	uint16_t thread = 0;

	if (!timeline->threads.count)
		timeline_thread(timeline, 0, 0);
	vec_for_each(span, &timeline->spans) {
		if (span->kind == SPAN_CALL) {
			thread = span_process(timeline, span)->main_thread;
			break;
		}
	}
	vec_for_each(span, &timeline->spans)
		span->thread = is_on_gpu(span) ? thread : span->thread;
	timeline->processes.items[timeline->threads.items[thread]->process]->rank = timeline->rank;
}

/* PyTorch's handler for TensorBoard names a file HOST_PID.TIME.pt.trace.json. */
static void find_host_in_name(struct timeline *timeline, const char *name)
{
	char ending[32];
	const char *found;

	snprintf(ending, sizeof(ending), "_%d.", timeline->processes.items[0]->pid);
	found = strstr(name, ending);
	if (found && !timeline->host && strstr(found, ".pt.trace.json"))
		timeline->host = timeline_intern(timeline, name, (size_t)(found - name));
}

int kineto_read(struct timeline *timeline, gzFile file, const char *path, struct error *err)
{
	struct kineto kineto = { timeline };
	const struct json_visitor visitor = { keys,	     &kineto,	on_value,
					      on_object_end, on_broken, "{\"traceEvents\": [",
					      "\"ph\"" };
	struct error why = { "" };
	enum json_outcome outcome;

	timeline->format = "torch.profiler";
	timeline->rank_from = "distributedInfo";
	expect_event(&kineto);
	outcome = json_read(file, MOST_FILE_BYTES, &visitor, &why);
	give_names(&kineto);
	give_gpu_work(timeline);
	find_host_in_name(timeline, path_basename(path));
	buffer_free(&kineto.name);
	buffer_free(&kineto.inner_name);
	buffer_free(&kineto.first_type);
	vec_free(&kineto.names);

	if (outcome == JSON_UNREADABLE)
		return error_set(err, EIO, "cannot read %s: %s.", path, why.text);
	if (outcome == JSON_TOO_BIG)
		timeline->too_big = map_intern(&timeline->text_ids, why.text);
	else if (outcome == JSON_CUT || outcome == JSON_MALFORMED)
		timeline_note_damage(timeline, "%s", why.text);
	else if (!kineto.has_events && !timeline->too_big)
		return error_set(
			err, EINVAL,
			"%s is JSON, but not torch.profiler's: it has no event in \"traceEvents\".",
			path);
	return 0;
}
