/* Decides where on a Perfetto timeline each event goes. */
#include <inttypes.h>

#include "analysis/imports.h"
#include "base/clock.h"
#include "base/text.h"
#include "export/exporter.h"
#include "export/perfetto/flows.h"
#include "export/perfetto/packets.h"
#include "export/perfetto/tracks.h"
#include "trace/transfers.h"

/* The viewer holds a trace in 2 to 4 GB, and needs some hundreds of bytes for each slice. */
#define BROWSER_EVENTS 5000000
#define MAX_UNFINISHED 8192

/* How the events of one type are drawn. */
struct plan {
	bool known, has_flows;
	enum row_kind row;
	int async, cpu, device; /* fields, or -1 */
};

struct perfetto {
	struct buffer *out;
	struct tracks tracks;
	struct packets packets;
	struct late_begins late;
	VEC(struct plan) plans;
	/* A hung call and the ranges around it end together, in any order, so they wait here. */
	VEC(struct event *) unfinished;
	struct buffer name;
	uint64_t event_count, unlinked;
	int64_t first_end, browser_end; /* the span of the events that a browser could hold */
};

static const struct plan *plan_of(struct perfetto *self, const struct event_type *type)
{
	static const enum row_kind rows[KIND_COUNT] = {
		[KIND_CALL] = ROW_MAIN,	      [KIND_SYSCALL] = ROW_MAIN, [KIND_RANGE] = ROW_MAIN,
		[KIND_SCHED] = ROW_STATES,    [KIND_PROCESS] = ROW_MAIN, [KIND_SAMPLE] = ROW_MAIN,
		[KIND_COUNTER] = ROW_TALLIES, [KIND_GAP] = ROW_GAPS,	 [KIND_COVERAGE] = ROW_GAPS,
	};
	struct plan *plan = vec_at(&self->plans, type->index);

	if (plan->known)
		return plan;
	*plan = (struct plan){
		.known = true,
		.has_flows = flows_apply(type),
		.row = type->kind < KIND_COUNT ? rows[type->kind] : ROW_ASYNC,
		.async = type_field(type, FIELD_ASYNC),
		.cpu = type->id == TYPE_RUNNING ? type_field(type, FIELD_CPU) : -1,
		.device = type->kind == KIND_COUNTER ? type_field(type, FIELD_DEVICE) : -1,
	};
	if (type_is(type, CLASS_STEP))
		plan->row = ROW_STEPS;
	if (type->id == TYPE_WALL_SAMPLE || type->id == TYPE_FOOTPRINT)
		plan->row = ROW_SAMPLES;
	return plan;
}

static struct extent span_of(const struct event *event)
{
	return (struct extent){ MAX(event->ts, 0), MAX(event->ts + MAX(event->dur, 0), 0) };
}

PRINTF_LIKE(2, 3)
static const char *compose(struct perfetto *self, const char *format, ...)
{
	va_list args;

	self->name.size = 0;
	va_start(args, format);
	buffer_vprintf(&self->name, format, args);
	va_end(args);
	return buffer_text(&self->name);
}

static void add_to_cpu(struct perfetto *self, const struct event *event, int64_t cpu)
{
	const struct thread *thread = event->thread;
	struct slice slice = { .span = span_of(event) };

	slice.track = tracks_place_on_cpu(&self->tracks, event->capture->host, cpu, slice.span);
	slice.name = tracks_thread_label(&self->tracks, thread);
	packets_add_slice(&self->packets, &slice);
}

static bool is_traffic(const struct event_type *type, int field)
{
	static const enum field_id traffic[] = { FIELD_TX_BYTES, FIELD_RX_BYTES, FIELD_TX_PACKETS,
						 FIELD_RX_PACKETS };

	for (size_t i = 0; i < ARRAY_SIZE(traffic); i++) {
		if (type_field(type, traffic[i]) == field)
			return true;
	}
	return false;
}

/* A number is a point on a graph; a state, such as a link's, is marked where it changes. */
static void add_reading(struct perfetto *self, const struct event *event, const char *device,
			int field)
{
	const struct field *about = &event->type->fields[field];
	const char *text = field_text(event, field), *host = event->capture->host;
	bool is_rate = event->dur > 0 && is_traffic(event->type, field);
	const char *name = compose(self, "%s%s", about->name, is_rate ? "/s" : "");
	struct child_track *track = tracks_device(&self->tracks, host, device, name, !text);
	struct extent span = span_of(event);

	if (text) {
		uint64_t hash = hash_bytes(text, strlen(text)) | 1;
		int64_t time = track->last_value ? span.end : span.start;

		if (hash != track->last_value)
			packets_add_slice(&self->packets,
					  &(struct slice){ track->uuid, { time, time }, text });
		track->last_value = hash;
	} else if (is_rate) {
		packets_add_rate(&self->packets, track->uuid, span.start,
				 (double)event->values[field].i * NS_PER_S / (double)event->dur);
	} else {
		packets_add_count(&self->packets, track->uuid, span.start, event->values[field].i);
	}
}

static void add_counters(struct perfetto *self, const struct event *event, int device_field)
{
	const char *name = event_text(event, FIELD_DEVICE, "");
	char *device = xasprintf("%s %s", event->type->source, name);

	/* One with a message, such as a GPU's Xid error, is an occurrence and not a reading. */
	if (type_field(event->type, FIELD_MESSAGE) >= 0) {
		int64_t time = span_of(event).start;
		const struct child_track *track = tracks_device(&self->tracks, event->capture->host,
								device, event->type->name, false);

		packets_add_slice(&self->packets,
				  &(struct slice){ track->uuid, { time, time }, .event = event });
	} else {
		for (int i = 0; i < (int)event->type->field_count; i++) {
			if (i != device_field && event_has_at(event, i))
				add_reading(self, event, device, i);
		}
	}
	free(device);
}

