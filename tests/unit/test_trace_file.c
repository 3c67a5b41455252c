/* What the writer is given, the reader gives back. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "trace/format.h"
#include "traces.h"
#include "unit.h"

static const struct field cover_fields[] = { { "source", VALUE_TEXT }, { "state", VALUE_TEXT } };
static const struct event_type cover = { KIND_COVERAGE, "coverage", "", "",
					 EVENT_FIELDS(cover_fields) };
static const struct field call_fields[] = { { "ret", VALUE_INT }, { "path", VALUE_TEXT } };
static const struct event_type call = { KIND_CALL, "call", "", "", EVENT_FIELDS(call_fields) };

static const struct process process = { .pid = 1, .comm = "p", .command = "p", .job = "" };
static const struct thread thread = { .process = &process, .tid = 2, .comm = "t" };

struct recording {
	struct scratch file;
	struct trace_writer *writer;
	struct trace_reader *reader;
	struct buffer text;
};

static int begin(void **state)
{
	struct recording *recording = *state = xcalloc(1, sizeof(*recording));

	recording->file = scratch_open();
	recording->writer = trace_writer_new(recording->file.fd, &test_capture);
	return 0;
}

static int end(void **state)
{
	struct recording *recording = *state;

	trace_reader_close(recording->reader);
	trace_writer_free(recording->writer);
	scratch_close(&recording->file);
	buffer_free(&recording->text);
	free(recording);
	return 0;
}

static const char *read_back(struct recording *recording)
{
	trace_reader_close(recording->reader);
	recording->reader = open_trace(&recording->file);
	recording->text.size = 0;
	describe_trace(&recording->text, recording->reader);
	return buffer_text(&recording->text);
}

static void add_call(struct trace_writer *writer, int64_t ts, int64_t dur, uint32_t flags)
{
	trace_writer_add(writer, &(struct event){ &call, .thread = &thread, .ts = ts, .dur = dur,
						  .flags = flags, .absent = ~0U });
}

static void add_cover(struct trace_writer *writer, const char *source, const char *state,
		      int64_t dur, uint32_t flags)
{
	trace_writer_add(writer,
			 &(struct event){ &cover, .dur = dur, .flags = flags,
					  .values = { { .text = source }, { .text = state } } });
}

static void test_random_streams_come_back_exactly(void **state)
{
	/* The long streams fill several blocks and chunks between two flushes. */
	static const size_t lengths[] = { 0, 1, 2, 50, 3000, 3001, 150000 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct random_stream stream = { .seed = i << 32 };
		struct buffer expected = { 0 };
		struct recording *recording;

		begin((void **)&recording);
		for (size_t n = 0; n < lengths[i]; n++) {
			trace_writer_add(recording->writer, random_event(&stream));
			describe_event(&expected, &stream.event);
			if (random_next(&stream.seed) % (lengths[i] / 3 + 1) == 0)
				trace_writer_flush(recording->writer, stream.now += NS_PER_S, NULL);
		}
		assert_int_equal(trace_writer_finish(recording->writer, stream.now, NULL), 0);
		assert_true(strcmp(read_back(recording), buffer_text(&expected)) == 0);
		assert_true(trace_reader_capture(recording->reader, 0)->complete);
		assert_int_equal(trace_reader_capture(recording->reader, 0)->end, stream.now);
		assert_int_equal(trace_writer_bytes(recording->writer),
				 lseek(recording->file.fd, 0, SEEK_END));
		buffer_free(&expected);
		end((void **)&recording);
	}
}

static void test_a_growing_file_reads_up_to_its_last_flush(void **state)
{
	struct recording *recording = *state;

	add_call(recording->writer, 1, 1, 0);
	trace_writer_flush(recording->writer, 5, NULL);
	add_call(recording->writer, 6, 1, 0);
	assert_string_equal(read_back(recording), "call //call 1+1 flags=0 1/2\n");
	assert_false(trace_reader_capture(recording->reader, 0)->complete);

	trace_writer_finish(recording->writer, 9, NULL);
	trace_reader_rewind(recording->reader);
	assert_int_equal(describe_trace(&recording->text, recording->reader), 1);
	assert_string_equal(read_back(recording),
			    "call //call 1+1 flags=0 1/2\ncall //call 6+1 flags=0 1/2\n");
}

