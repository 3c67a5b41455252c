/* The reader of network counters, on directories laid out as sysfs is. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "sources/hardware/nic_counters.h"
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
	struct event **slot = map_obtain_text(&fixture->events, event_text(event, FIELD_DEVICE, ""),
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

static const struct event *numbered_event(const struct fixture *fixture, const char *device)
{
	struct event **event = map_find_text(&fixture->events, device);

	assert_non_null(event);
	return event ? *event : NULL;
}

static int64_t port_value(const struct fixture *fixture, enum field_id field)
{
	return event_int(numbered_event(fixture, "mlx5_0/1"), field, ABSENT);
}

static const char *link_of(const struct fixture *fixture, const char *device)
{
	const struct event *event = numbered_event(fixture, device);
	int field = type_field(event->type, FIELD_LINK);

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
	assert_int_equal(port_value(fixture, FIELD_TX_BYTES), 1000);
	assert_int_equal(port_value(fixture, FIELD_RETRANSMITS), 4);
	assert_int_equal(port_value(fixture, FIELD_CONGESTION), 0);
	assert_int_equal(port_value(fixture, FIELD_RX_BYTES), ABSENT);
	assert_int_equal(port_value(fixture, FIELD_SPEED_MBPS), 400000);
	assert_int_equal(numbered_event(fixture, "mlx5_0/1")->ts, 1000);
	assert_int_equal(numbered_event(fixture, "mlx5_0/1")->dur, 1000);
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
	assert_int_equal(port_value(fixture, FIELD_CONGESTION), 10);
	assert_int_equal(port_value(fixture, FIELD_RX_BYTES), 100);
	assert_int_equal(port_value(fixture, FIELD_RESET), false);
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
	assert_int_equal(port_value(fixture, FIELD_TX_BYTES), 100);
	assert_int_equal(port_value(fixture, FIELD_CONGESTION), 3);
	assert_int_equal(port_value(fixture, FIELD_RESET), true);
}

static void test_a_saturated_counter_is_unknown_and_not_zero(void **state)
{
	struct fixture *fixture = *state;

	put(fixture, MLX "counters/symbol_error", "65530");
	read_all(fixture);
	put(fixture, MLX "counters/symbol_error", "65535");
	read_all(fixture);
	assert_int_equal(port_value(fixture, FIELD_ERRORS), 5);
	read_all(fixture);
	assert_int_equal(port_value(fixture, FIELD_ERRORS), ABSENT);
	assert_int_equal(port_value(fixture, FIELD_SATURATED), true);
}

static void test_an_unreadable_file_loses_nothing_once_it_is_back(void **state)
{
	struct fixture *fixture = *state;

	put(fixture, MLX "counters/port_rcv_packets", "100");
	read_all(fixture);
	put(fixture, MLX "counters/port_rcv_packets", "N/A (no PMA)");
	put(fixture, MLX "state", "1: DOWN");
	read_all(fixture);
	assert_int_equal(port_value(fixture, FIELD_RX_PACKETS), ABSENT);
	assert_string_equal(link_of(fixture, "mlx5_0/1"), "down");
	put(fixture, MLX "counters/port_rcv_packets", "130");
	read_all(fixture);
	assert_int_equal(port_value(fixture, FIELD_RX_PACKETS), 30);
}

static void test_flushed_completions_are_no_errors(void **state)
{
	static const struct {
		const char *sent, *sent_flushed, *received, *received_flushed;
		int64_t errors;
	} steps[] = {
		{ "7", "5", "9", "9", ABSENT },
		{ "107", "105", "5009", "5009", 0 },
		{ "120", "115", "5011", "5009", 5 },
		/* A flush falls between the reading of two files. */
		{ "120", "615", "5011", "5009", 0 },
		{ "621", "615", "5011", "5009", 1 },
		/* A flush that its total never shows hides no later error. */
		{ "621", "700", "5011", "5009", 0 },
		{ "621", "700", "5011", "5009", 0 },
		{ "625", "700", "5011", "5009", 4 },
	};
	struct fixture *fixture = *state;

	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		put(fixture, MLX "hw_counters/req_cqe_error", steps[i].sent);
		put(fixture, MLX "hw_counters/req_cqe_flush_error", steps[i].sent_flushed);
		put(fixture, MLX "hw_counters/resp_cqe_error", steps[i].received);
		put(fixture, MLX "hw_counters/resp_cqe_flush_error", steps[i].received_flushed);
		read_all(fixture);
		if (i)
			assert_int_equal(port_value(fixture, FIELD_ERRORS), steps[i].errors);
	}
}

