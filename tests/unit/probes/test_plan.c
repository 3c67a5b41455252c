/* From a table row to what BPF copies, and from the copied words back to fields. */
#include <string.h>

#include "base/memory.h"
#include "probes/abi.h"
#include "probes/plan.h"
#include "sources/cuda/cuda.h"
#include "sources/registry.h"
#include "unit.h"

static const struct api_library unknown_library = { .anchors = { -1, -1 } };

static void assert_places(enum abi abi, const struct api_param *params,
			  const struct abi_place *expected, size_t count)
{
	struct abi_cursor cursor = { 0 };

	for (size_t i = 0; i < count; i++) {
		struct abi_place place = abi_next(abi, &cursor, &params[i]);

		assert_int_equal(place.on_stack, expected[i].on_stack);
		assert_int_equal(place.offset, expected[i].offset);
	}
}

static void test_a_dim3_takes_two_registers(void **state)
{
	const struct api_param launch[] = { PTR(FIELD_FUNCTION),      DIM3(FIELD_GRID_X),
					    DIM3(FIELD_BLOCK_X),      SKIP,
					    SIZE(FIELD_SHARED_BYTES), PTR(FIELD_STREAM) };
	const struct abi_place x86[] = { { false, 0 },	{ false, 8 }, { false, 24 },
					 { false, 40 }, { true, 8 },  { true, 16 } };
	const struct abi_place arm[] = { { false, 0 },	{ false, 8 },  { false, 24 },
					 { false, 40 }, { false, 48 }, { false, 56 } };

	assert_places(ABI_X86_64, launch, x86, ARRAY_SIZE(launch));
	assert_places(ABI_ARM64, launch, arm, ARRAY_SIZE(launch));
}

static void test_a_large_struct_takes_no_register_on_x86_and_one_on_arm(void **state)
{
	const struct api_param init[] = { PTR(FIELD_COMM), INT(FIELD_COMM_SIZE), SKIP_BLOCK(128),
					  INT(FIELD_COMM_RANK) };
	const struct abi_place x86[] = { { false, 0 }, { false, 8 }, { true, 8 }, { false, 16 } };
	const struct abi_place arm[] = { { false, 0 }, { false, 8 }, { false, 16 }, { false, 24 } };

	assert_places(ABI_X86_64, init, x86, ARRAY_SIZE(init));
	assert_places(ABI_ARM64, init, arm, ARRAY_SIZE(init));
}

static void test_every_row_of_every_table_fits_a_record(void **state)
{
	const struct api_library anchored = { .anchors = { 4096, 8192 } };
	struct call_plan plan;
	struct error err;

	for (size_t t = 0; t < (size_t)SOURCE_COUNT * SOURCE_TABLES; t++) {
		const struct source *source = source_registry[t / SOURCE_TABLES];
		const struct api_table *table = source->tables[t % SOURCE_TABLES];

		for (size_t i = 0; table && i < table->count; i++) {
			if (plan_build(&plan, source->name, table, &table->functions[i], &anchored,
				       &err) < 0)
				fail_msg("%s", err.text);
			assert_in_range(plan.spec.word_count, 0, CALL_WORDS);
		}
	}
	assert_true(cuda_runtime_table.count + cuda_driver_table.count >= 120);
}

/* What the BPF program does with a spec, on this process's own memory. */
static void run_fetches(const struct call_spec *spec, struct call_record *record)
{
	for (const struct call_fetch *fetch = spec->fetches;
	     fetch < spec->fetches + spec->fetch_count; fetch++)
		memcpy(&record->words[fetch->to],
		       (char *)(uintptr_t)record->words[fetch->from] + fetch->offset, fetch->size);
}

static const struct api_function example = {
	"example_v2",
	CATEGORY_COPY,
	GROUP_HOT,
	END_RETURN,
	{ OUT_PTR(FIELD_HANDLE), SKIP, MEMBER(FIELD_BYTES, VALUE_UINT, 8, 0),
	  MEMBER(FIELD_BYTES, VALUE_UINT, 4, 12), CONSTANT(FIELD_BYTES, 4), INT(FIELD_VALUE),
	  MEMBER_AT(FIELD_COMM_RANK, VALUE_INT, 4, 0, 0), PTR(PRIVATE_FIELD(0)) },
};

static struct event decode_example(struct call_plan *plan, uint64_t result, uint8_t flags)
{
	const uint32_t extent[] = { 100, 0, 7, 3 };
	const uint64_t made = 0xabc;
	struct call_record record = { .head.flags = flags,
				      .result = result,
				      .words = { (uintptr_t)&made, (uintptr_t)extent,
						 0xdeadbeeffffffffe, 0x99 } };
	struct event event;

	assert_int_equal(plan_build(plan, cuda_runtime_source.name, &cuda_runtime_table, &example,
				    &unknown_library, NULL),
			 0);
	run_fetches(&plan->spec, &record);
	plan_decode(plan, &record, NULL, &event);
	return event;
}

static void test_fields_come_from_registers_members_and_products(void **state)
{
	struct call_plan plan;
	struct event event = decode_example(&plan, 0, 0);

	assert_string_equal(event.type->name, "example");
	assert_int_equal(event_int(&event, FIELD_HANDLE, 0), 0xabc);
	assert_int_equal(event_int(&event, FIELD_BYTES, 0), 100 * 3 * 4);
	assert_int_equal(event_int(&event, FIELD_VALUE, 0), -2);
	assert_false(event_has(&event, FIELD_COMM_RANK));
	assert_int_equal(plan_field(&plan, PRIVATE_FIELD(0)), event.type->field_count);
	assert_int_equal(event.values[plan_field(&plan, PRIVATE_FIELD(0))].u, 0x99);
}

static void test_a_failed_or_open_call_has_no_output(void **state)
{
	struct call_plan plan;
	struct event event = decode_example(&plan, 2, 0);

	assert_int_equal(event_int(&event, FIELD_RET, -1), 2);
	assert_int_equal(event_int(&event, FIELD_HANDLE, -1), -1);
	event = decode_example(&plan, 0, RECORD_OPEN);
	assert_int_equal(event_int(&event, FIELD_RET, -1), -1);
	assert_int_equal(event_int(&event, FIELD_HANDLE, -1), -1);
	assert_int_equal(event_int(&event, FIELD_BYTES, -1), 1200);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_dim3_takes_two_registers),
		cmocka_unit_test(test_a_large_struct_takes_no_register_on_x86_and_one_on_arm),
		cmocka_unit_test(test_every_row_of_every_table_fits_a_record),
		cmocka_unit_test(test_fields_come_from_registers_members_and_products),
		cmocka_unit_test(test_a_failed_or_open_call_has_no_output),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