static void test_an_open_call_appears_once_and_only_if_it_never_ends(void **state)
{
	struct recording *recording = *state;

	for (int64_t now = NS_PER_S; now <= 30 * NS_PER_S; now += NS_PER_S) {
		add_call(recording->writer, 10, now - 10, EVENT_OPEN);
		trace_writer_flush(recording->writer, now, NULL);
	}
	assert_string_equal(read_back(recording), "call //call 10+29999999990 flags=1 1/2\n");
	add_call(recording->writer, 10, 30 * NS_PER_S, 0);
	trace_writer_finish(recording->writer, 31 * NS_PER_S, NULL);
	assert_string_equal(read_back(recording), "call //call 10+30000000000 flags=0 1/2\n");
}

static void test_what_ends_after_the_last_checkpoint_is_not_also_open(void **state)
{
	struct recording *recording = *state;
	uint64_t flushed;
	const char *text;

	add_call(recording->writer, 10, 90, EVENT_OPEN);
	add_call(recording->writer, 20, 80, EVENT_OPEN);
	add_cover(recording->writer, "cuda", "live", 100, EVENT_OPEN);
	add_cover(recording->writer, "nccl", "live", 100, EVENT_OPEN);
	trace_writer_flush(recording->writer, 100, NULL);
	flushed = trace_writer_bytes(recording->writer);
	add_call(recording->writer, 20, 85, 0);
	add_cover(recording->writer, "nccl", "failed", 110, 0);
	add_cover(recording->writer, "verbs", "live", 111, 0);
	for (int64_t ts = 200; trace_writer_bytes(recording->writer) == flushed; ts++)
		add_call(recording->writer, ts, 0, 0);

	text = read_back(recording);
	assert_string_equal(strstr(text, "call //call 10+"),
			    "call //call 10+90 flags=1 1/2\n"
			    "coverage //coverage 0+100 flags=1 source:5=cuda state:5=live\n");
	assert_null(strstr(text, "call //call 20+80"));
}

static void test_a_checkpoint_larger_than_a_chunk_stays_whole(void **state)
{
	struct recording *recording = *state;
	char source[1024] = "";

	for (int i = 0; i < 3000; i++) {
		snprintf(source, sizeof(source), "%01000d", i);
		add_cover(recording->writer, source, "live", 5, EVENT_OPEN);
	}
	trace_writer_flush(recording->writer, 5, NULL);
	recording->reader = open_trace(&recording->file);
	assert_int_equal(describe_trace(&recording->text, recording->reader), 3000);
}

static void test_open_events_beyond_the_limit_are_counted(void **state)
{
	struct recording *recording = *state;

	for (uint32_t i = 0; i < LIMIT_OPEN_EVENTS + 3; i++)
		add_call(recording->writer, 0, 1, EVENT_OPEN);
	trace_writer_flush(recording->writer, 1, NULL);
	recording->reader = open_trace(&recording->file);
	while (trace_reader_next(recording->reader))
		;
	assert_int_equal(trace_reader_capture(recording->reader, 0)->omitted_open, 3);
}

static void test_long_texts_and_deep_stacks_are_cut_at_the_limits(void **state)
{
	struct recording *recording = *state;
	char *text = memset(xcalloc(1, 100001), 'x', 100000);
	struct frame *frames = xcalloc(2000, sizeof(*frames));
	const struct event *event;

	for (size_t i = 0; i < 2000; i++)
		frames[i] = (struct frame){ text, "" };
	trace_writer_add(recording->writer,
			 &(struct event){ &call, .stack = &(struct stack){ frames, 2000 },
					  .dur = -5, .values[1].text = text });
	trace_writer_finish(recording->writer, 1, NULL);
	recording->reader = open_trace(&recording->file);
	event = trace_reader_next(recording->reader);
	assert_int_equal(strlen(event->values[1].text), LIMIT_TEXT);
	assert_int_equal(event->stack->frame_count, LIMIT_FRAMES);
	assert_int_equal(strlen(event->stack->frames[0].function), LIMIT_FRAME_TEXT);
	assert_true(event->stack->truncated);
	assert_int_equal(event->dur, 0);
	free(frames);
	free(text);
}

