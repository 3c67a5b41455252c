/* The writers of text and the exporters, on arbitrary bytes and events of every shape. */
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "export/csv.h"
#include "export/exporter.h"
#include "export/json.h"
#include "export/perfetto/nesting.h"
#include "export/perfetto/proto.h"
#include "traces.h"
#include "unit.h"

static void test_json_values_and_spacing(void **state)
{
	struct buffer out = { 0 };
	struct json json = { .out = &out, .in_html = true };

	json_begin_object(&json, NULL);
	json_int(&json, "least", INT64_MIN);
	json_begin_array(&json, "list");
	json_uint(&json, NULL, UINT64_MAX);
	json_double(&json, NULL, 0.0 / 0.0);
	json_known(&json, NULL, -1);
	json_text(&json, NULL, "</script>\xe2\x80\xa8\xff");
	json_end_array(&json);
	json_hex(&json, "at", 255);
	json_end_object(&json);
	json_end_line(&json);
	assert_string_equal(
		buffer_text(&out),
		"{\"least\": -9223372036854775808, \"list\": [18446744073709551615, null, "
		"null, \"\\u003c/script\\u003e\\u2028\\\\xff\"], \"at\": \"0xff\"}\n");
	buffer_free(&out);
}

static void test_csv_quotes_and_disarms(void **state)
{
	struct buffer out = { 0 };
	struct csv csv = { .out = &out };

	csv_text(&csv, NULL);
	csv_text(&csv, "\"\"a,\"");
	csv_text(&csv, "-1+2");
	csv_int(&csv, -1);
	csv_text(&csv, "\t=1");
	csv_end_row(&csv);
	assert_string_equal(buffer_text(&out), ",\"\"\"\"\"a,\"\"\",'-1+2,-1,\\x09=1\n");
	buffer_free(&out);
}

static void test_json_is_valid_for_any_bytes(void **state)
{
	sqlite3_stmt *is_valid;
	uint64_t seed = 1;
	sqlite3 *parser;

	assert_int_equal(sqlite3_open(":memory:", &parser), SQLITE_OK);
	assert_int_equal(sqlite3_prepare_v2(parser, "SELECT json_valid(?)", -1, &is_valid, NULL),
			 0);
	for (int round = 0; round < 20000; round++) {
		struct buffer out = { 0 };
		char bytes[9] = "";

		for (size_t i = 0; i < sizeof(bytes) - 1; i++)
			bytes[i] = (char)random_next(&seed);
		json_text(&(struct json){ .out = &out }, NULL, bytes);
		for (const char *at = buffer_text(&out); *at; at += utf8_length(at))
			assert_true(utf8_length(at) && (unsigned char)*at >= ' ');
		sqlite3_bind_text(is_valid, 1, buffer_text(&out), -1, free);
		assert_int_equal(sqlite3_step(is_valid), SQLITE_ROW);
		assert_true(sqlite3_column_int(is_valid, 0));
		sqlite3_reset(is_valid);
	}
	sqlite3_finalize(is_valid);
	sqlite3_close(parser);
}

static void test_a_long_message_gets_a_longer_length(void **state)
{
	struct buffer out = { 0 };
	size_t start = proto_begin(&out, 1);

	for (int i = 0; i < 150; i++)
		proto_varint(&out, 2, 7);
	proto_end(&out, start);
	assert_int_equal(out.size, 303);
	assert_memory_equal(out.data, "\x0a\xac\x02\x10\x07", 5);
	assert_memory_equal(out.data + 301, "\x10\x07", 2);
	buffer_free(&out);
}

static bool may_follow(struct extent earlier, struct extent later, bool begins_first)
{
	return earlier.end <= later.start || later.end < earlier.start ||
	       (later.start < earlier.start + begins_first && earlier.end <= later.end);
}

/* With memory it admits exactly what nests; without, never more. */
static void test_nesting_agrees_with_brute_force(void **state)
{
	for (int kind = 0; kind < 4; kind++) {
		bool has_memory = kind & 1, begins_first = kind & 2;
		VEC(struct extent) admitted = { 0 };
		size_t spare = has_memory ? 1 << 20 : 0;
		struct nesting nesting = { 0 };
		uint64_t seed = 2;

		for (int64_t now = 0; now < 40000; now += 10) {
			struct extent slice = { .end = now + (int64_t)(random_next(&seed) % 15) };
			bool nests = true, taken;

			slice.start = slice.end - 1 -
				      (int64_t)(random_next(&seed) % (now % 2000 ? 12 : 1500));
			vec_for_each(earlier, &admitted)
				nests &= may_follow(*earlier, slice, begins_first);
			taken = nesting_admit(&nesting, slice, begins_first, &spare);
			assert_true(has_memory ? taken == nests : taken <= nests);
			if (taken)
				*vec_add(&admitted) = slice;
		}
		assert_in_range(admitted.count, 1000, 3999);
		assert_true(has_memory ? nesting.capacity > 32 : nesting.capacity == 32);
		nesting_free(&nesting);
		vec_free(&admitted);
	}
}

static void export_all(const struct exporter *exporter, const struct scratch *trace,
		       const char *path)
{
	struct trace_reader *reader = open_trace(trace);
	const struct event *event;
	struct sink sink;
	void *own;

	assert_int_equal(sink_open(&sink, &(struct sink_options){ .path = path }, NULL), 0);
	own = exporter->create(&sink);
	trace_reader_preload(reader);
	while (exporter->survey && (event = trace_reader_next(reader)))
		exporter->survey(own, event);
	trace_reader_rewind(reader);
	if (exporter->begin)
		exporter->begin(own, reader, &(struct filter){ 0 });
	while (sink_drain(&sink) && (event = trace_reader_next(reader)))
		exporter->add(own, event);
	if (exporter->finish)
		exporter->finish(own, reader);
	exporter->destroy(own);
	assert_int_equal(sink_commit(&sink, NULL), 0);
	trace_reader_close(reader);
}

static void test_every_format_takes_events_of_every_shape(void **state)
{
	static const struct exporter *const exporters[] = {
		&jsonl_exporter,  &csv_exporter,    &perfetto_exporter,
		&sqlite_exporter, &folded_exporter,
	};
	struct scratch trace = scratch_open(), output = scratch_open();
	struct trace_writer *writer = trace_writer_new(trace.fd, &test_capture);
	struct random_stream stream = { .seed = 3 };

	for (int i = 0; i < 25000; i++)
		trace_writer_add(writer, random_event(&stream));
	assert_int_equal(trace_writer_finish(writer, stream.now, NULL), 0);
	trace_writer_free(writer);
	for (size_t i = 0; i < ARRAY_SIZE(exporters); i++) {
		struct stat written;

		export_all(exporters[i], &trace, output.path);
		assert_int_equal(stat(output.path, &written), 0);
		assert_true(written.st_size > 25000);
	}
	scratch_close(&trace);
	scratch_close(&output);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_json_values_and_spacing),
		cmocka_unit_test(test_csv_quotes_and_disarms),
		cmocka_unit_test(test_json_is_valid_for_any_bytes),
		cmocka_unit_test(test_a_long_message_gets_a_longer_length),
		cmocka_unit_test(test_nesting_agrees_with_brute_force),
		cmocka_unit_test(test_every_format_takes_events_of_every_shape),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
