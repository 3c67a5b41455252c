#include "import/events.h"

#include "import/call_types.h"
#include "import/structure.h"

struct name_meaning {
	const struct event_type *call, *label, *kernel;
};

void event_maker_init(struct event_maker *maker, const struct timeline *timeline)
{
	*maker = (struct event_maker){
		timeline,
		.by_name = xcalloc(timeline->texts.count + 1, sizeof(*maker->by_name)),
		.launched = xcalloc(timeline->spans.count, sizeof(*maker->launched)),
		.copied_on = xcalloc(timeline->threads.count, sizeof(*maker->copied_on)),
	};
	for (size_t i = 0; i < timeline->threads.count; i++)
		maker->copied_on[i] = -1;
	for (size_t i = timeline->spans.count; i-- > 0;) {
		const struct timeline_span *span = &timeline->spans.items[i];
		uint32_t launch = is_on_gpu(span) ? timeline->works.items[span->detail].launch : 0;

		if (launch)
			maker->launched[launch - 1] = (uint32_t)i + 1;
	}
}

void event_maker_free(struct event_maker *maker)
{
	map_clear(&maker->call_types);
	free(maker->by_name);
	free(maker->launched);
	free(maker->copied_on);
}

const struct event_type *span_type(struct event_maker *maker, const struct timeline_span *span)
{
	static const enum type_id by_kind[] = {
		[SPAN_OPERATOR] = TYPE_OPERATOR, [SPAN_PYTHON] = TYPE_PYTHON_CALL,
		[SPAN_NVTX] = TYPE_NVTX_RANGE,	 [SPAN_NVTX_ASYNC] = TYPE_NVTX_RANGE,
		[SPAN_MARK] = TYPE_NVTX_MARK,	 [SPAN_FORWARD] = TYPE_INFERRED_FORWARD,
		[SPAN_BACKWARD] = TYPE_BACKWARD, [SPAN_STEP] = TYPE_TORCH_STEP,
		[SPAN_COPY] = TYPE_GPU_COPY,	 [SPAN_MEMSET] = TYPE_GPU_MEMSET,
		[SPAN_GRAPH] = TYPE_GPU_GRAPH,
	};
	struct name_meaning *known = &maker->by_name[span->name];
	const char *name = timeline_text(maker->timeline, span->name);

	if (span->kind == SPAN_CALL || span->kind == SPAN_COLLECTIVE)
		return known->call =
			       known->call ? known->call : call_type(&maker->call_types, name);
	if (span->kind == SPAN_LABEL)
		return known->label = known->label
					      ? known->label
					      : schema_type(label_types[step_part_of_label(name)]);
	if (span->kind == SPAN_KERNEL)
		return known->kernel = known->kernel ? known->kernel
						     : schema_type(is_nccl_kernel(name)
									   ? TYPE_GPU_COLLECTIVE
									   : TYPE_GPU_KERNEL);
	return schema_type(by_kind[span->kind]);
}

static void set_known(struct event *event, enum field_id field, int64_t number)
{
	if (number >= 0)
		event_set_number(event, field, number);
}

static void set_text(const struct timeline *timeline, struct event *event, enum field_id field,
		     uint32_t text)
{
	if (text)
		event_set_text(event, field, timeline_text(timeline, text));
}

/* The launch's event takes those of these fields that it has. */
static void describe_work(const struct timeline *timeline, struct event *event,
			  const struct timeline_span *span)
{
	const struct gpu_work *work = &timeline->works.items[span->detail];

	set_known(event, FIELD_STREAM, work->stream);
	if (span->kind == SPAN_GRAPH)
		return;
	if (span->kind != SPAN_KERNEL) {
		set_known(event, FIELD_BYTES, work->bytes);
		set_text(timeline, event, FIELD_DIRECTION, work->direction);
		set_text(timeline, event, FIELD_SRC_MEMORY, work->from);
		set_text(timeline, event, FIELD_DST_MEMORY, work->to);
		return;
	}
	set_text(timeline, event, FIELD_KERNEL, span->name);
	for (int i = 0; i < 3; i++) {
		set_known(event, FIELD_GRID_X + i, work->grid[i]);
		set_known(event, FIELD_BLOCK_X + i, work->block[i]);
	}
	set_known(event, FIELD_SHARED_BYTES, work->shared_bytes);
	set_known(event, FIELD_STATIC_SHARED_BYTES, work->static_shared_bytes);
	set_known(event, FIELD_REGISTERS, work->registers);
}

static int32_t rank_in_group(const struct collective_detail *detail,
			     const struct timeline *timeline, int32_t rank)
{
	if (detail->size == timeline->world_size)
		return rank;
	if (rank < 0 || detail->first_rank < 0 || rank < detail->first_rank ||
	    detail->rank_stride <= 0)
		return -1;
	return (rank - detail->first_rank) / detail->rank_stride;
}