static void test_more_threads_than_lanes(void **state)
{
	struct recording *recording = *state;
	int32_t tid = 0;

	for (uint32_t i = 0; i < 3 * LIMIT_LANES; i++) {
		struct thread born = { .index = i, .process = &process, .tid = i, .comm = "t" };

		trace_writer_add(recording->writer,
				 &(struct event){ &call, .thread = &born, .ts = i, .absent = ~0U });
	}
	trace_writer_finish(recording->writer, 0, NULL);
	recording->reader = open_trace(&recording->file);
	for (const struct event *event; (event = trace_reader_next(recording->reader));)
		assert_int_equal(event->thread->tid, tid++);
	assert_int_equal(tid, 3 * LIMIT_LANES);
	assert_int_equal(trace_reader_process_count(recording->reader), 1);
}

static void test_a_revised_process_is_updated_in_place(void **state)
{
	struct recording *recording = *state;
	struct process changing = { .pid = 7, .rank = -1, .comm = "sh", .command = "", .job = "" };
	struct thread main_thread = { .process = &changing, .tid = 7, .comm = "sh" };
	struct event event = { &call, .thread = &main_thread, .absent = ~0U };
	const struct process *read;

	trace_writer_add(recording->writer, &event);
	trace_writer_flush(recording->writer, 6 * NS_PER_S, NULL);
	changing.rank = 3;
	changing.attributes = &(struct attribute){ "role", "rank" };
	changing.attribute_count = 1;
	changing.revision++;
	trace_writer_add(recording->writer, &event);
	trace_writer_finish(recording->writer, 7 * NS_PER_S, NULL);

	read_back(recording);
	trace_reader_rewind(recording->reader);
	read = trace_reader_next(recording->reader)->thread->process;
	assert_int_equal(trace_reader_process_count(recording->reader), 1);
	assert_int_equal(read->rank, 3);
	assert_string_equal(attribute_find(read->attributes, read->attribute_count, "role"),
			    "rank");
}

#ifdef __SANITIZE_ADDRESS__
size_t __sanitizer_get_current_allocated_bytes(void);
#define allocated_bytes() __sanitizer_get_current_allocated_bytes()
#else
#define allocated_bytes() (mallinfo2().uordblks + mallinfo2().hblkhd)
#endif

static void test_the_writer_forgets_processes_and_texts_that_have_gone(void **state)
{
	enum {
		ROUNDS = 10,
		PER_ROUND = 8000
	};
	struct recording *recording = *state;
	size_t before = allocated_bytes(), early = 0;
	char path[128];

	for (uint32_t i = 1; i <= ROUNDS * PER_ROUND; i++) {
		struct process brief = { .index = i, .comm = "sh", .command = path, .job = "" };
		struct thread only = { .index = i, .process = &brief, .comm = "sh" };

		snprintf(path, sizeof(path), "%0100u", i);
		trace_writer_add(recording->writer,
				 &(struct event){ &call, .thread = &only, .values[1].text = path });
		if (i % 1000 == 0 && i <= 2 * PER_ROUND)
			early = MAX(early, allocated_bytes() - before);
	}
	assert_in_range(allocated_bytes() - before, 1, early * 3 / 2);
}

static void test_the_first_failed_write_is_final(void **state)
{
	int fd = open("/dev/full", O_WRONLY);
	struct trace_writer *writer = trace_writer_new(fd, &test_capture);
	struct error err;

	assert_int_equal(trace_writer_flush(writer, 1, &err), -ENOSPC);
	add_call(writer, 1, 1, 0);
	assert_int_equal(trace_writer_finish(writer, 2, &err), -ENOSPC);
	assert_non_null(strstr(err.text, "No space left"));
	trace_writer_free(writer);
	close(fd);
}

#define RECORDING_TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_streams_come_back_exactly),
		RECORDING_TEST(test_a_growing_file_reads_up_to_its_last_flush),
		RECORDING_TEST(test_an_open_call_appears_once_and_only_if_it_never_ends),
		RECORDING_TEST(test_what_ends_after_the_last_checkpoint_is_not_also_open),
		RECORDING_TEST(test_a_checkpoint_larger_than_a_chunk_stays_whole),
		RECORDING_TEST(test_open_events_beyond_the_limit_are_counted),
		RECORDING_TEST(test_long_texts_and_deep_stacks_are_cut_at_the_limits),
		RECORDING_TEST(test_more_threads_than_lanes),
		RECORDING_TEST(test_a_revised_process_is_updated_in_place),
		RECORDING_TEST(test_the_writer_forgets_processes_and_texts_that_have_gone),
		cmocka_unit_test(test_the_first_failed_write_is_final),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
