#include "export/perfetto/tracks.h"

#include <inttypes.h>
#include <stdio.h>

#include "export/fields.h"
#include "export/perfetto/schema.h"

#define SPARE_SPANS (3 << 20)
#define MAX_LANES 16

/* Linux pids stay below 2^22, so a shifted pid still shows the real one in its last digits. */
#define ID_SHIFT 10000000
#define FIRST_SPARE_ID 5000000

struct lane {
	uint64_t uuid;
	struct nesting nesting;
};

/* Sibling tracks of one name, which Perfetto shows as one: as many as it takes to nest. */
struct row {
	VEC(struct lane) lanes;
};

struct host_tracks {
	uint64_t uuid, cpus_uuid;
	struct row gaps, others;
	struct map cpus;
};

/* Of a CPU, or of a GPU's stream. */
struct named_row {
	char name[64];
	struct row row;
};

/* A process with all the programs that it ran, in all captures of its host. */
struct process_tracks {
	uint64_t uuid;		    /* 0 until described */
	const struct process *last; /* of those programs */
	int32_t shown_pid;
	struct row rows[ROW_MAIN];
	struct map streams; /* by device and stream */
};

struct thread_tracks {
	uint64_t uuid; /* 0 until described */
	const struct thread *last;
	struct process_tracks *process;
	const char *label;
	struct row rows[ROW_KIND_COUNT - ROW_MAIN];
};

static const struct row_style {
	const char *name;
	bool nests; /* is worth memory for its history */
} row_styles[ROW_KIND_COUNT] = {
	[ROW_GAPS] = { "not recorded" },
	[ROW_STEPS] = { "steps" },
	[ROW_TALLIES] = { "short system calls" },
	[ROW_MAIN] = { "overlapping", true },
	[ROW_ASYNC] = { "async", true },
	[ROW_STATES] = { "thread state" },
	[ROW_SAMPLES] = { "samples" },
};

struct descriptor {
	size_t packet, track;
};

static uint64_t begin_descriptor(struct tracks *tracks, struct descriptor *descriptor,
				 int64_t order)
{
	descriptor->packet = packet_begin(tracks->out);
	descriptor->track = proto_begin(tracks->out, PACKET_TRACK_DESCRIPTOR);
	proto_varint(tracks->out, TRACK_UUID, ++tracks->last_uuid);
	proto_varint(tracks->out, TRACK_SIBLING_ORDER_RANK, (uint64_t)(int32_t)order);
	return tracks->last_uuid;
}

static void end_descriptor(struct tracks *tracks, const struct descriptor *descriptor)
{
	proto_end(tracks->out, descriptor->track);
	proto_end(tracks->out, descriptor->packet);
}

enum track_style {
	STYLE_SLICES,
	STYLE_GROUP,
	STYLE_COUNTER
};

static uint64_t describe(struct tracks *tracks, uint64_t parent, const char *name, int64_t order,
			 enum track_style style)
{
	struct descriptor descriptor;
	uint64_t uuid = begin_descriptor(tracks, &descriptor, order);

	if (parent)
		proto_varint(tracks->out, TRACK_PARENT_UUID, parent);
	proto_string(tracks->out, TRACK_NAME, name);
	if (style == STYLE_GROUP)
		proto_varint(tracks->out, TRACK_CHILD_ORDERING, CHILD_ORDERING_EXPLICIT);
	if (style == STYLE_COUNTER)
		proto_begin(tracks->out, TRACK_COUNTER);
	end_descriptor(tracks, &descriptor);
	return uuid;
}

/* Perfetto takes equal ids for one thread, but hosts repeat each other's ids, and reuse them. */
static int32_t claim_id(struct tracks *tracks, int32_t id)
{
	for (int64_t shown = id; shown > 0 && shown <= INT32_MAX; shown += ID_SHIFT) {
		bool added;

		map_obtain_id(&tracks->shown_ids, (uint64_t)shown, 0, &added);
		if (added)
			return (int32_t)shown;
	}
	return ++tracks->last_spare_id;
}

