#include "capture/stream.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/calls.h"
#include "capture/coverage.h"
#include "capture/mappings.h"
#include "capture/process_table.h"
#include "capture/state.h"
#include "capture/window.h"
#include "kernel/descriptors.h"
#include "kernel/merge.h"
#include "kernel/rings.h"
#include "probes/prober.h"
#include "target/offload.h"
#include "target/procfs.h"

#define CHECKPOINT_INTERVAL (400 * NS_PER_MS)
#define LAST_WORDS_TIMEOUT (500 * NS_PER_MS)
#define MAX_SEARCHES 16
#define EVENT_NICENESS (-5)

struct stream {
	struct capture *capture;
	struct merge merge;
	/* What threads were doing at `checkpoint_time`; it waits for the records up to then. */
	struct buffer open_records;
	int64_t checkpoint_time;
	bool checkpoint_waits, checkpoint_failed;
};

static void take_mail(struct capture *capture)
{
	struct messages posted = mailbox_take(&capture->posted, false);

	coverage_take_notices(capture);
	vec_for_each(event, &posted) {
		capture_emit(capture, NULL, *event);
		free(*event);
	}
	vec_free(&posted);
}

void stream_dispatch(struct capture *capture, const struct record *record, size_t size)
{
	struct running_module *owner = capture->record_owners[record->type];
	struct traced_thread *thread =
		record->image ? capture_thread(capture, record->image, record->tid) : NULL;

	if (record->type == RECORD_CALL && thread)
		calls_decode(capture, thread, (const struct call_record *)record, size);
	else if (owner)
		owner->module->record(owner->state, thread, record, size);
}

static uint64_t kernel_time(const struct capture *capture, int64_t time)
{
	return (uint64_t)(time + capture->epoch - capture->host.monotonic_offset);
}

static void dispatch_until(struct stream *stream, uint64_t limit)
{
	const struct record *record;
	size_t size;

	while ((record = merge_next(&stream->merge, limit, &size)))
		stream_dispatch(stream->capture, record, size);
}

/* Parents come before their children, and a process's main thread before its others. */
static int compare_found(const void *left, const void *right)
{
	const struct thread_record *a = left, *b = right;

	if (a->task.start_time != b->task.start_time)
		return COMPARE(a->task.start_time, b->task.start_time);
	return (b->head.tid == IMAGE_PID(b->head.image)) -
	       (a->head.tid == IMAGE_PID(a->head.image));
}

int stream_search(struct capture *capture, bool everyone)
{
	struct buffer found = { 0 };
	size_t before = SIZE_MAX;
	int rc = 0;

	/* A task that is not adopted yet may fork one that the same pass misses. */
	for (int pass = 0; pass < MAX_SEARCHES && rc == 0 && found.size != before; pass++) {
		before = found.size;
		capture->kernel.control->announce_all = everyone && pass == 0;
		rc = kernel_iterate(capture->kernel.search_link, &found);
	}
	if (found.size)
		qsort(found.data, found.size / sizeof(struct thread_record),
		      sizeof(struct thread_record), compare_found);
	prober_gather(capture->prober, true);
	for (size_t at = 0; at + sizeof(struct thread_record) <= found.size;
	     at += sizeof(struct thread_record))
		stream_dispatch(capture, (const struct record *)(found.data + at),
				sizeof(struct thread_record));
	prober_gather(capture->prober, false);
	buffer_free(&found);
	return rc;
}

/* After process events were lost: who is there now, what they map, and who has gone. */
static void resynchronise(struct capture *capture, int64_t now)
{
	struct traced_process *process;

	map_for_each(process, &capture->processes.by_image)
		process->confirmed = false;
	if (stream_search(capture, true) < 0)
		return;
	map_for_each(process, &capture->processes.by_image)
		process->missed_at = process->confirmed ? 0 : now;
}

static void read_checkpoint(struct stream *stream)
{
	struct capture *capture = stream->capture;
	bool failed;

	stream->open_records.size = 0;
	stream->checkpoint_time = capture_now(capture);
	failed = is_out_of_descriptors(
		kernel_iterate(capture->kernel.checkpoint_link, &stream->open_records));
	if (failed != stream->checkpoint_failed)
		capture_cover(capture, SOURCE_PROCESS, failed ? STATE_FAILED : STATE_LIVE,
			      failed ? descriptor_shortage().text : NULL);
	stream->checkpoint_failed = failed;
	stream->checkpoint_waits = true;
}

