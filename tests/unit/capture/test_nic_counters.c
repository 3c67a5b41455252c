/* The reader of network counters, on directories laid out as sysfs is. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "sources/nic_counters.h"
#include "unit.h"

#define MLX "infiniband/mlx5_0/ports/1/"
#define ABSENT (-1)

struct fixture {
	char root[32];
	VEC(char *) made;
	struct nic_reader reader;
	struct map events; /* of the last reading, by device */
	int64_t now;
};

static void keep(void *context, const struct event *event)
{
	struct fixture *fixture = context;
	struct event **slot = map_obtain_text(&fixture->events, event_text(event, "device", ""),
					      sizeof(*slot), NULL);

	assert_null(*slot);
	*slot = event_clone(event);
}

static void forget_events(struct fixture *fixture)
{
	struct event **event;

	map_for_each(event, &fixture->events)
		free(*event);
	map_clear(&fixture->events);
}

static void remove_all(struct fixture *fixture)
{
	while (fixture->made.count) {
		remove(fixture->made.items[--fixture->made.count]);
		free(fixture->made.items[fixture->made.count]);
	}
}

static int set_up(void **state)
{
	struct fixture *fixture = *state = xcalloc(1, sizeof(*fixture));

	snprintf(fixture->root, sizeof(fixture->root), "/tmp/sidelight-nic-XXXXXX");
	fixture->reader = (struct nic_reader){ fixture->root, keep, fixture };
	return !mkdtemp(fixture->root);
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	remove_all(fixture);
	rmdir(fixture->root);
	forget_events(fixture);
	nic_reader_free(&fixture->reader);
	vec_free(&fixture->made);
	free(fixture);
	return 0;
}