static void describe_process(struct tracks *tracks, struct process_tracks *own)
{
	const struct process *process = own->last;
	struct buffer *out = tracks->out, name = { 0 };
	struct descriptor descriptor;
	size_t message;

	if (process->rank >= 0)
		buffer_printf(&name, "rank %d%s: ", process->rank,
			      process_is_worker(process) ? " worker" : "");
	buffer_add_text(&name, process->comm);
	own->shown_pid = claim_id(tracks, process->pid);
	own->uuid = begin_descriptor(tracks, &descriptor, ++tracks->process_count);
	message = proto_begin(out, TRACK_PROCESS);
	proto_varint(out, PROCESS_PID, (uint64_t)own->shown_pid);
	proto_varint(out, PROCESS_SORT_INDEX, (uint64_t)tracks->process_count);
	proto_string(out, PROCESS_NAME, buffer_text(&name));
	proto_string(out, PROCESS_CMDLINE, process->command);
	proto_string(out, PROCESS_LABELS, process->capture->host);
	proto_end(out, message);
	end_descriptor(tracks, &descriptor);
	buffer_free(&name);
}

static void describe_thread(struct tracks *tracks, struct thread_tracks *thread)
{
	struct process_tracks *process = thread->process;
	struct descriptor descriptor;
	size_t message;
	int32_t tid = thread->last->tid;

	if (!process->uuid)
		describe_process(tracks, process);
	tid = tid == process->last->pid ? process->shown_pid : claim_id(tracks, tid);
	thread->uuid = begin_descriptor(tracks, &descriptor, tid);
	proto_varint(tracks->out, TRACK_PARENT_UUID, process->uuid);
	message = proto_begin(tracks->out, TRACK_THREAD);
	proto_varint(tracks->out, THREAD_PID, (uint64_t)process->shown_pid);
	proto_varint(tracks->out, THREAD_TID, (uint64_t)tid);
	proto_string(tracks->out, THREAD_NAME, thread->last->comm);
	proto_end(tracks->out, message);
	end_descriptor(tracks, &descriptor);
	vec_add(&thread->rows[0].lanes)->uuid = thread->uuid;
}

static struct process_tracks *meet_process(struct tracks *tracks, const struct process *process)
{
	uint64_t key[] = {
		(uintptr_t)map_intern(&tracks->strings, process->capture->host),
		(uintptr_t)map_intern(&tracks->strings, process->capture->boot_id),
		(uint64_t)process->pid,
		process->start_time,
	};
	struct process_tracks *own =
		map_obtain(&tracks->processes, key, sizeof(key), sizeof(*own), NULL);

	if (!own->last || process->exec_count >= own->last->exec_count)
		own->last = process;
	return own;
}

static struct thread_tracks *meet_thread(struct tracks *tracks, const struct thread *thread)
{
	struct thread_tracks **known = vec_at(&tracks->by_index, thread->index);
	struct process_tracks *process;
	uint64_t key[2];

	if (*known)
		return *known;
	process = meet_process(tracks, thread->process);
	key[0] = (uintptr_t)process;
	key[1] = (uint64_t)thread->tid;
	*known = map_obtain(&tracks->threads, key, sizeof(key), sizeof(**known), NULL);
	(*known)->process = process;
	if (!(*known)->last || thread->process->exec_count >= (*known)->last->process->exec_count)
		(*known)->last = thread;
	return *known;
}

static int by_rank(const void *left, const void *right)
{
	const struct process *a = (*(struct process_tracks *const *)left)->last;
	const struct process *b = (*(struct process_tracks *const *)right)->last;
	int order = COMPARE((uint32_t)a->rank, (uint32_t)b->rank); /* -1 comes last */

	order = order ? order : COMPARE(process_is_worker(a), process_is_worker(b));
	order = order ? order : strcmp(a->capture->host, b->capture->host);
	return order ? order : COMPARE(a->pid, b->pid);
}