static void emit_open(struct capture *capture, struct buffer *open, int64_t time, bool last)
{
	static const size_t sizes[RECORD_TYPES] = {
		[RECORD_CALL] = sizeof(struct call_record),
		[RECORD_SYSCALL] = sizeof(struct syscall_record),
		[RECORD_FILE] = sizeof(struct file_record),
		[RECORD_SCHED] = sizeof(struct sched_record),
		[RECORD_THREAD_TIME] = sizeof(struct thread_time_record),
	};
	uint64_t now = kernel_time(capture, time);

	for (size_t at = 0, size; at < open->size; at += size) {
		struct record *record = (struct record *)(open->data + at);
		const struct sched_record *span =
			(const struct sched_record *)record; /* all start alike */

		size = sizes[record->type];
		if (!size || at + size > open->size)
			break;
		record->time = now;
		/* BPF reports an abandoned call itself in the end, unless this is the end. */
		if (record->type == RECORD_FILE ||
		    (span->start <= now && (last || (record->flags & RECORD_OPEN))))
			stream_dispatch(capture, record, size);
	}
}

void stream_flush(struct capture *capture, struct buffer *open, int64_t now, bool last)
{
	take_mail(capture);
	if (atomic_exchange(&capture->wants_stacks, false))
		for_each_hook(capture, stacks_wanted, NULL);
	for_each_hook(capture, checkpoint, now, last);
	if (open)
		emit_open(capture, open, now, last);
	windows_checkpoint(capture->windows, now, last);
	coverage_checkpoint(capture, now, last, mappings_checkpoint(capture, now, last));
	if (capture->sink.flush(capture->sink.context, now, last) < 0)
		capture->wants_to_stop = true;
	if (last)
		return;
	processes_reap(capture, false);
	mappings_reap(capture);
}

static void review_probes(struct capture *capture, int64_t now)
{
	struct traced_process *process;
	struct map oldest_calls = { 0 };

	map_for_each(process, &capture->processes.by_image) {
		if (process->has_open_call)
			*(int64_t *)map_obtain_id(&oldest_calls, process->image, sizeof(int64_t),
						  NULL) = process->oldest_call;
		process->has_open_call = false;
		if (process->main_thread->ended && !process->ended && !process->leaderless &&
		    living_thread(process->process.pid) != process->process.pid)
			process_lose_leader(capture, process);
	}
	prober_review(capture->prober, now, &oldest_calls);
}

static void checkpoint(struct stream *stream, bool last)
{
	struct capture *capture = stream->capture;
	int64_t now = stream->checkpoint_time;
	bool lost_track = coverage_count_losses(capture, now) & SOURCE_BIT(SOURCE_PROCESS);

	stream_flush(capture, &stream->open_records, now, last);
	stream->checkpoint_waits = false;
	if (last)
		return;
	mappings_retry(capture);
	if (capture->processes.live)
		review_probes(capture, now);
	if (lost_track)
		resynchronise(capture, now);
}

static void finish(struct stream *stream)
{
	struct capture *capture = stream->capture;

	read_checkpoint(stream);
	for_each_hook(capture, stop);
	dispatch_until(stream, UINT64_MAX);
	/* The prober may yet have to say that a file held functions, and went unprobed. */
	if (!prober_settle(capture->prober, LAST_WORDS_TIMEOUT))
		coverage_gap(capture, NULL, "", REASON_UNEXAMINED, stream->checkpoint_time,
			     stream->checkpoint_time, 0);
	checkpoint(stream, true);
}

static void advance(struct stream *stream, int64_t drained_at)
{
	struct capture *capture = stream->capture;

	if (stream->checkpoint_waits && stream->checkpoint_time <= drained_at) {
		dispatch_until(stream, kernel_time(capture, stream->checkpoint_time));
		checkpoint(stream, false);
	}
	dispatch_until(stream, kernel_time(capture, drained_at));
	merge_hold(&stream->merge);
	take_mail(capture);
	if (capture->processes.needs_search) {
		capture->processes.needs_search = false;
		stream_search(capture, false);
	}
	if (!stream->checkpoint_waits &&
	    capture_now(capture) - stream->checkpoint_time >= CHECKPOINT_INTERVAL) {
		read_checkpoint(stream);
		rings_poke(capture->kernel.rings);
	}
}

void *stream_run(void *capture)
{
	struct stream stream = { .capture = capture, .checkpoint_time = -CHECKPOINT_INTERVAL };
	struct batch *batch;

	/* A job that fills every CPU makes events faster than a fair share could write them. */
	setpriority(PRIO_PROCESS, (id_t)gettid(), EVENT_NICENESS);
	offload_enable(true);
	for (;;) {
		batch = rings_take(stream.capture->kernel.rings);
		merge_add(&stream.merge, &batch->records);
		if (batch->last)
			break;
		advance(&stream, batch->drained_at - stream.capture->epoch);
	}
	finish(&stream);
	merge_free(&stream.merge);
	buffer_free(&stream.open_records);
	return NULL;
}
