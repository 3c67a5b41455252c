#include "kernel/code_feed.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "kernel/rings.h"

#define BUFFER_BYTES (128 << 10) /* for each CPU; the largest page is half of it */

struct code_feed {
	struct kernel *kernel;
	int map_fd; /* libbpf wants one, although no program writes to these buffers */
	struct perf_buffer *buffers;
	struct buffer *records; /* while they are drained */
};

/* As PERF_RECORD_MMAP2 is laid out. PERF_RECORD_COMM begins alike, and both end in their time. */
struct perf_mapping {
	struct perf_event_header header;
	uint32_t pid, tid;
	uint64_t start, size, offset;
	uint32_t major, minor;
	uint64_t inode, generation;
	uint32_t protection, flags;
	char path[];
};

static void add_record(struct code_feed *feed, const struct perf_mapping *given, bool is_exec)
{
	union {
		struct code_map_record record;
		char bytes[sizeof(struct code_map_record) + PATH_MAX];
	} copy;
	const char *path = is_exec ? "" : given->path;
	size_t length = MIN(strlen(path), PATH_MAX - 1);

	copy.record = is_exec ? (struct code_map_record){ 0 }
			      : (struct code_map_record){ .start = given->start,
							  .size = given->size,
							  .offset = given->offset,
							  .inode = given->inode };
	copy.record.head = (struct record){ RECORD_CODE_MAP, .detail = is_exec, .tid = given->pid };
	memcpy(&copy.record.head.time, (const char *)given + given->header.size - sizeof(uint64_t),
	       sizeof(uint64_t));
	*(char *)mempcpy(copy.bytes + sizeof(copy.record), path, length) = '\0';
	batch_add(feed->records, &copy, sizeof(copy.record) + length + 1);
}

/* The pid is 0 for a process outside the tracer's namespace, and the inode for anonymous code. */
static enum bpf_perf_event_ret take_event(void *context, int cpu, struct perf_event_header *header)
{
	const struct perf_mapping *given = (const void *)header;
	struct code_feed *feed = context;

	if (header->type == PERF_RECORD_LOST)
		feed->kernel->lost_mappings++;
	else if (header->type == PERF_RECORD_MMAP2 && given->pid && given->inode)
		add_record(feed, given, false);
	else if (header->type == PERF_RECORD_COMM && given->pid &&
		 (header->misc & PERF_RECORD_MISC_COMM_EXEC))
		add_record(feed, given, true);
	return LIBBPF_PERF_EVENT_CONT;
}

static void drain(void *context, struct buffer *records)
{
	struct code_feed *feed = context;

	feed->records = records;
	perf_buffer__consume(feed->buffers);
}

int code_feed_open(struct code_feed **opened, struct kernel *kernel, bool urgent, struct error *err)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.watermark = 1,
		.wakeup_watermark = urgent ? 1 : BUFFER_BYTES / 4,
	};
	struct code_feed *feed = *opened = xcalloc(1, sizeof(*feed));
	int rc = 0;

	feed->kernel = kernel;
	feed->map_fd = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "sl_code", sizeof(int),
				      sizeof(int), (uint32_t)libbpf_num_possible_cpus(), NULL);
	if (feed->map_fd >= 0)
		feed->buffers = perf_buffer__new_raw(feed->map_fd, BUFFER_BYTES / getpagesize(),
						     &attributes, take_event, feed, NULL);
	if (!feed->buffers)
		return error_set_errno(err, errno,
				       "cannot open the perf events that find libraries");
	for (size_t i = 0; i < perf_buffer__buffer_cnt(feed->buffers) && rc == 0; i++)
		rc = rings_watch(kernel->rings, perf_buffer__buffer_fd(feed->buffers, i));
	if (rc < 0)
		return error_set_errno(err, -rc,
				       "cannot wait for the perf events that find libraries");
	rings_feed(kernel->rings, drain, feed);
	return 0;
}

void code_feed_free(struct code_feed *feed)
{
	if (!feed)
		return;
	perf_buffer__free(feed->buffers);
	if (feed->map_fd >= 0)
		close(feed->map_fd);
	free(feed);
}
