/* Files that are cut, damaged, pieced together or not traces at all. */
#include <string.h>
#include <unistd.h>

#include "analysis/condition.h"
#include "base/clock.h"
#include "trace/block.h"
#include "traces.h"
#include "unit.h"

/* A flush every two seconds makes chunks of three blocks. */
enum {
	BLOCKS = 9,
	BLOCKS_PER_CHUNK = 3,
	EVENTS_PER_BLOCK = 4
};

struct specimen {
	struct buffer file, text;
	/* Where each block begins in the file, and its events in the text. */
	size_t offsets[BLOCKS + 1], lines[BLOCKS + 1];
};

struct outcome {
	struct buffer text;
	size_t events;
	bool complete;
};

static void make_sample(struct specimen *sample, const struct capture_info *info)
{
	struct scratch file = scratch_open();
	struct trace_writer *writer = trace_writer_new(file.fd, info);
	struct random_stream stream = { 0 };

	for (size_t block = 1; block <= BLOCKS; block++) {
		for (size_t i = 0; i < EVENTS_PER_BLOCK; i++) {
			trace_writer_add(writer, random_event(&stream));
			describe_event(&sample->text, &stream.event);
		}
		stream.now = (int64_t)block * 2 * NS_PER_S;
		(block < BLOCKS ? trace_writer_flush : trace_writer_finish)(writer, stream.now,
									    NULL);
		sample->offsets[block] = trace_writer_bytes(writer);
		sample->lines[block] = sample->text.size;
	}
	scratch_load(&file, &sample->file);
	trace_writer_free(writer);
	scratch_close(&file);
}

static int set_up(void **state)
{
	make_sample(*state = xcalloc(1, sizeof(struct specimen)), &test_capture);
	return 0;
}

static void free_sample(struct specimen *sample)
{
	buffer_free(&sample->file);
	buffer_free(&sample->text);
}

static int tear_down(void **state)
{
	free_sample(*state);
	free(*state);
	return 0;
}

static struct outcome read_bytes(const void *data, size_t size)
{
	struct scratch file = scratch_holding(data, size);
	struct trace_reader *reader = open_trace(&file);
	struct outcome outcome = { 0 };

	outcome.events = describe_trace(&outcome.text, reader);
	outcome.complete = trace_is_complete(reader);
	buffer_text(&outcome.text);
	trace_reader_close(reader);
	scratch_close(&file);
	return outcome;
}

static void expect_blocks(const struct specimen *sample, struct outcome outcome, size_t first,
			  size_t end)
{
	assert_int_equal(outcome.text.size, sample->lines[end] - sample->lines[first]);
	assert_memory_equal(outcome.text.data, sample->text.data + sample->lines[first],
			    outcome.text.size);
	assert_int_equal(outcome.complete, first == 0 && end == BLOCKS);
	buffer_free(&outcome.text);
}

static void test_a_cut_at_any_byte_gives_every_whole_block(void **state)
{
	const struct specimen *sample = *state;
	size_t whole = 0;

	for (size_t size = 1; size <= sample->file.size; size++) {
		whole += size == sample->offsets[whole + 1];
		expect_blocks(sample, read_bytes(sample->file.data, size), 0, whole);
	}
}

static void expect_other_chunks(const struct specimen *sample, const struct outcome *outcome,
				size_t block)
{
	size_t next_chunk = (block / BLOCKS_PER_CHUNK + 1) * BLOCKS_PER_CHUNK;
	size_t before = sample->lines[block], after = sample->text.size - sample->lines[next_chunk];

	assert_true(outcome->text.size >= before + after);
	assert_memory_equal(outcome->text.data, sample->text.data, before);
	assert_memory_equal(outcome->text.data + outcome->text.size - after,
			    sample->text.data + sample->lines[next_chunk], after);
}

static void test_damage_to_any_byte_is_noticed_and_costs_at_most_a_chunk(void **state)
{
	struct specimen *sample = *state;
	size_t block = 0, salvaged = 0;
	uint64_t seed = 1;

	for (size_t at = 0; at < sample->file.size; at++) {
		uint8_t flip = (uint8_t)(1 << random_next(&seed) % 8);
		struct outcome outcome;

		block += at == sample->offsets[block + 1];
		sample->file.data[at] ^= flip;
		outcome = read_bytes(sample->file.data, sample->file.size);
		sample->file.data[at] ^= flip;

		/* A few bits of a zstd frame carry nothing. */
		if (outcome.complete)
			assert_string_equal(outcome.text.data, buffer_text(&sample->text));
		else
			expect_other_chunks(sample, &outcome, block);
		salvaged += !outcome.complete && block % BLOCKS_PER_CHUNK == 1 &&
			    outcome.events > (size_t)(BLOCKS - 2) * EVENTS_PER_BLOCK;
		buffer_free(&outcome.text);
	}
	assert_true(salvaged > 0);
}