void tracks_begin(struct tracks *tracks, struct buffer *out, const struct trace_reader *reader,
		  const struct filter *filter)
{
	VEC(struct process_tracks *) sorted = { 0 };
	struct process_tracks *process;
	struct descriptor root;

	*tracks =
		(struct tracks){ out, .spare_spans = SPARE_SPANS, .last_spare_id = FIRST_SPARE_ID };
	for (size_t i = 0; i < trace_reader_thread_count(reader); i++) {
		const struct thread *thread = trace_reader_thread(reader, i);

		if (filter_passes_process(filter, thread->process))
			meet_thread(tracks, thread);
	}
	root.packet = packet_begin(tracks->out);
	root.track = proto_begin(tracks->out, PACKET_TRACK_DESCRIPTOR);
	proto_varint(tracks->out, TRACK_UUID, 0);
	proto_varint(tracks->out, TRACK_PROCESS_ORDERING, PROCESS_ORDERING_EXPLICIT);
	end_descriptor(tracks, &root);

	map_for_each(process, &tracks->processes)
		*vec_add(&sorted) = process;
	vec_sort(&sorted, by_rank);
	vec_for_each(next, &sorted)
		describe_process(tracks, *next);
	vec_free(&sorted);
}

/* The first of a row's lanes that admits the slice, or a new one. */
static uint64_t place(struct tracks *tracks, struct row *row, uint64_t parent,
		      const struct row_style *style, int64_t order, struct extent slice)
{
	size_t none = 0, *spare = style->nests ? &tracks->spare_spans : &none;
	bool begins_first = tracks->late && style == &row_styles[ROW_MAIN] &&
			    slice.start >= tracks->late->unwritten_from;

	for (size_t i = 0; i < MAX_LANES; i++) {
		struct lane *lane = vec_at(&row->lanes, i);

		if (!lane->uuid)
			lane->uuid = describe(tracks, parent, style->name, order, STYLE_SLICES);
		if (slice.start == slice.end ||
		    nesting_admit(&lane->nesting, slice, begins_first, spare))
			return lane->uuid;
	}
	return describe(tracks, parent, style->name, order, STYLE_SLICES);
}

static struct host_tracks *host_named(struct tracks *tracks, const char *name)
{
	struct host_tracks *host = map_obtain_text(&tracks->hosts, name, sizeof(*host), NULL);

	if (!host->uuid)
		host->uuid = describe(tracks, 0, *name ? name : "host", 0, STYLE_GROUP);
	return host;
}

uint64_t tracks_place(struct tracks *tracks, const struct event *event, enum row_kind kind,
		      struct extent slice)
{
	const struct row_style *style = &row_styles[kind];
	struct thread_tracks *thread;

	if (!event->thread) {
		static const struct row_style others = { "events" };
		struct host_tracks *host = host_named(tracks, event->capture->host);

		return kind == ROW_GAPS
			       ? place(tracks, &host->gaps, host->uuid, style, -2, slice)
			       : place(tracks, &host->others, host->uuid, &others, -1, slice);
	}
	thread = meet_thread(tracks, event->thread);
	if (!thread->uuid)
		describe_thread(tracks, thread);
	if (kind < ROW_MAIN)
		return place(tracks, &thread->process->rows[kind], thread->process->uuid, style,
			     kind, slice);
	return place(tracks, &thread->rows[kind - ROW_MAIN], thread->uuid, style, kind, slice);
}

static struct child_track *described_child(struct tracks *tracks, uint64_t parent, const char *name,
					   enum track_style style)
{
	uint64_t key[] = { parent, style, hash_bytes(name, strlen(name)) };
	struct child_track *child =
		map_obtain(&tracks->children, key, sizeof(key), sizeof(*child), NULL);

	if (!child->uuid)
		child->uuid = describe(tracks, parent, name, (int64_t)tracks->last_uuid, style);
	return child;
}

