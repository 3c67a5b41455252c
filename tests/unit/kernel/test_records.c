/* The small steps between the kernel and an event: where to probe, paths, and order. */
#include <linux/magic.h>
#include <string.h>

#include "kernel/merge.h"
#include "kernel/paths.h"
#include "kernel/rings.h"
#include "target/prologue.h"
#include "unit.h"

#define SKIPPED(code) prologue_skip_x86((const uint8_t *)(code), sizeof(code) - 1)
#define ENDBR "\xf3\x0f\x1e\xfa"
#define CMP_GLOBAL "\x81\x3d\x01\x02\x03\x04\x00\xba\x1c\x32"

static void test_a_probe_moves_only_over_known_code_to_an_emulated_instruction(void **state)
{
	assert_int_equal(SKIPPED("\x55\x48\x89\xe5"), 0);
	assert_int_equal(SKIPPED(ENDBR "\x41\x57"), 4);
	assert_int_equal(SKIPPED(CMP_GLOBAL "\x74\x05"), 10);
	assert_int_equal(SKIPPED(ENDBR CMP_GLOBAL "\x0f\x84\x00\x00\x00\x00"), 14);
	assert_int_equal(SKIPPED(ENDBR "\x48\x83\xec\x08\x55\x53"), 0); /* sub $8, %rsp */
	assert_int_equal(SKIPPED("\x48\x89\xf7\x55\x53"), 0);		/* mov %rsi, %rdi */
	assert_int_equal(SKIPPED(CMP_GLOBAL), 0);
}

static void test_a_probe_passes_a_write_only_to_a_register_that_it_does_not_read(void **state)
{
	const uint8_t load_fourth[] = { 0x8b, 0x4a, 0x10, 0x85, 0xc9, 0x74, 0x71 };
	const uint8_t store[] = { 0x89, 0x4a, 0x10, 0x85, 0xc9, 0x74, 0x71 };

	assert_int_equal(prologue_skip_unread_x86(load_fourth, sizeof(load_fourth), 0x5), 5);
	assert_int_equal(prologue_skip_unread_x86(load_fourth, sizeof(load_fourth), 0x9), 0);
	assert_int_equal(prologue_skip_unread_x86(store, sizeof(store), 0x1), 0);
}

static void assert_path(const char *names, size_t size, bool rooted, uint32_t magic,
			const char *expected)
{
	struct reversed_path path = { 77, magic, (uint16_t)size, rooted };
	char text[PATH_TEXT_SIZE];

	memcpy(path.names, names, size);
	assert_string_equal(path_text(&path, text), expected);
}

static void test_paths_read_as_in_proc(void **state)
{
	assert_path("c\0b\0a", 6, true, EXT4_SUPER_MAGIC, "/a/b/c");
	assert_path("", 0, true, EXT4_SUPER_MAGIC, "/");
	assert_path("c\0b", 4, false, EXT4_SUPER_MAGIC, ".../b/c");
	assert_path("", 1, false, PIPEFS_MAGIC, "pipe:[77]");
	assert_path("[eventfd]", 10, false, ANON_INODE_FS_MAGIC, "anon_inode:[eventfd]");
}

static void test_records_come_out_once_and_in_order_across_batches(void **state)
{
	const uint64_t rounds = 50, per_round = 200, span = 1000;
	uint64_t seed = 1, seen = 0, previous = 0;
	struct buffer batch = { 0 };
	struct merge merge = { 0 };
	const struct record *record;
	size_t size;

	for (uint64_t round = 1; round <= rounds; round++) {
		batch.size = 0;
		/* Some end after the batch was begun, and so must wait for the next. */
		for (uint64_t i = 0; i < per_round; i++) {
			struct rename_record made = { .head.time =
							      (round - 1) * span + 1 +
							      random_next(&seed) % (2 * span) };

			made.head.detail = sizeof(made.head) + i % COMM_SIZE;
			batch_add(&batch, &made, made.head.detail);
		}
		merge_add(&merge, &batch);
		while ((record = merge_next(&merge, round == rounds ? UINT64_MAX : round * span,
					    &size))) {
			assert_true(record->time >= previous);
			assert_int_equal(size, record->detail);
			previous = record->time;
			seen++;
		}
		merge_hold(&merge);
	}
	assert_int_equal(seen, rounds * per_round);
	merge_free(&merge);
	buffer_free(&batch);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			test_a_probe_moves_only_over_known_code_to_an_emulated_instruction),
		cmocka_unit_test(
			test_a_probe_passes_a_write_only_to_a_register_that_it_does_not_read),
		cmocka_unit_test(test_paths_read_as_in_proc),
		cmocka_unit_test(test_records_come_out_once_and_in_order_across_batches),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
