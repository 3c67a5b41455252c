#include "sources/nic_counters.h"

#include <ctype.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

#define MAX_FILES 64 /* of a port: one bit each */
#define NAME_SIZE 96
#define VALUE_SIZE 64

enum nic_field {
	DEVICE,
	/* A port may offer the same traffic in two files, of which the first is taken. */
	TX_BYTES,
	RX_BYTES,
	TX_PACKETS,
	RX_PACKETS,
	/* These are sums of all their files. */
	ERRORS,
	DROPS,
	RETRANSMITS,
	CONGESTION,
	XMIT_WAIT,
	LINK_DOWNS,
	LINK,
	SPEED,
	RESET,
	SATURATED,
};

enum {
	LINK_DOWN,
	LINK_UP,
	LINK_GONE
};

struct counter_file {
	const char *path;
	enum nic_field field;
	uint8_t sticks_at_bits; /* InfiniBand's counters stop at their maximum; others wrap */
	uint8_t unit_shift;
};

/* clang-format off */
static const struct enum_name links[] = { { LINK_DOWN, "down" }, { LINK_UP, "up" }, { LINK_GONE, "gone" }, { 0 } };

static const struct field fields[] = {
	{ "device", FIELD_TEXT }, { "tx_bytes", FIELD_UINT }, { "rx_bytes", FIELD_UINT },
	{ "tx_packets", FIELD_UINT }, { "rx_packets", FIELD_UINT }, { "errors", FIELD_UINT },
	{ "drops", FIELD_UINT }, { "retransmits", FIELD_UINT }, { "congestion", FIELD_UINT },
	{ "xmit_wait", FIELD_UINT }, { "link_downs", FIELD_UINT }, { "link", FIELD_ENUM, links },
	{ "speed_mbps", FIELD_UINT }, { "reset", FIELD_BOOL }, { "saturated", FIELD_BOOL },
};

static const struct counter_file rdma_files[] = {
	/* The standard's own. Data is counted in words of four bytes. */
	{ "counters/port_xmit_data",                  TX_BYTES,   32, 2 },
	{ "counters/port_rcv_data",                   RX_BYTES,   32, 2 },
	{ "counters/port_xmit_packets",               TX_PACKETS, 32 },
	{ "counters/port_rcv_packets",                RX_PACKETS, 32 },
	{ "counters/symbol_error",                    ERRORS,     16 },
	{ "counters/port_rcv_errors",                 ERRORS,     16 },
	{ "counters/port_rcv_remote_physical_errors", ERRORS,     16 },
	{ "counters/link_error_recovery",             ERRORS,     8 },
	{ "counters/local_link_integrity_errors",     ERRORS,     4 },
	{ "counters/port_xmit_discards",              DROPS,      16 },
	{ "counters/excessive_buffer_overrun_errors", DROPS,      4 },
	{ "counters/port_xmit_wait",                  XMIT_WAIT,  32 },
	{ "counters/link_downed",                     LINK_DOWNS, 8 },
	/* mlx5 */
	{ "hw_counters/req_cqe_error",                ERRORS },
	{ "hw_counters/resp_cqe_error",               ERRORS },
	{ "hw_counters/rx_icrc_encapsulated",         ERRORS },
	{ "hw_counters/out_of_buffer",                DROPS },
	{ "hw_counters/local_ack_timeout_err",        RETRANSMITS },
	{ "hw_counters/packet_seq_err",               RETRANSMITS },
	{ "hw_counters/out_of_sequence",              RETRANSMITS },
	{ "hw_counters/implied_nak_seq_err",          RETRANSMITS },
	{ "hw_counters/rnr_nak_retry_err",            RETRANSMITS },
	{ "hw_counters/roce_adp_retrans",             RETRANSMITS },
	{ "hw_counters/duplicate_request",            RETRANSMITS },
	{ "hw_counters/np_ecn_marked_roce_packets",   CONGESTION },
	{ "hw_counters/np_cnp_sent",                  CONGESTION },
	{ "hw_counters/rp_cnp_handled",               CONGESTION },
	/* efa and bnxt_re */
	{ "hw_counters/tx_bytes",                     TX_BYTES },
	{ "hw_counters/rx_bytes",                     RX_BYTES },
	{ "hw_counters/tx_pkts",                      TX_PACKETS },
	{ "hw_counters/rx_pkts",                      RX_PACKETS },
	{ "hw_counters/rx_drops",                     DROPS },
	{ "hw_counters/retrans_pkts",                 RETRANSMITS },
	{ "hw_counters/to_retransmits",               RETRANSMITS },
	{ "hw_counters/rx_ecn_marked_pkts",           CONGESTION },
	/* rxe */
	{ "hw_counters/sent_pkts",                    TX_PACKETS },
	{ "hw_counters/rcvd_pkts",                    RX_PACKETS },
	{ "hw_counters/send_err",                     ERRORS },
	{ "hw_counters/retry_exceeded_err",           ERRORS },
	{ "hw_counters/retry_rnr_exceeded_err",       ERRORS },
	{ "hw_counters/completer_retry_err",          RETRANSMITS },
	{ "hw_counters/out_of_seq_request",           RETRANSMITS },
	{ "hw_counters/rcvd_seq_err",                 RETRANSMITS },
	{ "hw_counters/rcvd_rnr_err",                 RETRANSMITS },
	{ "hw_counters/link_downed",                  LINK_DOWNS },
	{ 0 },
};

