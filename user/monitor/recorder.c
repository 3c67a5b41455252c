#include "monitor/recorder.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "kernel/mailbox.h"
#include "trace/writer.h"

#define SEGMENT_SPAN (60 * NS_PER_S)
#define SEGMENTS_IN_CAP 16
#define SEGMENT_BYTES_MAX (UINT64_C(64) << 20)
#define RETRY_AFTER NS_PER_S
#define STUCK_AFTER (10 * NS_PER_S)
#define SAME_UPSET_WITHIN (2 * NS_PER_S) /* one `rm -r` can show in several checks */
#define QUEUE_LIMIT (UINT64_C(16) << 20)

/* One flush, or an incident, or neither to end the thread. */
struct parcel {
	struct buffer blocks;
	bool begins_segment;
	int64_t from;	  /* when its events began to gather */
	uint64_t events;  /* that are lost with it... */
	uint64_t carried; /* ...and those whose loss it tells of */
	uint64_t mark;
	struct incident incident;
};

struct recorder {
	struct store *store;
	const struct capture_info *info;
	struct recorder_status status;
	struct mailbox queue;
	_Atomic uint64_t queued_bytes;
	_Atomic int64_t busy_since; /* with one parcel, by clock_now(); else 0 */
	pthread_t thread;
	int64_t upset_at; /* its own: when the directory last had to be mended */

	/* Events that were dropped and that no segment tells of yet. */
	pthread_mutex_t lock;
	uint64_t untold;
	int64_t untold_from;
	bool broken; /* the rest of the segment is of no use */

	/* The caller's thread only. */
	struct trace_writer *writer;
	int memory;
	struct parcel *filling;
	int64_t segment_start;
	uint64_t segment_limit;
};

static void free_parcel(struct parcel *parcel)
{
	buffer_free(&parcel->blocks);
	buffer_free(&parcel->incident.text);
	buffer_free(&parcel->incident.json);
	free(parcel);
}

static void note_dropped(struct recorder *recorder, const struct parcel *parcel)
{
	recorder->status.dropped_events += parcel->events;
	pthread_mutex_lock(&recorder->lock);
	if (!recorder->untold || parcel->from < recorder->untold_from)
		recorder->untold_from = parcel->from;
	recorder->untold += parcel->events + parcel->carried;
	recorder->broken = true;
	pthread_mutex_unlock(&recorder->lock);
}

static void note_failure(struct recorder *recorder, const char *why)
{
	if (!atomic_exchange(&recorder->status.failing, true))
		log_warning("recording to %s has stopped: %s.\n"
			    "Metrics go on, and recording resumes by itself once that is mended.",
			    recorder->store->path, why);
}

