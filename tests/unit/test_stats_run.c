/* Summaries by rank that outgrow their memory, against the same with all the room they need. */
#include "analysis/stats/run.h"
#include "unit.h"

#define RANKS 40
#define EVENTS 200000

struct printed {
	struct rows rows;
	struct buffer text;
	int passes;
};

static void print_row(struct rows *rows, const struct cell *cells, size_t count)
{
	struct buffer *text = &((struct printed *)rows)->text;

	for (const struct cell *cell = cells; cell < cells + count; cell++) {
		if (cell->kind == CELL_TEXT)
			buffer_add_text(text, cell->text);
		else if (cell->kind != CELL_UNKNOWN)
			buffer_printf(text, "%g ",
				      cell->kind == CELL_REAL ? cell->real : (double)cell->integer);
	}
	buffer_add_text(text, "\n");
}

/* The first process has no rank. */
static void feed(struct stats_run *run, struct printed *printed)
{
	static const char *const kernels[] = { "gemm", "softmax", "layer_norm" };
	static const struct field fields[] = { FIELD(FIELD_KERNEL, VALUE_TEXT) };
	struct event_type launch = { KIND_CALL, "cudaLaunchKernel", "cuda-runtime", CATEGORY_LAUNCH,
				     EVENT_FIELDS(fields) };
	uint64_t seed = 1;

	event_type_bind(&launch);
	for (int i = 0; i < EVENTS; i++) {
		uint32_t index = random_next(&seed) % (RANKS + 1);
		struct process process = { index, .rank = (int32_t)index - 1 };
		struct thread thread = { index, .process = &process };
		struct event event = { &launch, .thread = &thread, .ts = i };

		event.dur = (int64_t)(random_next(&seed) % 100000);
		event_set_text(&event, FIELD_KERNEL, kernels[i % 3]);
		stats_run_add(run, &event);
	}
	printed->passes++;
}

static void summarize(struct printed *printed, size_t memory_limit)
{
	const struct stats_report *reports[] = { &cuda_api_sum_report, &cuda_launch_sum_report };
	static struct model model;
	struct stats_run run = { &model, .by_rank = true, .memory_limit = memory_limit };

	*printed = (struct printed){ { print_row, .by_rank = true } };
	for (size_t i = 0; i < ARRAY_SIZE(reports); i++)
		stats_run_include(&run, reports[i], NULL);
	feed(&run, printed);
	for (size_t i = 0; i < ARRAY_SIZE(reports); i++) {
		while (!stats_run_finish(&run, reports[i], &printed->rows))
			feed(&run, printed);
	}
	stats_run_free(&run);
	buffer_free(&printed->rows.notes);
}

static void test_ranks_that_do_not_fit_get_further_passes_and_the_same_rows(void **state)
{
	struct printed roomy, tight;

	summarize(&roomy, SIZE_MAX);
	summarize(&tight, 250000);
	assert_int_equal(roomy.passes, 1);
	assert_int_equal(roomy.rows.row_count, (RANKS + 1) * (1 + 3));
	assert_in_range(tight.passes, 3, 10);
	assert_string_equal(buffer_text(&tight.text), buffer_text(&roomy.text));
	buffer_free(&roomy.text);
	buffer_free(&tight.text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_ranks_that_do_not_fit_get_further_passes_and_the_same_rows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