static void describe_collective(const struct timeline *timeline, struct event *event,
				uint32_t number, int32_t rank)
{
	const struct collective_detail *detail = &timeline->collectives.items[number - 1];
	const char *group = timeline_text(timeline, detail->group);
	int64_t bytes;
	const char *dtype = dtype_of(timeline_text(timeline, detail->dtype), &bytes);

	set_text(timeline, event, FIELD_COLLECTIVE, detail->operation);
	set_known(event, FIELD_COUNT, detail->count);
	event_set_text(event, FIELD_DTYPE, *dtype ? dtype : NULL);
	if (bytes && detail->count >= 0 && !__builtin_mul_overflow(bytes, detail->count, &bytes))
		event_set_number(event, FIELD_BYTES, bytes);
	set_known(event, FIELD_COMM_SIZE, detail->size);
	set_known(event, FIELD_SEQ, detail->seq);
	set_known(event, FIELD_PEER, detail->peer);
	event_set_text(event, FIELD_SEQ_ORIGIN, SEQ_FROM_ATTACH);
	set_text(timeline, event, FIELD_PG_NAME, detail->group);
	set_text(timeline, event, FIELD_PG_DESC, detail->description);
	if (!*group)
		return;
	event_set_number(event, FIELD_COMM, (int64_t)hash_bytes(group, strlen(group)));
	set_known(event, FIELD_COMM_RANK, rank_in_group(detail, timeline, rank));
}

static void describe_on_gpu(struct event_maker *maker, struct event *event,
			    const struct timeline_span *span)
{
	const struct timeline *timeline = maker->timeline;
	const struct gpu_work *work = &timeline->works.items[span->detail];
	const struct timeline_span *call =
		work->launch ? &timeline->spans.items[work->launch - 1] : NULL;
	const uint32_t *model = map_find_id(&timeline->gpu_names, (uint64_t)work->device);

	describe_work(timeline, event, span);
	set_known(event, FIELD_DEVICE, work->device);
	set_known(event, FIELD_CONTEXT, work->context);
	set_text(timeline, event, FIELD_MODEL, model ? *model : 0);
	if (work->collective && event->type->id == TYPE_GPU_COLLECTIVE)
		describe_collective(timeline, event, work->collective, -1);
	if (!call)
		return;
	event_set_text(event, FIELD_LAUNCH, span_type(maker, call)->name);
	event_set_number(event, FIELD_LAUNCH_TID, timeline->threads.items[call->thread]->tid);
	event_set_number(event, FIELD_SINCE_LAUNCH_NS, span->start - call->start);
	event_set_number(event, FIELD_LAUNCH_NS, call->end - call->start);
}

/* The files do not say which stream a call waits for. After a copy, PyTorch waits for that one. */
static void describe_call(struct event_maker *maker, struct event *event,
			  const struct timeline_span *span)
{
	const struct timeline *timeline = maker->timeline;
	uint32_t launched = maker->launched[span - timeline->spans.items];
	int32_t *copied_on = &maker->copied_on[span->thread];

	set_known(event, FIELD_RET, (int64_t)span->detail - 1);
	if (launched)
		describe_work(timeline, event, &timeline->spans.items[launched - 1]);
	if (event_is(event, CLASS_SYNC))
		set_known(event, FIELD_STREAM, *copied_on);
	if (!event_is(event, CLASS_POLL))
		*copied_on = event_is(event, CLASS_COPY)
				     ? (int32_t)event_int(event, FIELD_STREAM, -1)
				     : -1;
}

struct event span_event(struct event_maker *maker, const struct timeline_span *span)
{
	const struct timeline *timeline = maker->timeline;
	struct event event = event_of(span_type(maker, span));

	event.ts = span->start;
	event.dur = span->end - span->start;
	event.flags = span->flags;
	event_set_text(&event, FIELD_NAME, timeline_text(timeline, span->name));
	if (span->correlation)
		event_set_number(&event, FIELD_CORRELATION, span->correlation);
	if (is_on_gpu(span))
		describe_on_gpu(maker, &event, span);
	else if (span->kind == SPAN_CALL)
		describe_call(maker, &event, span);
	else if (span->kind == SPAN_COLLECTIVE)
		describe_collective(timeline, &event, span->detail,
				    span_process(timeline, span)->rank);
	else if (span->kind == SPAN_STEP)
		event_set_number(&event, FIELD_STEP, span->detail);
	if (span->kind == SPAN_FORWARD || span->kind == SPAN_NVTX_ASYNC) {
		event_set_number(&event, FIELD_INFERRED, true);
		event_set_number(&event, FIELD_ASYNC, true);
	}
	return event;
}
