#include "import/capture.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "import/events.h"
#include "trace/format.h"
#include "trace/writer.h"

#define FLUSH_PERIOD (NS_PER_S / 2)

struct identity {
	struct process process;
	struct attribute attributes[3];
};

struct conversion {
	const struct timeline *timeline;
	struct event_maker maker;
	struct capture_info info;
	struct identity *identities;
	struct thread *threads;
	int64_t first, last, last_call;
	struct trace_writer *writer;
};

static void find_devices(struct timeline *timeline)
{
	vec_for_each(span, &timeline->spans) {
		if (is_on_gpu(span) && span_process(timeline, span)->device < 0)
			span_process(timeline, span)->device =
				MAX(timeline->works.items[span->detail].device, 0);
	}
}

static int compare_devices(const void *left, const void *right)
{
	const struct timeline_process *a = *(struct timeline_process *const *)left;
	const struct timeline_process *b = *(struct timeline_process *const *)right;

	return a->device != b->device ? COMPARE(a->device, b->device) : COMPARE(a->pid, b->pid);
}

/*
 * nsys knows at most the rank of the process that it started. Several processes with a GPU each are
 * numbered by their GPUs, after those of the files before.
 */
static void give_ranks(struct import_output *output, struct timeline *timeline, const char *host)
{
	VEC(struct timeline_process *) users = { 0 };

	vec_for_each(process, &timeline->processes) {
		if ((*process)->device >= 0)
			*vec_add(&users) = *process;
	}
	vec_sort(&users, compare_devices);
	if (users.count == 1)
		users.items[0]->rank = timeline->rank;
	for (size_t i = 0; users.count > 1 && i < users.count; i++) {
		const uint64_t key[] = { hash_bytes(host, strlen(host)),
					 (uint64_t)users.items[i]->pid };
		bool added;
		int32_t *rank =
			map_obtain(&output->numbered, key, sizeof(key), sizeof(*rank), &added);

		*rank = added ? (int32_t)map_count(&output->numbered) - 1 : *rank;
		users.items[i]->rank = *rank;
		timeline->rank_from = RANK_FROM_DEVICE;
		timeline->world_size = -1;
	}
	vec_free(&users);
}

/*
 * A job with more ranks than a host has GPUs is on several, and so are two ranks with one pid. The
 * others are taken to share a host.
 */
static char *name_host(struct import_output *output, const struct timeline *timeline)
{
	uint32_t gpus = (uint32_t)map_count(&timeline->gpu_names),
		 pid = (uint32_t)timeline->processes.items[0]->pid;
	bool is_one_of_many = gpus && timeline->rank >= 0 && timeline->world_size > (int64_t)gpus;
	uint32_t number = is_one_of_many ? (uint32_t)timeline->rank / gpus : 0;

	if (timeline->host)
		return xstrdup(timeline_text(timeline, timeline->host));
	for (;; number++) {
		bool added;
		int32_t *rank = map_obtain_id(&output->ranks_by_pid, (uint64_t)number << 32 | pid,
					      sizeof(*rank), &added);

		if (added || *rank == timeline->rank) {
			*rank = timeline->rank;
			return number || is_one_of_many ? xasprintf(HOST_UNNAMED "-%u", number)
							: xstrdup(HOST_UNNAMED);
		}
	}
}

/* Finds the capture's times, and returns its sources for free(). */
static char *survey(struct conversion *conversion)
{
	struct buffer sources = { 0 };
	uint32_t listed = 0;

	conversion->first = INT64_MAX;
	conversion->last_call = INT64_MIN;
	vec_for_each(span, &conversion->timeline->spans) {
		const struct event_type *type = span_type(&conversion->maker, span);

		if (type->source_bit & ~listed)
			buffer_printf(&sources, "%s%s", listed ? "," : "", type->source);
		listed |= type->source_bit;
		conversion->first = MIN(conversion->first, span->start);
		conversion->last = span->end;
		conversion->last_call = span->kind == SPAN_CALL ? span->end : conversion->last_call;
	}
	return buffer_text(&sources);
}

static void identify(struct conversion *conversion, const struct timeline_process *own)
{
	const struct timeline *timeline = conversion->timeline;
	struct identity *identity = &conversion->identities[own->index];
	const char *name = timeline_text(timeline, own->name);
	uint32_t count = 0;

	if (own->rank >= 0) {
		identity->attributes[count++] = (struct attribute){ ATTRIBUTE_ROLE, ROLE_RANK };
		identity->attributes[count++] =
			(struct attribute){ ATTRIBUTE_RANK_FROM, timeline->rank_from };
	}
	if (own->has_steps)
		identity->attributes[count++] = (struct attribute){ ATTRIBUTE_STEPS, "marked" };
	identity->process = (struct process){
		.index = own->index,
		.capture = &conversion->info,
		.pid = own->pid,
		.rank = own->rank,
		.local_rank = -1,
		.world_size = own->rank >= 0 ? timeline->world_size : -1,
		.comm = *name ? name : "unnamed",
		.command = name,
		.job = "",
		.attributes = identity->attributes,
		.attribute_count = count,
	};
}

static void introduce(struct conversion *conversion)
{
	const struct timeline *timeline = conversion->timeline;

	conversion->identities =
		xcalloc(timeline->processes.count, sizeof(*conversion->identities));
	conversion->threads = xcalloc(timeline->threads.count, sizeof(*conversion->threads));
	vec_for_each(process, &timeline->processes)
		identify(conversion, *process);
	vec_for_each(each, &timeline->threads) {
		const struct process *process = &conversion->identities[(*each)->process].process;

		conversion->threads[(*each)->index] =
			(struct thread){ (*each)->index, 0, process, (*each)->tid,
					 (*each)->name ? timeline_text(timeline, (*each)->name)
						       : process->comm };
	}
}