static void test_any_run_of_chunks_is_a_trace(void **state)
{
	const struct specimen *sample = *state;

	for (size_t first = 0; first < BLOCKS; first += BLOCKS_PER_CHUNK) {
		for (size_t end = first + BLOCKS_PER_CHUNK; end <= BLOCKS; end += BLOCKS_PER_CHUNK)
			expect_blocks(sample,
				      read_bytes(sample->file.data + sample->offsets[first],
						 sample->offsets[end] - sample->offsets[first]),
				      first, end);
	}
}

static void add_blocks(struct buffer *out, const struct specimen *sample, size_t first, size_t end)
{
	buffer_add(out, sample->file.data + sample->offsets[first],
		   sample->offsets[end] - sample->offsets[first]);
}

static void test_chunks_out_of_order_or_repeated_are_read_once_and_in_order(void **state)
{
	const struct specimen *sample = *state;
	struct buffer file = { 0 };

	add_blocks(&file, sample, 6, 9);
	add_blocks(&file, sample, 0, 4);
	add_blocks(&file, sample, 0, 9);
	add_blocks(&file, sample, 3, 5);
	expect_blocks(sample, read_bytes(file.data, file.size), 0, BLOCKS);
	buffer_free(&file);
}

static void test_a_missing_block_or_chunk_is_noticed(void **state)
{
	static const size_t holes[][2] = { { 3, 6 }, { 4, 5 }, { 3, 4 }, { 5, 6 } };
	const struct specimen *sample = *state;

	for (size_t i = 0; i < ARRAY_SIZE(holes); i++) {
		struct buffer file = { 0 };
		struct outcome outcome;

		add_blocks(&file, sample, 0, holes[i][0]);
		add_blocks(&file, sample, holes[i][1], BLOCKS);
		outcome = read_bytes(file.data, file.size);
		assert_false(outcome.complete);
		expect_other_chunks(sample, &outcome, holes[i][0]);
		buffer_free(&outcome.text);
		buffer_free(&file);
	}
}

static void test_a_trace_appended_to_a_cut_one_is_whole(void **state)
{
	const struct specimen *cut = *state;
	struct capture_info info = test_capture;
	struct specimen appended = { 0 };

	info.host = "n2";
	make_sample(&appended, &info);
	for (size_t size = cut->offsets[4]; size < cut->offsets[5]; size += 7) {
		struct buffer file = { 0 };
		struct outcome outcome;

		buffer_add(&file, cut->file.data, size);
		add_blocks(&file, &appended, 0, BLOCKS);
		outcome = read_bytes(file.data, file.size);
		assert_int_equal(outcome.events, (4 + BLOCKS) * EVENTS_PER_BLOCK);
		assert_false(outcome.complete);
		buffer_free(&outcome.text);
		buffer_free(&file);
	}
	free_sample(&appended);
}

static void test_a_later_format_is_refused_by_name(void **state)
{
	uint8_t header[BLOCK_HEADER_SIZE];
	struct trace_reader *reader;
	struct scratch file;
	struct error err;

	block_encode(&(struct block){ .version = 2 }, header);
	file = scratch_holding(header, sizeof(header));
	assert_true(trace_reader_open(&reader, &(const char *){ file.path }, 1, &err) < 0);
	assert_non_null(strstr(err.text, "trace format 2"));
	scratch_close(&file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_cut_at_any_byte_gives_every_whole_block),
		cmocka_unit_test(test_damage_to_any_byte_is_noticed_and_costs_at_most_a_chunk),
		cmocka_unit_test(test_any_run_of_chunks_is_a_trace),
		cmocka_unit_test(test_chunks_out_of_order_or_repeated_are_read_once_and_in_order),
		cmocka_unit_test(test_a_missing_block_or_chunk_is_noticed),
		cmocka_unit_test(test_a_trace_appended_to_a_cut_one_is_whole),
		cmocka_unit_test(test_a_later_format_is_refused_by_name),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
