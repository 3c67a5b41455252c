/* Many files as one stream: hosts, segments of one capture, and seeking. */
#include <string.h>
#include <unistd.h>

#include "analysis/condition.h"
#include "base/clock.h"
#include "base/text.h"
#include "traces.h"
#include "unit.h"

static const struct field fields[] = { { "name", VALUE_TEXT } };
static const struct event_type range = { KIND_RANGE, "range", "", "", EVENT_FIELDS(fields) };

static const struct process process = { .index = 5, .comm = "p", .command = "p", .job = "" };
static const struct thread thread = { .index = 9, .process = &process, .comm = "t" };

static void add_range(struct trace_writer *writer, const char *name, int64_t ts, int64_t dur,
		      uint32_t flags)
{
	trace_writer_add(writer, &(struct event){ &range, .thread = &thread, .ts = ts, .dur = dur,
						  .flags = flags, .values[0].text = name });
}

static struct trace_reader *open_all(const struct scratch *files, size_t count)
{
	const char **paths = xcalloc(count, sizeof(*paths));
	struct trace_reader *reader;

	for (size_t i = 0; i < count; i++)
		paths[i] = files[i].path;
	assert_int_equal(trace_reader_open(&reader, paths, count, NULL), 0);
	free(paths);
	return reader;
}

static void close_all(struct trace_reader *reader, struct scratch *files, size_t count)
{
	trace_reader_close(reader);
	for (size_t i = 0; i < count; i++)
		scratch_close(&files[i]);
}

/* More hosts than the reader keeps descriptors for. Host N starts N ns after the first. */
static void test_hosts_interleave_on_wall_clock_time(void **state)
{
	static struct model model;
	enum {
		HOSTS = 250,
		ROUNDS = 4
	};
	struct scratch files[HOSTS];
	struct trace_reader *reader;
	int64_t seen = 0;

	for (int host = 0; host < HOSTS; host++) {
		struct formatted name = format_count(host);
		struct capture_info info = { 0, name.text, "", test_capture.wall_start + host,
					     host };
		struct scratch *file = &files[host * 7 % HOSTS];
		struct trace_writer *writer;

		*file = scratch_open();
		writer = trace_writer_new(file->fd, &info);
		for (int64_t round = 0; round < ROUNDS; round++) {
			add_range(writer, name.text, round * 3 * NS_PER_S, 0, 0);
			trace_writer_finish(writer, round * 3 * NS_PER_S, NULL);
		}
		trace_writer_free(writer);
	}
	reader = open_all(files, HOSTS);
	for (const struct event *event; (event = trace_reader_next(reader)); seen++) {
		assert_int_equal(event->ts, seen / HOSTS * 3 * NS_PER_S + seen % HOSTS);
		assert_int_equal(event->capture->index, seen % HOSTS);
		assert_string_equal(event->capture->host, event_name(event));
		assert_ptr_equal(event->thread->process->capture, event->capture);
		assert_int_equal(event->type->index, 0);
	}
	assert_int_equal(seen, HOSTS * ROUNDS);
	assert_int_equal(trace_reader_process_count(reader), HOSTS);
	model_read_from(&model, reader);
	assert_int_equal(model_clock_uncertainty(&model), (HOSTS - 1) + (HOSTS - 2));
	model_free(&model);
	assert_true(trace_is_complete(reader));
	close_all(reader, files, HOSTS);
}

static void test_segments_by_successive_writers_are_one_capture(void **state)
{
	enum {
		SEGMENTS = 3
	};
	struct scratch files[SEGMENTS];
	struct trace_reader *reader;
	struct buffer text = { 0 };

	for (int64_t i = 0; i < SEGMENTS; i++) {
		struct scratch *file = &files[SEGMENTS - 1 - i];
		int64_t now = (i + 1) * 10 * NS_PER_S;
		struct trace_writer *writer;

		*file = scratch_open();
		writer = trace_writer_new(file->fd, &test_capture);
		add_range(writer, "work", now - 1, 0, 0);
		add_range(writer, "job", 0, now, EVENT_OPEN);
		if (i == 0)
			add_range(writer, "brief", 7, now - 7, EVENT_OPEN);
		trace_writer_flush(writer, now, NULL);
		trace_writer_free(writer);
	}
	reader = open_all(files, SEGMENTS);
	describe_trace(&text, reader);
	assert_string_equal(buffer_text(&text),
			    "range //range 9999999999+0 flags=0 0/0 name:5=work\n"
			    "range //range 19999999999+0 flags=0 0/0 name:5=work\n"
			    "range //range 29999999999+0 flags=0 0/0 name:5=work\n"
			    "range //range 0+30000000000 flags=1 0/0 name:5=job\n");
	assert_int_equal(trace_reader_capture_count(reader), 1);
	assert_int_equal(trace_reader_process_count(reader), 1);
	assert_int_equal(trace_reader_capture(reader, 0)->start, 10 * NS_PER_S - 1);
	assert_int_equal(trace_reader_capture(reader, 0)->missing_chunks, 0);
	buffer_free(&text);
	close_all(reader, files, SEGMENTS);
}

static void test_a_seek_skips_the_rest_but_finds_all_that_overlaps(void **state)
{
	struct scratch file = scratch_open();
	struct trace_writer *writer = trace_writer_new(file.fd, &test_capture);
	struct trace_reader *reader;
	struct buffer names = { 0 };
	size_t others = 0;

	for (int64_t second = 1; second <= 1000; second++) {
		int64_t now = second * NS_PER_S;

		add_range(writer, "tick", now - 1, 0, 0);
		if (second == 600)
			add_range(writer, "long", 0, now, 0);
		add_range(writer, "hung", 1, now - 1, EVENT_OPEN);
		trace_writer_flush(writer, now, NULL);
	}
	reader = open_trace(&file);
	trace_reader_seek(reader, 100 * NS_PER_S, 102 * NS_PER_S);
	for (const struct event *event; (event = trace_reader_next(reader));) {
		if (event->ts <= 102 * NS_PER_S && event_end(event) >= 100 * NS_PER_S)
			buffer_printf(&names, "%s ", event_name(event));
		else
			others++;
	}
	assert_string_equal(buffer_text(&names), "tick tick long hung ");
	assert_in_range(others, 0, 15);
	buffer_free(&names);
	trace_writer_free(writer);
	close_all(reader, &file, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_hosts_interleave_on_wall_clock_time),
		cmocka_unit_test(test_segments_by_successive_writers_are_one_capture),
		cmocka_unit_test(test_a_seek_skips_the_rest_but_finds_all_that_overlaps),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
