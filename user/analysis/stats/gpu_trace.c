/* Every kernel, copy and memset, with the columns of nsys's cuda_gpu_trace. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "analysis/stats/report.h"
#include "base/clock.h"
#include "trace/transfers.h"

/* Work arrives by end time. This much is held back, to be listed by start time as nsys does. */
#define REORDER_WINDOW ((size_t)65536)

static const enum field_id launch_fields[] = {
	FIELD_CORRELATION, FIELD_GRID_X,  FIELD_GRID_Y,	 FIELD_GRID_Z,
	FIELD_BLOCK_X,	   FIELD_BLOCK_Y, FIELD_BLOCK_Z, FIELD_REGISTERS,
};

enum {
	TEXT_NAME,
	TEXT_MODEL,
	TEXT_FROM,
	TEXT_TO,
	TEXTS
};

/* What is unknown is negative, or NULL. */
struct listed_work {
	int64_t ts, dur;
	uint64_t number;
	int64_t launch[ARRAY_SIZE(launch_fields)];
	int64_t static_shared, dynamic_shared, bytes, device, context, stream;
	const char *texts[TEXTS];
	int32_t rank;
};

struct listing {
	VEC(struct listed_work) held;
	struct map texts; /* of those */
	uint64_t count;
};

static bool is_on_gpu(const struct event_type *type)
{
	return type_is(type, CLASS_ON_GPU);
}

static void row_work(struct rows *rows, const struct listed_work *work)
{
	const char *model = work->texts[TEXT_MODEL];
	char device[128];

	snprintf(device, sizeof(device), "%.96s (%" PRId64 ")", model ? model : "GPU",
		 work->device);
	rows->rank = work->rank;
	row_int(rows, work->ts);
	row_int(rows, work->dur);
	for (size_t i = 0; i < ARRAY_SIZE(work->launch); i++)
		row_known_id(rows, work->launch[i]);
	row_megabytes(rows, (double)work->static_shared);
	row_megabytes(rows, (double)work->dynamic_shared);
	row_megabytes(rows, (double)work->bytes);
	row_megabytes(rows,
		      work->dur > 0 ? (double)work->bytes * NS_PER_S / (double)work->dur : NAN);
	row_text(rows, work->texts[TEXT_FROM]);
	row_text(rows, work->texts[TEXT_TO]);
	row_text(rows, work->device < 0 ? model : device);
	row_known_id(rows, work->context ? work->context : -1);
	row_unknown(rows);
	row_known_id(rows, work->stream ? work->stream : -1);
	row_symbol(rows, work->texts[TEXT_NAME]);
	row_end(rows);
}

static void keep_texts(struct map *pool, struct listed_work *work)
{
	for (size_t i = 0; i < TEXTS; i++)
		work->texts[i] = work->texts[i] ? map_intern(pool, work->texts[i]) : NULL;
}

static int compare_works(const void *left, const void *right)
{
	const struct listed_work *a = left, *b = right;

	return a->ts != b->ts ? COMPARE(a->ts, b->ts) : COMPARE(a->number, b->number);
}

/* The rest get a new pool, so that endless names cannot fill memory. */
static void list_earliest(struct listing *listing, size_t count, struct rows *rows)
{
	struct listed_work *works = listing->held.items;
	struct map pool = { 0 };

	vec_sort(&listing->held, compare_works);
	for (size_t i = 0; i < count; i++)
		row_work(rows, &works[i]);
	for (size_t i = count; i < listing->held.count; i++) {
		keep_texts(&pool, &works[i]);
		works[i - count] = works[i];
	}
	listing->held.count -= count;
	map_clear(&listing->texts);
	listing->texts = pool;
}

static void describe(struct listed_work *work, const struct event *event)
{
	/* nsys shows a memset's memory as its source. */
	bool sets = event->type->id == TYPE_GPU_MEMSET;

	for (size_t i = 0; i < ARRAY_SIZE(launch_fields); i++)
		work->launch[i] = event_int(event, launch_fields[i], -1);
	work->static_shared = event_int(event, FIELD_STATIC_SHARED_BYTES, -1);
	work->dynamic_shared = event_int(event, FIELD_SHARED_BYTES, -1);
	work->bytes = is_transfer(event->type) ? event_int(event, FIELD_BYTES, -1) : -1;
	work->device = event_int(event, FIELD_DEVICE, -1);
	work->context = event_int(event, FIELD_CONTEXT, -1);
	work->stream = event_int(event, FIELD_STREAM, -1);
	work->texts[TEXT_NAME] = gpu_operation_name(event);
	work->texts[TEXT_MODEL] = event_text(event, FIELD_MODEL, NULL);
	work->texts[TEXT_FROM] = event_text(event, FIELD_SRC_MEMORY, NULL);
	work->texts[sets ? TEXT_FROM : TEXT_TO] = event_text(event, FIELD_DST_MEMORY, NULL);
}

static void list_work(void *state, const struct model *model, const struct event *event,
		      struct rows *rows)
{
	struct listing *listing = state;
	struct listed_work *work = vec_add(&listing->held);

	*work = (struct listed_work){ event->ts, event->dur, listing->count++ };
	work->rank = event->thread ? model_rank(model, event->thread->process) : -1;
	describe(work, event);
	keep_texts(&listing->texts, work);
	if (listing->held.count == 2 * REORDER_WINDOW)
		list_earliest(listing, REORDER_WINDOW, rows);
}

static void finish_listing(void *state, struct rows *rows)
{
	struct listing *listing = state;

	list_earliest(listing, listing->held.count, rows);
	vec_free(&listing->held);
}

const struct stats_report cuda_gpu_trace_report = {
	.name = "cuda_gpu_trace",
	.title = "CUDA GPU Trace",
	.columns = REPORT_COLUMNS("Start (ns)", "Duration (ns)", "CorrId", "GrdX", "GrdY", "GrdZ",
				  "BlkX", "BlkY", "BlkZ", "Reg/Trd", "StcSMem (MB)", "DymSMem (MB)",
				  "Bytes (MB)", "Throughput (MB/s)", "SrcMemKd", "DstMemKd",
				  "Device", "Ctx", "GreenCtx", "Strm", "Name"),
	.needs = "kernels, copies or memsets timed on a GPU",
	.advice = IMPORT_ADVICE("cuda_api_trace lists a recording's calls."),
	.on_request = true,
	.state_size = sizeof(struct listing),
	.wants = is_on_gpu,
	.list = list_work,
	.finish = finish_listing,
};
