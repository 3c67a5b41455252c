/* The parsers of nvidia-smi's CSV and of the driver's Xid messages, on lines in their formats. */
#include "base/memory.h"
#include "sources/hardware/gpu_text.h"
#include "unit.h"

#define ABSENT (-1)

static const char reading[] =
	"3, 00000000:3B:00.0, 0x0000000000000044, 97, 41, 70123, 81559, 1410, 2619, 612.35, 700.00, 88, 2, Yes, No, Drain P2P";

static void test_a_reading_is_converted_to_plain_units(void **state)
{
	struct gpu_parser parser = { 0 };
	struct event event;

	assert_true(gpu_parse_reading(&parser, reading, &event));
	assert_string_equal(event_text(&event, FIELD_DEVICE, ""), "3");
	assert_string_equal(event_text(&event, FIELD_PCI, ""), "0000:3b:00");
	assert_string_equal(event_text(&event, FIELD_THROTTLE, ""),
			    "sw_power_cap,hw_thermal_slowdown");
	assert_int_equal(event_int(&event, FIELD_UTILIZATION, ABSENT), 97);
	assert_int_equal(event_int(&event, FIELD_MEMORY_USED, ABSENT), INT64_C(70123) << 20);
	assert_int_equal(event_int(&event, FIELD_POWER_MW, ABSENT), 612350);
	assert_int_equal(event_int(&event, FIELD_TEMPERATURE, ABSENT), 88);
	assert_int_equal(event_int(&event, FIELD_ECC_UNCORRECTED, ABSENT), 2);
	assert_int_equal(event_int(&event, FIELD_REMAP_PENDING, ABSENT), 1);
	assert_int_equal(event_int(&event, FIELD_REMAP_FAILED, ABSENT), 0);
	assert_string_equal(event_text(&event, FIELD_RECOVERY_ACTION, ""), "Drain P2P");
	gpu_parser_free(&parser);
}

static void test_what_a_gpu_cannot_tell_is_absent(void **state)
{
	static const char line[] =
		"0, [GPU is lost], [N/A], [N/A], [Not Supported], 0, 16384, 210, 405, [Unknown Error], N/A, 30, [N/A], Not Supported, [N/A], N/A";
	struct gpu_parser parser = { 0 };
	struct event event;

	assert_true(gpu_parse_reading(&parser, line, &event));
	assert_null(event_text(&event, FIELD_PCI, NULL));
	assert_null(event_text(&event, FIELD_THROTTLE, NULL));
	assert_int_equal(event_int(&event, FIELD_UTILIZATION, ABSENT), ABSENT);
	assert_int_equal(event_int(&event, FIELD_POWER_LIMIT_MW, ABSENT), ABSENT);
	assert_int_equal(event_int(&event, FIELD_MEMORY_USED, ABSENT), 0);
	assert_int_equal(event_int(&event, FIELD_REMAP_PENDING, ABSENT), ABSENT);
	assert_null(event_text(&event, FIELD_RECOVERY_ACTION, NULL));
	gpu_parser_free(&parser);
}

static void test_other_lines_are_refused(void **state)
{
	static const char *const lines[] = {
		"",
		",,,,,,,,,,,",
		"No devices were found",
		"0, 00000000:3B:00.0, 0x0, 97",
		"0, 00000000:3B:00.0, 0x0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14",
		"NVRM: Xid (",
		"NVRM: Xid (PCI:0000:3b:00): ",
		"NVRM: Xid (PCI:nowhere): 13, text",
		"nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): ",
		"nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): 20034, Severity 1 Engine instance 30",
		"nvidia-nvswitch0: SXid (PCI:0000:c1:00.0): 20034, Data {0x10000000, 0x00000000}",
	};
	struct gpu_parser parser = { 0 };
	struct event event;

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		assert_false(gpu_parse_reading(&parser, lines[i], &event));
		assert_false(gpu_parse_xid(&parser, lines[i], &event));
		assert_false(gpu_parse_sxid(&parser, lines[i], &event));
		assert_false(gpu_parse_refusal(&parser, lines[i]));
	}
}

static void test_an_xid_names_its_gpu_by_index_once_that_is_known(void **state)
{
	static const char lost[] =
		"4,912,77,-;NVRM: Xid (PCI:0000:3b:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.\n";
	static const char fault[] =
		"4,913,78,-;NVRM: Xid (0000:3b:00): 31, pid=4242, name=python, MMU Fault\n SUBSYSTEM=pci\n";
	struct gpu_parser parser = { 0 };
	struct event event;

	assert_true(gpu_parse_xid(&parser, lost, &event));
	assert_string_equal(event_text(&event, FIELD_DEVICE, ""), "0000:3b:00");
	assert_int_equal(event_int(&event, FIELD_XID, ABSENT), 79);
	assert_int_equal(event_int(&event, FIELD_PID, ABSENT), ABSENT);

	assert_true(gpu_parse_reading(&parser, reading, &event));
	assert_true(gpu_parse_xid(&parser, fault, &event));
	assert_string_equal(event_text(&event, FIELD_DEVICE, ""), "3");
	assert_int_equal(event_int(&event, FIELD_PID, ABSENT), 4242);
	assert_string_equal(event_text(&event, FIELD_MESSAGE, ""),
			    "pid=4242, name=python, MMU Fault");
	gpu_parser_free(&parser);
}

static void test_an_sxid_names_its_switch_and_says_whether_it_is_fatal(void **state)
{
	static const char fatal[] =
		"3,9,7,-;nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault Up\n";
	static const char mild[] =
		"nvidia-nvswitch0: SXid (PCI:0000:c3:00.0): 12028, Non-fatal, Link 32";
	struct gpu_parser parser = { 0 };
	struct event event;

	assert_true(gpu_parse_sxid(&parser, fatal, &event));
	assert_string_equal(event_text(&event, FIELD_DEVICE, ""), "nvswitch3");
	assert_string_equal(event_text(&event, FIELD_PCI, ""), "0000:05:00");
	assert_string_equal(event_text(&event, FIELD_MESSAGE, ""), "Fatal, Link 30 LTSSM Fault Up");
	assert_int_equal(event_int(&event, FIELD_SXID, ABSENT), 20034);
	assert_int_equal(event_int(&event, FIELD_FATAL, ABSENT), 1);
	assert_true(gpu_parse_sxid(&parser, mild, &event));
	assert_int_equal(event_int(&event, FIELD_FATAL, ABSENT), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_reading_is_converted_to_plain_units),
		cmocka_unit_test(test_what_a_gpu_cannot_tell_is_absent),
		cmocka_unit_test(test_other_lines_are_refused),
		cmocka_unit_test(test_an_xid_names_its_gpu_by_index_once_that_is_known),
		cmocka_unit_test(test_an_sxid_names_its_switch_and_says_whether_it_is_fatal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
