/* Symbol names are the traced program's to choose. */
#include <string.h>

#include "base/buffer.h"
#include "base/memory.h"
#include "target/binary.h"
#include "unit.h"

static void add_reference(struct buffer *name, int number)
{
	static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";

	if (number >= 36)
		buffer_printf(name, "S%c%c_", digits[number / 36], digits[number % 36]);
	else
		buffer_printf(name, "S%c_", digits[number]);
}

/* f(A<B, B>, A<A<B, B>, A<B, B> >, ...): each parameter is twice as long as the one before. */
static void add_doublings(struct buffer *name, int count)
{
	buffer_add_text(name, "_Z1f1AI1BS0_E");
	for (int i = 1; i <= count; i++) {
		buffer_add_text(name, "S_I");
		add_reference(name, i);
		add_reference(name, i);
		buffer_add_text(name, "E");
	}
}

/* Frees the name. NULL stands for the name itself. */
static void check(struct buffer *name, const char *start)
{
	char *plain = demangle(buffer_text(name));

	if (start)
		assert_memory_equal(plain, start, strlen(start));
	else
		assert_string_equal(plain, buffer_text(name));
	free(plain);
	buffer_free(name);
}

static void test_a_name_of_kilobytes_is_demangled(void **state)
{
	struct buffer name = { 0 };

	add_doublings(&name, 8);
	while (name.size < 3000)
		buffer_add_text(&name, "PN2at6native14TensorIteratorE");
	check(&name, "f(A<B, B>, A<A<B, B>, A<B, B> >, ");
}

static void test_a_name_that_would_fill_memory_stays_as_it_is(void **state)
{
	struct buffer name = { 0 };

	add_doublings(&name, 60);
	check(&name, NULL);
}

static void test_few_parts_with_too_much_text_stay_as_they_are(void **state)
{
	struct buffer name = { 0 };

	buffer_printf(&name, "_Z1f4000A%03999d", 0);
	for (int i = 0; i < 1000; i++)
		buffer_add_text(&name, "S_");
	check(&name, NULL);
}

static void test_the_deepest_name_fits_the_stack(void **state)
{
	struct buffer name = { 0 };

	buffer_add_text(&name, "_Z1f");
	while (name.size < SYMBOL_NAME_LIMIT - 2)
		buffer_add_text(&name, "P");
	buffer_add_text(&name, "i");
	check(&name, NULL);
}

static void check_kernel(const char *symbol, const char *kernel)
{
	char *plain = demangle(symbol);

	assert_string_equal(plain, kernel);
	free(plain);
}

static void test_a_stub_is_named_after_its_kernel(void **state)
{
	check_kernel("_ZL36__device_stub__ZN2at4fillIfEEvPT_S1_Pff",
		     "void at::fill<float>(float*, float)");
	check_kernel("_Z25__device_stub__Z5scalePfiPfi", "scale(float*, int)");
	check_kernel("_ZN2at27__wrapper__device_stub_fillIfEEvRPT_",
		     "void at::fill<float>(float*&)");
	check_kernel("_ZN2at19__device_stub__fillEPf", "at::fill(float*)");
}

static void test_a_kernel_with_one_of_nvccs_lambdas_keeps_its_name(void **state)
{
	check_kernel("_ZL46__device_stub__ZN2at4fillIZ1fvEUnvdl0_E1_EEvT_R4Rand",
		     "at::fill<...>(Rand&)");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_name_of_kilobytes_is_demangled),
		cmocka_unit_test(test_a_name_that_would_fill_memory_stays_as_it_is),
		cmocka_unit_test(test_few_parts_with_too_much_text_stay_as_they_are),
		cmocka_unit_test(test_the_deepest_name_fits_the_stack),
		cmocka_unit_test(test_a_stub_is_named_after_its_kernel),
		cmocka_unit_test(test_a_kernel_with_one_of_nvccs_lambdas_keeps_its_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
