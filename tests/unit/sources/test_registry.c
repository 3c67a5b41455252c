/* The registry of sources, and what a value of -t asks for. */
#include "sources/registry.h"
#include "unit.h"

static void test_a_source_is_named_only_by_its_own_name(void **state)
{
	assert_true(sources_named("verbs") & SOURCE_BIT(SOURCE_VERBS));
	assert_true(sources_named("default, VERBS") & SOURCE_BIT(SOURCE_VERBS));
	assert_true(sources_named("-verbs,verbs") & SOURCE_BIT(SOURCE_VERBS));
	assert_false(sources_named("default") & SOURCE_BIT(SOURCE_VERBS));
	assert_false(sources_named("-sched") & SOURCE_BIT(SOURCE_VERBS));
	assert_false(sources_named("verbs-poll") & SOURCE_BIT(SOURCE_VERBS));
	assert_false(sources_named("verbs,-verbs,default") & SOURCE_BIT(SOURCE_VERBS));
}

static void test_sources_add_up_and_take_away(void **state)
{
	struct error err;
	uint32_t sources;

	assert_int_equal(sources_parse("cuda,-cuda-runtime, osrt", &sources, &err), 0);
	assert_int_equal(sources, SOURCE_BIT(SOURCE_PROCESS) | SOURCE_BIT(SOURCE_CUDA_DRIVER) |
					  SOURCE_BIT(SOURCE_SYSCALL));
	assert_int_equal(sources_parse("-sched", &sources, &err), 0);
	assert_int_equal(sources, sources_default() & ~SOURCE_BIT(SOURCE_SCHED));
	assert_true(sources_parse("cuda,ncl", &sources, &err) < 0);
	assert_non_null(strstr(err.text, "Did you mean 'nccl'?"));
}

static void test_every_table_names_the_source_that_lists_it(void **state)
{
	for (enum source_id id = 0; id < SOURCE_COUNT; id++) {
		for (size_t i = 0; i < SOURCE_TABLES && source_registry[id]->tables[i]; i++)
			assert_int_equal(source_registry[id]->tables[i]->source, id);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_source_is_named_only_by_its_own_name),
		cmocka_unit_test(test_sources_add_up_and_take_away),
		cmocka_unit_test(test_every_table_names_the_source_that_lists_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