uint64_t tracks_place_on_cpu(struct tracks *tracks, const char *host_name, int64_t cpu,
			     struct extent slice)
{
	struct host_tracks *host = host_named(tracks, host_name);
	struct named_row *track = map_obtain_id(&host->cpus, (uint64_t)cpu, sizeof(*track), NULL);

	if (!host->cpus_uuid)
		host->cpus_uuid = describe(tracks, host->uuid, "CPUs", 0, STYLE_GROUP);
	if (!*track->name)
		snprintf(track->name, sizeof(track->name), "CPU %" PRId64, cpu);
	return place(tracks, &track->row, host->cpus_uuid, &(struct row_style){ track->name }, cpu,
		     slice);
}

static void name_stream(struct named_row *track, int64_t device, int64_t stream)
{
	char number[24] = "?";

	if (device >= 0)
		snprintf(number, sizeof(number), "%" PRId64, device);
	if (stream >= 0)
		snprintf(track->name, sizeof(track->name), "GPU %s stream %" PRId64, number,
			 stream);
	else
		snprintf(track->name, sizeof(track->name), "GPU %s", number);
}

uint64_t tracks_place_on_stream(struct tracks *tracks, const struct event *work,
				struct extent slice)
{
	const int64_t key[] = { event_int(work, FIELD_DEVICE, -1),
				event_int(work, FIELD_STREAM, -1) };
	struct process_tracks *process = meet_thread(tracks, work->thread)->process;
	struct named_row *track =
		map_obtain(&process->streams, key, sizeof(key), sizeof(*track), NULL);

	if (!process->uuid)
		describe_process(tracks, process);
	if (!*track->name)
		name_stream(track, key[0], key[1]);
	return place(tracks, &track->row, process->uuid, &(struct row_style){ track->name },
		     ROW_KIND_COUNT, slice);
}

const char *tracks_thread_label(struct tracks *tracks, const struct thread *thread)
{
	struct thread_tracks *own = meet_thread(tracks, thread);
	int32_t rank = own->process->last->rank;

	if (!own->label) {
		char *label =
			rank >= 0 ? xasprintf("rank %d: %s %d", rank, own->last->comm, thread->tid)
				  : xasprintf("%s %d", own->last->comm, thread->tid);

		own->label = map_intern(&tracks->strings, label);
		free(label);
	}
	return own->label;
}

struct child_track *tracks_device(struct tracks *tracks, const char *host, const char *device,
				  const char *name, bool is_counter)
{
	uint64_t group =
		described_child(tracks, host_named(tracks, host)->uuid, device, STYLE_GROUP)->uuid;

	return described_child(tracks, group, name, is_counter ? STYLE_COUNTER : STYLE_SLICES);
}

static void free_rows(struct row *rows, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		vec_for_each(lane, &rows[i].lanes)
			nesting_free(&lane->nesting);
		vec_free(&rows[i].lanes);
	}
}

static void free_named_rows(struct map *rows)
{
	struct named_row *named;

	map_for_each(named, rows)
		free_rows(&named->row, 1);
	map_clear(rows);
}

void tracks_free(struct tracks *tracks)
{
	struct process_tracks *process;
	struct thread_tracks *thread;
	struct host_tracks *host;

	map_for_each(host, &tracks->hosts) {
		free_named_rows(&host->cpus);
		free_rows(&host->gaps, 1);
		free_rows(&host->others, 1);
	}
	map_for_each(process, &tracks->processes) {
		free_rows(process->rows, ARRAY_SIZE(process->rows));
		free_named_rows(&process->streams);
	}
	map_for_each(thread, &tracks->threads)
		free_rows(thread->rows, ARRAY_SIZE(thread->rows));
	map_clear(&tracks->hosts);
	map_clear(&tracks->children);
	map_clear(&tracks->processes);
	map_clear(&tracks->threads);
	map_clear(&tracks->shown_ids);
	map_clear(&tracks->strings);
	vec_free(&tracks->by_index);
}