static const char *explain(int code)
{
	static const struct {
		int code;
		const char *text;
	} reasons[] = {
		{ EFBIG, "--max-disk is too small for this many events" },
		{ EBUSY, "another monitor is using that directory now" },
		{ ELOOP, "that is another user's symbolic link now, or a loop" },
		{ ENOENT, "the directory is gone, and cannot be made again from here" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++) {
		if (reasons[i].code == code)
			return reasons[i].text;
	}
	return strerror(code);
}

/* As store_check(). */
static int check_store(struct recorder *recorder)
{
	int rc = store_check(recorder->store);

	if (rc <= 0)
		return rc;
	if (!recorder->status.failing && clock_now() - recorder->upset_at > SAME_UPSET_WITHIN)
		log_warning(
			"%s, or files in it, were deleted or replaced.\n"
			"Recording goes on there, but incidents and snapshots may reach less far back.",
			recorder->store->path);
	recorder->upset_at = clock_now();
	return rc;
}

static void store_blocks(struct recorder *recorder, const struct parcel *parcel)
{
	struct store *store = recorder->store;
	int rc = check_store(recorder);

	if (rc >= 0)
		rc = parcel->begins_segment ? store_begin_segment(store, recorder->info->wall_start)
					    : 0;
	if (rc == 0 && store->fd < 0) {
		note_dropped(recorder, parcel);
		return;
	}
	if (rc == 0)
		rc = store_append(store, parcel->blocks.data, parcel->blocks.size);
	if (rc < 0) {
		note_dropped(recorder, parcel);
		note_failure(recorder, explain(-rc));
		return;
	}
	recorder->status.written_bytes += parcel->blocks.size;
	if (parcel->begins_segment && atomic_exchange(&recorder->status.failing, false))
		log_note("recording to %s has resumed.", store->path);
}

static void store_incident(struct recorder *recorder, const struct incident *incident)
{
	int rc = check_store(recorder);

	if (rc >= 0)
		rc = store_keep(recorder->store, incident);
	/* The directory may have been emptied while the incident was being written. */
	if (rc < 0 && check_store(recorder) > 0)
		rc = store_keep(recorder->store, incident);
	if (rc < 0)
		log_warning(
			"cannot keep the %s incident in %s/" STORE_INCIDENTS ": %s.\n"
			"It needs a writable directory there, with room on the disk and in --max-disk.",
			incident->rule, recorder->store->path, explain(-rc));
	recorder->status.incidents += rc == 0;
}

static void *run(void *argument)
{
	struct recorder *recorder = argument;

	for (bool more = true; more;) {
		struct messages parcels = mailbox_take(&recorder->queue, true);

		vec_for_each(item, &parcels) {
			struct parcel *parcel = *item;

			recorder->busy_since = clock_now();
			if (parcel->blocks.size) {
				store_blocks(recorder, parcel);
				recorder->status.mark = parcel->mark;
			} else if (*parcel->incident.rule) {
				store_incident(recorder, &parcel->incident);
			} else {
				more = false;
			}
			recorder->busy_since = 0;
			recorder->queued_bytes -= parcel->blocks.size;
			recorder->status.disk_bytes = store_bytes(recorder->store);
			free_parcel(parcel);
		}
		vec_free(&parcels);
	}
	return NULL;
}

static void begin_segment(struct recorder *recorder, int64_t now)
{
	struct event lost = event_of(schema_type(TYPE_LOST_ON_DISK));

	trace_writer_free(recorder->writer);
	recorder->writer = trace_writer_new(recorder->memory, recorder->info);
	recorder->segment_start = now;
	recorder->filling->begins_segment = true;

	pthread_mutex_lock(&recorder->lock);
	recorder->filling->carried = recorder->untold;
	lost.ts = recorder->untold_from;
	recorder->untold = 0;
	recorder->broken = false;
	pthread_mutex_unlock(&recorder->lock);
	if (!recorder->filling->carried)
		return;
	event_set_text(&lost, FIELD_SOURCE, lost.type->source);
	event_set_number(&lost, FIELD_COUNT, (int64_t)recorder->filling->carried);
	lost.dur = now - lost.ts;
	recorder->filling->from = lost.ts;
	trace_writer_add(recorder->writer, &lost);
}

int recorder_start(struct recorder **started, struct store *store, const struct capture_info *info,
		   struct error *err)
{
	struct recorder *recorder = xcalloc(1, sizeof(*recorder));
	int rc;

	recorder->store = store;
	recorder->info = info;
	recorder->segment_limit = MIN(store->cap / SEGMENTS_IN_CAP, SEGMENT_BYTES_MAX);
	recorder->memory = memfd_create("segment", MFD_CLOEXEC);
	mailbox_init(&recorder->queue);
	pthread_mutex_init(&recorder->lock, NULL);
	rc = recorder->memory < 0 ? -errno
				  : thread_start(&recorder->thread, "sl-disk", 0, run, recorder);
	if (rc < 0) {
		if (recorder->memory >= 0)
			close(recorder->memory);
		free(recorder);
		return error_set_errno(err, -rc, "cannot start the flight recorder");
	}
	recorder->filling = xcalloc(1, sizeof(*recorder->filling));
	begin_segment(recorder, 0);
	*started = recorder;
	return 0;
}

void recorder_free(struct recorder *recorder)
{
	if (!recorder)
		return;
	mailbox_send(&recorder->queue, xcalloc(1, sizeof(struct parcel)));
	pthread_join(recorder->thread, NULL);
	trace_writer_free(recorder->writer);
	free_parcel(recorder->filling);
	close(recorder->memory);
	mailbox_destroy(&recorder->queue);
	pthread_mutex_destroy(&recorder->lock);
	free(recorder);
}

const struct recorder_status *recorder_status(const struct recorder *recorder)
{
	return &recorder->status;
}

void recorder_add(struct recorder *recorder, const struct event *event)
{
	trace_writer_add(recorder->writer, event);
	recorder->filling->events +=
		!(event->flags & EVENT_OPEN) && event->type->kind != KIND_COVERAGE;
}

/* Takes what the writer wrote, and lets it write over the same memory again. */
static bool take_blocks(const struct recorder *recorder, struct buffer *blocks)
{
	off_t size = lseek(recorder->memory, 0, SEEK_CUR);

	if (size <= 0 || lseek(recorder->memory, 0, SEEK_SET) != 0)
		return false;
	blocks->size =
		read_at(recorder->memory, buffer_reserve(blocks, (size_t)size), (size_t)size, 0);
	return blocks->size == (size_t)size;
}

static bool segment_is_over(struct recorder *recorder, int64_t now)
{
	int64_t age = now - recorder->segment_start;
	bool broken;

	pthread_mutex_lock(&recorder->lock);
	broken = recorder->broken;
	pthread_mutex_unlock(&recorder->lock);
	return age >= (broken ? RETRY_AFTER : SEGMENT_SPAN) ||
	       trace_writer_bytes(recorder->writer) >= recorder->segment_limit;
}

/* The queue of a quiet node takes hours to fill, so it alone would not show a stuck disk. */
static bool has_just_stuck(struct recorder *recorder)
{
	int64_t busy_since = recorder->busy_since;

	if (recorder->status.failing || !busy_since || clock_now() - busy_since < STUCK_AFTER)
		return false;
	note_failure(recorder, "the disk does not answer");
	return true;
}

void recorder_flush(struct recorder *recorder, int64_t now, bool last, uint64_t mark)
{
	struct parcel *parcel = recorder->filling;
	int rc = (last ? trace_writer_finish : trace_writer_flush)(recorder->writer, now, NULL);
	bool queued = take_blocks(recorder, &parcel->blocks) && rc == 0 &&
		      recorder->queued_bytes < QUEUE_LIMIT;

	if (queued) {
		parcel->mark = mark;
		recorder->queued_bytes += parcel->blocks.size;
		mailbox_send(&recorder->queue, parcel);
	} else {
		note_dropped(recorder, parcel);
		note_failure(recorder, rc < 0 ? strerror(-rc) : "the disk does not keep up");
		free_parcel(parcel);
	}
	recorder->filling = xcalloc(1, sizeof(*recorder->filling));
	recorder->filling->from = now;
	/* After a failure, it is the storing of a new segment that counts as resuming. */
	if (!queued || has_just_stuck(recorder) || segment_is_over(recorder, now))
		begin_segment(recorder, now);
}

void recorder_keep(struct recorder *recorder, struct incident *incident)
{
	struct parcel *parcel = xcalloc(1, sizeof(*parcel));

	parcel->incident = *incident;
	*incident = (struct incident){ 0 };
	mailbox_send(&recorder->queue, parcel);
}
