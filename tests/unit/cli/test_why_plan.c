/* When `why` answers, given a series of reports. */
#include "base/clock.h"
#include "cli/why_plan.h"
#include "unit.h"

struct scene {
	struct why_plan plan;
	struct report report;
	bool still_to_come;
};

static int set_up(void **state)
{
	struct scene *scene = *state = xcalloc(1, sizeof(*scene));
	struct step_table *table = vec_add(&scene->report.tables);

	(void)vec_add(&table->rows);
	scene->plan.hang_after = 2 * NS_PER_S;
	scene->report.verdict = VERDICT_HEALTHY;
	return 0;
}

static int tear_down(void **state)
{
	report_free(&((struct scene *)*state)->report);
	free(*state);
	return 0;
}

static struct finding *find(struct scene *scene, const char *rule, const char *cause)
{
	struct finding *finding = vec_add(&scene->report.findings);

	*finding = (struct finding){ rule, SEVERITY_WARNING, cause, .where = "" };
	scene->report.verdict = VERDICT_PROBLEM;
	return finding;
}

static void doubt(struct scene *scene, const char *check)
{
	*vec_add(&scene->report.unjudged) = (struct unjudged){ check, .decisive = true };
}

static enum why_move at(struct scene *scene, int64_t seconds, size_t steps)
{
	scene->report.tables.items[0].rows.items[0].steps = steps;
	return why_plan_next(&scene->plan, &scene->report, seconds * NS_PER_S,
			     scene->still_to_come);
}

static void test_an_all_clear_takes_both_time_and_steps(void **state)
{
	assert_int_equal(at(*state, 3, 500), WHY_WATCH);
	assert_int_equal(at(*state, 20, 9), WHY_WATCH);
	assert_int_equal(at(*state, 21, 17), WHY_ANSWER);
}

static void test_a_slow_rank_must_stay_the_same_one(void **state)
{
	struct finding *finding = find(*state, "straggler", "sleep");

	assert_int_equal(at(*state, 1, 12), WHY_WATCH);
	finding->rank = 3;
	assert_int_equal(at(*state, 2, 24), WHY_WATCH);
	assert_int_equal(at(*state, 3, 36), WHY_ANSWER);
}

static void test_a_job_that_has_gone_quiet_is_not_answered_as_slow(void **state)
{
	find(*state, "straggler", "sleep");
	doubt(*state, "hang");
	assert_int_equal(at(*state, 1, 50), WHY_WATCH);
	assert_int_equal(at(*state, 9, 50), WHY_WATCH);
}

static void test_a_hang_is_watched_first_and_a_busy_rank_is_waited_for(void **state)
{
	struct finding *finding = find(*state, "hang", "rank_stuck");

	assert_int_equal(at(*state, 1, 0), WHY_WATCH);
	assert_int_equal(at(*state, 2, 0), WHY_ANSWER);
	finding->cause = "rank_busy";
	assert_int_equal(at(*state, 20, 50), WHY_WATCH);
}

static void test_a_late_node_is_waited_for_only_if_ranks_are_missing(void **state)
{
	((struct scene *)*state)->still_to_come = true;
	find(*state, "hang", "rank_stuck");
	assert_int_equal(at(*state, 3, 0), WHY_ANSWER);
	doubt(*state, "all");
	assert_int_equal(at(*state, 3, 0), WHY_WATCH);
}

static void test_it_looks_closer_once_even_if_that_finds_no_site(void **state)
{
	struct finding *finding = find(*state, "sync_heavy", "synchronisation");

	*vec_add(&finding->sites) = (struct site_cost){ "cudaStreamSynchronize", "" };
	assert_int_equal(at(*state, 1, 10), WHY_LOOK_CLOSER);
	assert_int_equal(at(*state, 2, 12), WHY_LOOK_CLOSER);
	assert_int_equal(at(*state, 3, 18), WHY_ANSWER);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_an_all_clear_takes_both_time_and_steps),
		TEST(test_a_slow_rank_must_stay_the_same_one),
		TEST(test_a_job_that_has_gone_quiet_is_not_answered_as_slow),
		TEST(test_a_hang_is_watched_first_and_a_busy_rank_is_waited_for),
		TEST(test_a_late_node_is_waited_for_only_if_ranks_are_missing),
		TEST(test_it_looks_closer_once_even_if_that_finds_no_site),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