static void add_for_each_process(const struct conversion *conversion, struct event event)
{
	vec_for_each(process, &conversion->timeline->processes) {
		event.thread = &conversion->threads[(*process)->main_thread];
		trace_writer_add(conversion->writer, &event);
	}
}

/* torch.profiler writes the host's ranges first, so they outlast the calls in what is left. */
static void add_damage(const struct conversion *conversion, const char *path)
{
	struct event event = event_of(schema_type(TYPE_COVERAGE));

	event.ts = MAX(conversion->last_call, conversion->first) - conversion->first;
	event.dur = conversion->last - conversion->first - event.ts;
	event_set_text(&event, FIELD_SOURCE, "cuda-runtime");
	event_set_text(&event, FIELD_STATE, STATE_CUT);
	event_set_text(&event, FIELD_PATH, path);
	event_set_text(&event, FIELD_DETAIL, conversion->timeline->damage);
	add_for_each_process(conversion, event);
}

static void add_coverage(const struct conversion *conversion, const char *path)
{
	struct event event = event_of(schema_type(TYPE_COVERAGE));

	event.dur = conversion->last - conversion->first;
	event_set_text(&event, FIELD_SOURCE, SOURCE_OF_GPU_WORK);
	event_set_text(&event, FIELD_STATE,
		       conversion->timeline->works.count ? STATE_LIVE : STATE_ABSENT);
	event_set_text(&event, FIELD_PATH, path);
	add_for_each_process(conversion, event);
}

static int write_events(struct conversion *conversion, const char *path, struct error *err)
{
	int64_t flushed = 0;
	int rc = 0;

	add_for_each_process(conversion, event_of(schema_type(TYPE_ATTACH)));
	vec_for_each(span, &conversion->timeline->spans) {
		struct event event = span_event(&conversion->maker, span);

		event.ts -= conversion->first;
		event.thread = &conversion->threads[span->thread];
		trace_writer_add(conversion->writer, &event);
		if (event_end(&event) - flushed < FLUSH_PERIOD)
			continue;
		flushed = event_end(&event);
		if ((rc = trace_writer_flush(conversion->writer, flushed, err)) < 0)
			return rc;
	}
	add_coverage(conversion, path);
	if (conversion->timeline->damage)
		add_damage(conversion, path);
	return trace_writer_finish(conversion->writer, conversion->last - conversion->first, err);
}

/* A capture is known by its host and its start, so that of another file begins earlier. */
static bool claim_start(struct import_output *output, struct conversion *conversion)
{
	const struct timeline *timeline = conversion->timeline;
	const char *host = conversion->info.host;
	uint64_t contents = hash_bytes(timeline->spans.items,
				       timeline->spans.count * sizeof(struct timeline_span)) +
			    (uint64_t)timeline->processes.items[0]->pid * 31 +
			    (uint64_t)timeline->rank;
	int64_t wall = MIN(timeline->base, LIMIT_WALL_TIME) + conversion->first;
	uint64_t key[] = { hash_bytes(host, strlen(host)),
			   (uint64_t)MIN(MAX(wall, 0), LIMIT_WALL_TIME) };

	for (;; key[1] = key[1] ? key[1] - 1 : LIMIT_WALL_TIME, conversion->first--) {
		bool added;
		uint64_t *known =
			map_obtain(&output->captures, key, sizeof(key), sizeof(*known), &added);

		if (added || *known == contents) {
			*known = contents;
			conversion->info.wall_start = (int64_t)key[1];
			return added;
		}
	}
}

int capture_write(struct import_output *output, struct timeline *timeline, const char *path,
		  struct error *err)
{
	struct conversion conversion = { timeline };
	char *host = name_host(output, timeline), calls_until[24] = "";
	struct attribute attributes[] = {
		{ ATTRIBUTE_SOURCES },
		{ ATTRIBUTE_VERSION, SIDELIGHT_VERSION },
		{ ATTRIBUTE_SCOPE, SCOPE_OF_IMPORT },
		{ ATTRIBUTE_TARGET, path_basename(path) },
		{ ATTRIBUTE_FORMAT, timeline->format },
		{ ATTRIBUTE_BUDGET, NO_BUDGET },
		{ ATTRIBUTE_CALLS_UNTIL, calls_until },
	};
	int rc = 1;

	find_devices(timeline);
	give_ranks(output, timeline, host);
	event_maker_init(&conversion.maker, timeline);
	attributes[0].value = survey(&conversion);
	conversion.info =
		(struct capture_info){ 0, host, "", 0, -1, attributes, ARRAY_SIZE(attributes) };
	if (claim_start(output, &conversion)) {
		conversion.info.attribute_count -= conversion.last_call < conversion.first;
		snprintf(calls_until, sizeof(calls_until), "%" PRId64,
			 MAX(conversion.last_call, conversion.first) - conversion.first);
		introduce(&conversion);
		conversion.writer = trace_writer_new(output->fd, &conversion.info);
		rc = write_events(&conversion, path, err);
		output->bytes += trace_writer_bytes(conversion.writer);
	}
	trace_writer_free(conversion.writer);
	event_maker_free(&conversion.maker);
	free(conversion.identities);
	free(conversion.threads);
	free((char *)attributes[0].value);
	free(host);
	return rc;
}

void import_output_free(struct import_output *output)
{
	map_clear(&output->ranks_by_pid);
	map_clear(&output->captures);
	map_clear(&output->numbered);
}
