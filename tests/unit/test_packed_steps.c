/* Steps that are packed read back as they were, and a budget drops only the earliest. */
#include "base/select.h"
#include "job/model.h"
#include "unit.h"

#define STEPS 200

static struct site sites[300];

static int64_t random_time(uint64_t *seed)
{
	static const int64_t edges[] = { 0, 0, 0, -1, INT64_MAX, INT64_MIN };
	uint64_t choice = random_next(seed) % 12;

	return choice < ARRAY_SIZE(edges) ? edges[choice]
					  : (int64_t)(random_next(seed) >> 4 * choice);
}

/* The last step has too many shares to be packed. */
static void fill(struct step_history *history)
{
	uint64_t seed = 7;

	for (int number = 0; number < STEPS; number++) {
		struct step *step = vec_add(&history->steps);
		struct step_times *times = step_edit(step);
		size_t shares = number == STEPS - 1 ? MOST_PACKED_SHARES + 1 : number % 20;

		step->number = number;
		times->inside = number % 2 ? xcalloc(TIME_PARTS, sizeof(int64_t)) : NULL;
		for (enum time_part part = 0; part < TIME_PARTS; part++) {
			times->parts[part] = part == TIME_GC ? 0 : random_time(&seed);
			if (times->inside)
				times->inside[part] = random_time(&seed);
		}
		times->phases[number % PHASES] = (float)random_time(&seed);
		while (times->shares.count < shares)
			*vec_add(&times->shares) =
				(struct share){ &sites[random_next(&seed) % ARRAY_SIZE(sites)],
						random_time(&seed) };
	}
}

static void assert_same_times(const struct step *step, const struct step_times *wanted)
{
	struct unpacked_times room;
	const struct step_times *times = step_read(step, &room);

	assert_memory_equal(times->parts, wanted->parts, sizeof(times->parts));
	assert_memory_equal(times->phases, wanted->phases, sizeof(times->phases));
	for (enum time_part part = 0; part < TIME_PARTS; part++)
		assert_int_equal(step_part(step, part), wanted->parts[part]);
	assert_int_equal(times->inside != NULL, wanted->inside != NULL);
	if (wanted->inside)
		assert_memory_equal(times->inside, wanted->inside, sizeof(times->parts));
	assert_int_equal(times->shares.count, wanted->shares.count);
	if (wanted->shares.count)
		assert_memory_equal(times->shares.items, wanted->shares.items,
				    wanted->shares.count * sizeof(struct share));
}

/* Returns how many steps were kept. */
static size_t pack_within(size_t bytes)
{
	struct step_history history = { 0 }, twin = { 0 };
	struct model *model = xcalloc(1, sizeof(*model));
	size_t kept;

	fill(&history);
	fill(&twin);
	history_pack(model, &history, bytes);
	kept = history.steps.count;
	assert_int_equal(history.dropped + kept, STEPS);
	assert_int_equal(history.absent_parts & ((1U << TIME_PARTS) - 1), 1U << TIME_GC);
	for (size_t i = 0; i < kept; i++) {
		const struct step *step = &history.steps.items[i];

		assert_int_equal(step->number, history.dropped + i);
		assert_int_equal(step->is_packed, i + 1 < kept);
		assert_same_times(step, twin.steps.items[step->number].times);
	}
	history_free(model, &history);
	history_free(model, &twin);
	model_free(model);
	free(model);
	return kept;
}

static void test_packed_steps_read_back_as_they_were(void **state)
{
	assert_int_equal(pack_within(SIZE_MAX), STEPS);
}

static void test_a_budget_keeps_the_latest_steps_and_never_too_few(void **state)
{
	assert_in_range(pack_within(32768), 33, STEPS - 1);
	assert_int_equal(pack_within(0), 32);
}

static void test_selecting_finds_what_a_stable_sort_would(void **state)
{
	enum {
		COUNT = 60,
		KEYS = 6
	};
	struct keyed items[COUNT], found;

	for (size_t place = 0; place < COUNT; place++) {
		for (size_t i = 0; i < COUNT; i++)
			items[i] = (struct keyed){ -(int64_t)(i % KEYS), i };
		found = select_place(items, COUNT, place);
		assert_int_equal(found.index,
				 place % (COUNT / KEYS) * KEYS + KEYS - 1 - place / (COUNT / KEYS));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_packed_steps_read_back_as_they_were),
		cmocka_unit_test(test_a_budget_keeps_the_latest_steps_and_never_too_few),
		cmocka_unit_test(test_selecting_finds_what_a_stable_sort_would),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