static const struct counter_file ethernet_files[] = {
	{ "statistics/tx_bytes",   TX_BYTES },   { "statistics/rx_bytes",   RX_BYTES },
	{ "statistics/tx_packets", TX_PACKETS }, { "statistics/rx_packets", RX_PACKETS },
	{ "statistics/tx_errors",  ERRORS },     { "statistics/rx_errors",  ERRORS },
	{ "statistics/tx_dropped", DROPS },      { "statistics/rx_dropped", DROPS },
	{ "statistics/rx_missed_errors", DROPS }, { "carrier_down_count",   LINK_DOWNS },
	{ 0 },
};

static const struct port_kind {
	struct event_type type;
	const struct counter_file *files;
	const char *state_file, *up; /* the link is up if that file starts with this */
	const char *speed_file;
	double mbps_per_unit;
} rdma_kind = {
	{ KIND_COUNTER, "rdma_port", "nic", "", EVENT_FIELDS(fields) }, rdma_files, "state", "4", "rate", 1000,
}, ethernet_kind = {
	{ KIND_COUNTER, "ethernet", "nic", "", EVENT_FIELDS(fields) }, ethernet_files, "carrier", "1", "speed", 1,
};
/* clang-format on */

_Static_assert(ARRAY_SIZE(rdma_files) <= MAX_FILES, "too many files for a mask");

struct reading {
	uint64_t values[MAX_FILES];
	uint64_t known;
};

struct port {
	const struct port_kind *kind;
	char name[NAME_SIZE];
	int64_t read_at;
	bool present;	     /* in the reading that is under way */
	struct reading last; /* a file that fails keeps its older value */
};

/* Empty if it cannot be read, as many cannot while a link is down. */
static const char *read_value(int directory, const char *path, char value[VALUE_SIZE])
{
	int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, value, VALUE_SIZE - 1);

	if (fd >= 0)
		close(fd);
	value[MAX(size, 0)] = '\0';
	return value;
}

static void read_counters(int directory, const struct counter_file *files, struct reading *reading)
{
	uint32_t fields_read = 0;
	char value[VALUE_SIZE];

	for (int i = 0; files[i].path; i++) {
		if (files[i].field < ERRORS && fields_read >> files[i].field & 1)
			continue;
		if (!isdigit((unsigned char)*read_value(directory, files[i].path, value)))
			continue;
		reading->values[i] = strtoull(value, NULL, 10);
		reading->known |= UINT64_C(1) << i;
		fields_read |= 1U << files[i].field;
	}
}

/* Widths are not published, so a fall from the top quarter of one to the bottom is a wrap. */
static bool may_have_wrapped(const struct counter_file *file, uint64_t before, uint64_t now)
{
	return !file->sticks_at_bits &&
	       ((before >> 30 == 3 && now >> 30 == 0) || (before >> 62 == 3 && now >> 62 == 0));
}

/* A port's counters are reset together, which tells a reset of a large one from a wrap. */
static bool was_reset(const struct port *port, const struct reading *now)
{
	const struct counter_file *files = port->kind->files;

	for (int i = 0; files[i].path; i++) {
		if ((port->last.known & now->known) >> i & 1 &&
		    now->values[i] < port->last.values[i] &&
		    !may_have_wrapped(&files[i], port->last.values[i], now->values[i]))
			return true;
	}
	return false;
}

static uint64_t increase(uint64_t before, uint64_t now, bool reset)
{
	if (now >= before)
		return now - before;
	if (reset)
		return now;
	return before >> 32 ? now - before : (uint32_t)(now - before);
}

static void add(struct event *event, enum nic_field field, uint64_t amount)
{
	event->values[field].u += amount;
	event->absent &= ~(1U << field);
}

