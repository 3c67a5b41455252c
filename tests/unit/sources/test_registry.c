/* What a value of -t asks for by name. */
#include "sources/registry.h"
#include "unit.h"

static void test_a_source_is_named_only_by_its_own_name(void **state)
{
	assert_true(sources_list_names("verbs", SOURCE_VERBS));
	assert_true(sources_list_names("default, VERBS", SOURCE_VERBS));
	assert_true(sources_list_names("-verbs,verbs", SOURCE_VERBS));
	assert_false(sources_list_names("default", SOURCE_VERBS));
	assert_false(sources_list_names("-sched", SOURCE_VERBS));
	assert_false(sources_list_names("verbs-poll", SOURCE_VERBS));
	assert_false(sources_list_names("verbs,-verbs,default", SOURCE_VERBS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_source_is_named_only_by_its_own_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
