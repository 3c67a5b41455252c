/* The statistics behind the summaries, against a plain computation over all the values. */
#include <math.h>

#include "analysis/timing.h"
#include "base/memory.h"
#include "unit.h"

static int ascending(const void *a, const void *b)
{
	return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

static void check(size_t count, int64_t base, uint64_t spread)
{
	int64_t *values = xcalloc(count, sizeof(*values)), total = 0;
	size_t low = (count - 1) / 2, high = count / 2;
	double median, squares = 0, deviation;
	struct timing timing = { 0 };
	uint64_t seed = count;

	for (size_t i = 0; i < count; i++) {
		values[i] = base + (int64_t)(random_next(&seed) % spread >> random_next(&seed) % 8);
		total += values[i];
		timing_add(&timing, values[i]);
	}
	qsort(values, count, sizeof(*values), ascending);
	for (size_t i = 0; i < count; i++)
		squares += pow((double)values[i] - (double)total / (double)count, 2);
	deviation = count > 1 ? sqrt(squares / (double)(count - 1)) : 0;
	median = (double)(values[low] + values[high]) / 2;

	assert_int_equal(timing.total, total);
	assert_int_equal(timing.min, values[0]);
	assert_int_equal(timing.max, values[count - 1]);
	assert_true(fabs(timing_deviation(&timing) - deviation) <= 1e-3 * deviation);
	assert_true(fabs(timing_median(&timing) - median) <=
		    (count > TIMING_EXACT) * 0.01 * median);
	timing_free(&timing);
	free(values);
}

static void test_statistics_match_at_every_scale(void **state)
{
	static const size_t counts[] = { 1, 2, 7, TIMING_EXACT, TIMING_EXACT + 1, 20000 };

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		check(counts[i], 0, 50);
		check(counts[i], 2000, 300);
		check(counts[i], 0, UINT64_C(1) << 40);
		check(counts[i], 10000000000, 100);
	}
}

static void test_absurd_durations_saturate(void **state)
{
	struct timing timing = { 0 };

	for (int i = 0; i < 1000; i++)
		timing_add(&timing, INT64_MAX);
	assert_int_equal(timing.total, INT64_MAX);
	assert_true(timing_median(&timing) == (double)INT64_MAX);
	timing_free(&timing);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_statistics_match_at_every_scale),
		cmocka_unit_test(test_absurd_durations_saturate),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