static void put(struct fixture *fixture, const char *name, const char *value)
{
	char *path = xasprintf("%s/%s", fixture->root, name);
	FILE *file;

	for (char *slash = path + strlen(fixture->root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		if (mkdir(path, 0700) == 0)
			*vec_add(&fixture->made) = xstrdup(path);
		*slash = '/';
	}
	*vec_add(&fixture->made) = path;
	file = fopen(path, "w");
	assert_non_null(file);
	fprintf(file, "%s\n", value);
	fclose(file);
}

static size_t read_all(struct fixture *fixture)
{
	forget_events(fixture);
	return nic_read(&fixture->reader, fixture->now += 1000);
}

static const struct event *event_of(const struct fixture *fixture, const char *device)
{
	struct event **event = map_find_text(&fixture->events, device);

	assert_non_null(event);
	return event ? *event : NULL;
}

static int64_t port_value(const struct fixture *fixture, const char *field)
{
	return event_integer(event_of(fixture, "mlx5_0/1"), field, ABSENT);
}

static const char *link_of(const struct fixture *fixture, const char *device)
{
	const struct event *event = event_of(fixture, device);
	int field = event_type_field(event->type, "link");

	return enum_name_of(event->type->fields[field].names, event->values[field].i);
}

static void test_words_become_bytes_and_related_counters_add_up(void **state)
{
	struct fixture *fixture = *state;

	put(fixture, MLX "state", "4: ACTIVE");
	put(fixture, MLX "rate", "400 Gb/sec (4X NDR)");
	put(fixture, MLX "counters/port_xmit_data", "10000000000");
	put(fixture, MLX "hw_counters/tx_bytes", "0");
	put(fixture, MLX "hw_counters/packet_seq_err", "5");
	put(fixture, MLX "hw_counters/local_ack_timeout_err", "7");
	put(fixture, MLX "hw_counters/np_cnp_sent", "1");
	assert_int_equal(read_all(fixture), 1);
	assert_int_equal(map_count(&fixture->events), 0);

	put(fixture, MLX "counters/port_xmit_data", "10000000250");
	put(fixture, MLX "hw_counters/tx_bytes", "1000");
	put(fixture, MLX "hw_counters/packet_seq_err", "6");
	put(fixture, MLX "hw_counters/local_ack_timeout_err", "10");
	read_all(fixture);
	assert_int_equal(port_value(fixture, "tx_bytes"), 1000);
	assert_int_equal(port_value(fixture, "retransmits"), 4);
	assert_int_equal(port_value(fixture, "congestion"), 0);
	assert_int_equal(port_value(fixture, "rx_bytes"), ABSENT);
	assert_int_equal(port_value(fixture, "speed_mbps"), 400000);
	assert_int_equal(event_of(fixture, "mlx5_0/1")->ts, 1000);
	assert_int_equal(event_of(fixture, "mlx5_0/1")->dur, 1000);
	assert_string_equal(link_of(fixture, "mlx5_0/1"), "up");
}

static void test_a_wrap_is_counted_through(void **state)
{
	struct fixture *fixture = *state;

	put(fixture, MLX "hw_counters/np_cnp_sent", "4294967290");
	put(fixture, MLX "hw_counters/rx_bytes", "18446744073709551610");
	read_all(fixture);
	put(fixture, MLX "hw_counters/np_cnp_sent", "4");
	put(fixture, MLX "hw_counters/rx_bytes", "94");
	read_all(fixture);
	assert_int_equal(port_value(fixture, "congestion"), 10);
	assert_int_equal(port_value(fixture, "rx_bytes"), 100);
	assert_int_equal(port_value(fixture, "reset"), false);
}

static void test_a_reset_counts_from_zero_even_where_it_looks_like_a_wrap(void **state)
{
	struct fixture *fixture = *state;

	put(fixture, MLX "counters/port_xmit_data", "5000000");
	put(fixture, MLX "hw_counters/np_cnp_sent", "4000000000");
	read_all(fixture);
	put(fixture, MLX "counters/port_xmit_data", "25");
	put(fixture, MLX "hw_counters/np_cnp_sent", "3");
	read_all(fixture);
	assert_int_equal(port_value(fixture, "tx_bytes"), 100);
	assert_int_equal(port_value(fixture, "congestion"), 3);
	assert_int_equal(port_value(fixture, "reset"), true);
}

static void test_a_saturated_counter_is_unknown_and_not_zero(void **state)
{
	struct fixture *fixture = *state;

	put(fixture, MLX "counters/symbol_error", "65530");
	read_all(fixture);
	put(fixture, MLX "counters/symbol_error", "65535");
	read_all(fixture);
	assert_int_equal(port_value(fixture, "errors"), 5);
	read_all(fixture);
	assert_int_equal(port_value(fixture, "errors"), ABSENT);
	assert_int_equal(port_value(fixture, "saturated"), true);
}

static void test_an_unreadable_file_loses_nothing_once_it_is_back(void **state)
{
	struct fixture *fixture = *state;

	put(fixture, MLX "counters/port_rcv_packets", "100");
	read_all(fixture);
	put(fixture, MLX "counters/port_rcv_packets", "N/A (no PMA)");
	put(fixture, MLX "state", "1: DOWN");
	read_all(fixture);
	assert_int_equal(port_value(fixture, "rx_packets"), ABSENT);
	assert_string_equal(link_of(fixture, "mlx5_0/1"), "down");
	put(fixture, MLX "counters/port_rcv_packets", "130");
	read_all(fixture);
	assert_int_equal(port_value(fixture, "rx_packets"), 30);
}

static void test_devices_come_and_go(void **state)
{
	struct fixture *fixture = *state;

	assert_int_equal(read_all(fixture), 0);
	put(fixture, MLX "counters/port_rcv_packets", "100");
	assert_int_equal(read_all(fixture), 1);
	remove_all(fixture);
	assert_int_equal(read_all(fixture), 0);
	assert_string_equal(link_of(fixture, "mlx5_0/1"), "gone");
	put(fixture, MLX "counters/port_rcv_packets", "9000");
	read_all(fixture);
	read_all(fixture);
	assert_int_equal(port_value(fixture, "rx_packets"), 0);
}

static void test_virtual_interfaces_count_only_where_there_are_no_others(void **state)
{
	struct fixture *fixture = *state;

	put(fixture, "net/lo/type", "772");
	put(fixture, "net/veth0/type", "1");
	put(fixture, "net/veth0/carrier", "1");
	put(fixture, "net/veth0/speed", "-1");
	read_all(fixture);
	assert_int_equal(read_all(fixture), 1);
	assert_string_equal(link_of(fixture, "veth0"), "up");
	assert_int_equal(event_integer(event_of(fixture, "veth0"), "speed_mbps", ABSENT), ABSENT);

	put(fixture, "net/eth0/type", "1");
	put(fixture, "net/eth0/device/vendor", "0x15b3");
	read_all(fixture);
	assert_int_equal(read_all(fixture), 1);
	assert_string_equal(event_of(fixture, "eth0")->type->name, "ethernet");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_words_become_bytes_and_related_counters_add_up),
		TEST(test_a_wrap_is_counted_through),
		TEST(test_a_reset_counts_from_zero_even_where_it_looks_like_a_wrap),
		TEST(test_a_saturated_counter_is_unknown_and_not_zero),
		TEST(test_an_unreadable_file_loses_nothing_once_it_is_back),
		TEST(test_devices_come_and_go),
		TEST(test_virtual_interfaces_count_only_where_there_are_no_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