/* Each of the files, which are separated by spaces, rises by one. */
static int64_t rise_of(struct fixture *fixture, const char *files, enum field_id field)
{
	remove_all(fixture);
	read_all(fixture);
	for (int round = 0; round < 2; round++) {
		for (const char *at = files; *at; at += strspn(at, " ")) {
			int length = (int)strcspn(at, " ");
			char *name = xasprintf(MLX "hw_counters/%.*s", length, at);

			put(fixture, name, round ? "4" : "3");
			free(name);
			at += length;
		}
		read_all(fixture);
	}
	return port_value(fixture, field);
}

static void test_each_driver_s_counters_are_counted_once(void **state)
{
	static const struct {
		const char *files;
		enum field_id field;
		int64_t count;
	} cases[] = {
		/* bnxt_re, from its oldest names to its newest. */
		{ "rx_roce_drops max_retry_exceeded", FIELD_ERRORS, 2 },
		{ "rx_roce_errors tx_roce_errors remote_access_err res_cmp_err", FIELD_ERRORS, 4 },
		{ "rx_roce_discards tx_roce_discards rx_out_of_buffer", FIELD_DROPS, 3 },
		{ "to_retransmits seq_err_naks_rcvd dup_req oos_drop_count", FIELD_RETRANSMITS, 4 },
		{ "rx_ecn_marked_pkts tx_cnp_pkts rx_cnp_pkts", FIELD_CONGESTION, 3 },
		{ "req_cqe_error remote_access_err resp_cqe_error res_cmp_err", FIELD_ERRORS, 2 },
		{ "rx_roce_errors ../counters/port_rcv_errors", FIELD_ERRORS, 1 },
		{ "tx_roce_discards ../counters/port_xmit_discards", FIELD_DROPS, 1 },
		/* efa */
		{ "rdma_read_wr_err rdma_write_wr_err", FIELD_ERRORS, 2 },
		/* irdma */
		{ "ip4OutOctets ip6OutOctets", FIELD_TX_BYTES, 2 },
		{ "ip4InDiscards ip6InDiscards", FIELD_DROPS, 2 },
		{ "cnpSent cnpHandled RxECNMrkd", FIELD_CONGESTION, 3 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(rise_of(*state, cases[i].files, cases[i].field), cases[i].count);
}

static void test_a_flap_is_counted_after_its_counter_has_stuck(void **state)
{
	struct fixture *fixture = *state;

	put(fixture, MLX "counters/link_downed", "255");
	put(fixture, MLX "state", "4: ACTIVE");
	read_all(fixture);
	read_all(fixture);
	assert_int_equal(port_value(fixture, FIELD_LINK_DOWNS), 0);
	put(fixture, MLX "state", "1: DOWN");
	read_all(fixture);
	assert_int_equal(port_value(fixture, FIELD_LINK_DOWNS), 1);
	read_all(fixture);
	assert_int_equal(port_value(fixture, FIELD_LINK_DOWNS), 0);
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
	assert_int_equal(port_value(fixture, FIELD_RX_PACKETS), 0);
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
	assert_int_equal(event_int(numbered_event(fixture, "veth0"), FIELD_SPEED_MBPS, ABSENT),
			 ABSENT);

	put(fixture, "net/eth0/type", "1");
	put(fixture, "net/eth0/device/vendor", "0x15b3");
	read_all(fixture);
	assert_int_equal(read_all(fixture), 1);
	assert_string_equal(numbered_event(fixture, "eth0")->type->name, "ethernet");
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
		TEST(test_flushed_completions_are_no_errors),
		TEST(test_each_driver_s_counters_are_counted_once),
		TEST(test_a_flap_is_counted_after_its_counter_has_stuck),
		TEST(test_devices_come_and_go),
		TEST(test_virtual_interfaces_count_only_where_there_are_no_others),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