/* NULL if nothing was missed. */
static const char *name_coverage(struct perfetto *self, const struct event *event)
{
	const char *state = coverage_shortfall(event);
	const char *source = field_text(event, type_field(event->type, FIELD_SOURCE));

	if (!state)
		return NULL;
	return compose(self, "uncovered: %s (%s)", source ? source : "?", state);
}

static void add_slice(struct perfetto *self, struct slice *slice, enum row_kind row)
{
	const struct event *event = slice->event;
	bool on_gpu = event->thread && event_is(event, CLASS_ON_GPU);

	slice->track = on_gpu ? tracks_place_on_stream(&self->tracks, event, slice->span)
			      : tracks_place(&self->tracks, event, row, slice->span);
	if (on_gpu)
		slice->name = gpu_operation_name(event);
	if (self->tracks.late && row == ROW_MAIN && !on_gpu)
		late_begins_add(&self->late, &self->packets, slice);
	else
		packets_add_slice(&self->packets, slice);
}

static void draw(struct perfetto *self, const struct event *event)
{
	const struct plan *plan = plan_of(self, event->type);
	struct slice slice = { .span = span_of(event), .event = event };
	bool is_async = event_has_at(event, plan->async) && event->values[plan->async].u;

	if (plan->device >= 0) {
		add_counters(self, event, plan->device);
		return;
	}
	if (event->type->kind == KIND_COVERAGE) {
		slice.name = name_coverage(self, event);
		if (!slice.name)
			return;
	}
	/* Dozens share each span, and as slices they would pile up into a wall. */
	if (plan->row == ROW_TALLIES)
		slice.span.start = slice.span.end;
	if (plan->has_flows) {
		slice.flow = flow_id(event);
		self->unlinked += !slice.flow && !capture_is_imported(event->capture);
	} else {
		slice.flow = launch_flow_id(event);
	}
	add_slice(self, &slice, is_async ? ROW_ASYNC : plan->row);
	if (event->thread && event_has_at(event, plan->cpu))
		add_to_cpu(self, event, event->values[plan->cpu].i);
}

static void perfetto_add(void *state, const struct event *event)
{
	struct perfetto *self = state;

	if (!self->event_count++)
		self->first_end = event_end(event);
	if (self->event_count == BROWSER_EVENTS * 9 / 10)
		self->browser_end = event_end(event);
	if (event->flags & (EVENT_OPEN | EVENT_END_UNKNOWN) &&
	    self->unfinished.count < MAX_UNFINISHED)
		*vec_add(&self->unfinished) = event_clone(event);
	else
		draw(self, event);
}

static int innermost_first(const void *left, const void *right)
{
	const struct event *a = *(struct event *const *)left, *b = *(struct event *const *)right;

	return COMPARE(b->ts, a->ts);
}

static void perfetto_begin(void *state, const struct trace_reader *reader,
			   const struct filter *filter)
{
	struct perfetto *self = state;

	packets_begin(&self->packets, self->out);
	tracks_begin(&self->tracks, self->out, reader, filter);
	/* A recording counts nanoseconds, in which two slices hardly ever begin together. */
	if (count_imports(reader))
		self->tracks.late = &self->late;
}

static void warn_of_size(const struct perfetto *self)
{
	log_warning("%s events are too large a trace for a browser, which holds about %s.\n"
		    "Export a part, with --filter-time %" PRId64 "us/%" PRId64
		    "us, --steps or --rank; or open it with `trace_processor --httpd`.",
		    format_count(self->event_count).text, format_count(BROWSER_EVENTS).text,
		    self->first_end / NS_PER_US, self->browser_end / NS_PER_US);
}

static void perfetto_finish(void *state, const struct trace_reader *reader)
{
	struct perfetto *self = state;

	vec_sort(&self->unfinished, innermost_first);
	vec_for_each(event, &self->unfinished)
		draw(self, *event);
	late_begins_flush(&self->late, &self->packets);
	for (size_t i = 0; i < trace_reader_capture_count(reader); i++) {
		const struct capture_status *capture = trace_reader_capture(reader, i);
		struct slice mark = { .span = { MAX(capture->end, 0), MAX(capture->end, 0) } };

		if (capture->complete)
			continue;
		mark.name = capture->damaged_chunks ? "end of a damaged trace" : "trace cut off";
		mark.track =
			tracks_place(&self->tracks, &(struct event){ .capture = capture->info },
				     ROW_GAPS, mark.span);
		packets_add_slice(&self->packets, &mark);
	}
	if (self->event_count > BROWSER_EVENTS)
		warn_of_size(self);
	if (self->unlinked)
		log_note("%s collectives have no arrows to other ranks: they were numbered from an "
			 "attach, so equal numbers need not be one operation.",
			 format_count(self->unlinked).text);
}

static void *perfetto_create(struct sink *sink)
{
	struct perfetto *self = xcalloc(1, sizeof(*self));

	self->out = &sink->buffer;
	return self;
}

static void perfetto_destroy(void *state)
{
	struct perfetto *self = state;

	vec_for_each(event, &self->unfinished)
		free(*event);
	vec_free(&self->unfinished);
	late_begins_free(&self->late);
	tracks_free(&self->tracks);
	packets_free(&self->packets);
	vec_free(&self->plans);
	buffer_free(&self->name);
	free(self);
}

const struct exporter perfetto_exporter = {
	.name = "perfetto",
	.extension = ".pftrace",
	.create = perfetto_create,
	.begin = perfetto_begin,
	.add = perfetto_add,
	.finish = perfetto_finish,
	.destroy = perfetto_destroy,
};