static void add_counters(struct port *port, const struct reading *now, struct event *event)
{
	bool reset = was_reset(port, now), saturated = false;

	for (int i = 0; port->kind->files[i].path; i++) {
		const struct counter_file *file = &port->kind->files[i];
		uint64_t value = now->values[i], before = port->last.values[i];
		bool stuck =
			file->sticks_at_bits &&
			(value == (UINT64_C(1) << file->sticks_at_bits) - 1 || value == UINT64_MAX);

		if (!(now->known >> i & 1))
			continue;
		saturated |= stuck;
		if (port->last.known >> i & 1 && !(stuck && value == before))
			add(event, file->field, increase(before, value, reset) << file->unit_shift);
		port->last.values[i] = value;
	}
	port->last.known |= now->known;
	add(event, RESET, reset);
	add(event, SATURATED, saturated);
}

static void add_link(int directory, const struct port_kind *kind, struct event *event)
{
	char value[VALUE_SIZE];
	double speed = strtod(read_value(directory, kind->speed_file, value), NULL);

	if (speed > 0 && speed < INT32_MAX)
		add(event, SPEED, (uint64_t)(speed * kind->mbps_per_unit));
	read_value(directory, kind->state_file, value);
	add(event, LINK, text_starts_with(value, kind->up) ? LINK_UP : LINK_DOWN);
}

static struct event event_of(const struct port *port, int64_t now)
{
	return (struct event){ .type = &port->kind->type,
			       .ts = port->read_at,
			       .dur = now - port->read_at,
			       .absent = (1U << ARRAY_SIZE(fields)) - 1 - (1U << DEVICE),
			       .values[DEVICE].text = port->name };
}

static void read_port(struct nic_reader *reader, const struct port_kind *kind, const char *path,
		      const char *name, int64_t now)
{
	int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct reading reading = { 0 };
	struct event event;
	struct port *port;
	bool added;

	if (directory < 0)
		return;
	port = map_obtain_text(&reader->ports, path, sizeof(*port), &added);
	port->kind = kind;
	port->present = true;
	text_copy(port->name, sizeof(port->name), name);
	event = event_of(port, now);
	port->read_at = now;
	read_counters(directory, kind->files, &reading);
	add_counters(port, &reading, &event);
	add_link(directory, kind, &event);
	close(directory);
	if (!added)
		reader->emit(reader->context, &event);
}

/* Calls `visit` with each match of `pattern`, and the part of it that the first star matched. */
static size_t each_match(struct nic_reader *reader, const char *class, const char *suffix,
			 bool (*visit)(struct nic_reader *, const char *path, const char *name,
				       int64_t now),
			 int64_t now)
{
	char *pattern = xasprintf("%s/%s/*%s", reader->classes, class, suffix);
	size_t name_at = strlen(pattern) - strlen(suffix) - 1, count = 0;
	glob_t matches = { 0 };
	char name[NAME_SIZE];

	glob(pattern, 0, NULL, &matches);
	for (size_t i = 0; i < matches.gl_pathc; i++) {
		text_copy(name, sizeof(name), matches.gl_pathv[i] + name_at);
		name[strcspn(name, "/")] = '\0';
		count += visit(reader, matches.gl_pathv[i], name, now);
	}
	globfree(&matches);
	free(pattern);
	return count;
}

static bool read_rdma_port(struct nic_reader *reader, const char *path, const char *device,
			   int64_t now)
{
	char *name = xasprintf("%s/%s", device, path_basename(path));

	read_port(reader, &rdma_kind, path, name, now);
	free(name);
	return true;
}

static bool read_interface(struct nic_reader *reader, const char *match, const char *name,
			   int64_t now)
{
	char *path = xasprintf("%s/net/%s", reader->classes, name);
	char *type = xasprintf("%s/type", path), value[VALUE_SIZE];
	bool is_ethernet = strcmp(read_value(AT_FDCWD, type, value), "1\n") == 0;

	if (is_ethernet)
		read_port(reader, &ethernet_kind, path, name, now);
	free(type);
	free(path);
	return is_ethernet;
}

size_t nic_read(struct nic_reader *reader, int64_t now)
{
	struct port *port;

	each_match(reader, "infiniband", "/ports/*", read_rdma_port, now);
	/* A host has hundreds of virtual interfaces, but a container has nothing else. */
	if (!each_match(reader, "net", "/device", read_interface, now))
		each_match(reader, "net", "", read_interface, now);
	map_for_each(port, &reader->ports) {
		struct event event = event_of(port, now);

		if (port->present) {
			port->present = false;
			continue;
		}
		add(&event, LINK, LINK_GONE);
		reader->emit(reader->context, &event);
		map_remove(&reader->ports, port);
	}
	return map_count(&reader->ports);
}

void nic_reader_free(struct nic_reader *reader)
{
	map_clear(&reader->ports);
}
