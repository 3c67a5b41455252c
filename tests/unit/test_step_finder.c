/* Steps from sequences of ranges. A capital begins a part and its small letter ends it. */
#include <ctype.h>
#include <string.h>

#include "base/buffer.h"
#include "trace/step_finder.h"
#include "unit.h"

static enum step_part part_of(char letter)
{
	static const char letters[] = {
		[PART_OTHER] = 'u',    [PART_DATALOADER] = 'd',	    [PART_FORWARD] = 'f',
		[PART_BACKWARD] = 'b', [PART_OPTIMIZER_STEP] = 'o', [PART_ZERO_GRAD] = 'z'
	};

	return (const char *)memchr(letters, tolower(letter), sizeof(letters)) - letters;
}

/* Time is the position in `script`. */
static void expect(const char *script, const char *expected)
{
	struct buffer found = { 0 };
	struct steps steps = { 0 };

	for (int time = 0; script[time]; time++) {
		enum step_part part = part_of(script[time]);

		if (isupper(script[time]) && steps_begin(&steps, part, time))
			buffer_printf(&found, "forward %d-%d ", (int)steps.forward_start, time);
		if (islower(script[time]) && steps_end(&steps, part, time)) {
			buffer_printf(&found, "step %d-%d ", (int)steps.start, time);
			steps_advance(&steps, time);
		}
	}
	assert_string_equal(buffer_text(&found), expected);
	buffer_free(&found);
}

static void steps_tile_the_time_from_the_first_batch(void **state)
{
	expect("UuDdFfZzBbOoDdFfZzBbOoDd", "step 2-11 step 11-21 ");
}

static void accumulation_and_several_optimizers_make_one_step(void **state)
{
	expect("FfBbFfBbOoOoFfBbOoOo", "step 0-9 step 9-17 ");
}

static void an_optimizer_that_wraps_another_makes_one_step(void **state)
{
	expect("FfBbOOooFfBbOOoo", "step 0-7 step 7-15 ");
}

static void a_backward_pass_may_run_inside_the_optimizer(void **state)
{
	expect("OFfBbFfBbo", "step 0-9 ");
}

static void without_any_backward_pass_each_optimizer_step_counts(void **state)
{
	expect("OoOo", "step 0-1 step 1-3 ");
}

static void an_unlabelled_forward_pass_is_inferred_once(void **state)
{
	expect("DdZzBBbbOoBbOo", "forward 1-4 step 0-9 forward 9-10 step 9-13 ");
}

static void a_prefetch_does_not_make_a_labelled_forward_pass_unlabelled(void **state)
{
	expect("DdFDdfBbOo", "step 0-9 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steps_tile_the_time_from_the_first_batch),
		cmocka_unit_test(accumulation_and_several_optimizers_make_one_step),
		cmocka_unit_test(an_optimizer_that_wraps_another_makes_one_step),
		cmocka_unit_test(a_backward_pass_may_run_inside_the_optimizer),
		cmocka_unit_test(without_any_backward_pass_each_optimizer_step_counts),
		cmocka_unit_test(an_unlabelled_forward_pass_is_inferred_once),
		cmocka_unit_test(a_prefetch_does_not_make_a_labelled_forward_pass_unlabelled),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
