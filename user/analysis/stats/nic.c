/* Network counters by host and port. */
#include <math.h>

#include "analysis/stats/report.h"
#include "base/clock.h"

/* The first two also have their peak rates shown. */
static const enum field_id counts[] = {
	FIELD_TX_BYTES, FIELD_RX_BYTES,	   FIELD_TX_PACKETS, FIELD_RX_PACKETS, FIELD_ERRORS,
	FIELD_DROPS,	FIELD_RETRANSMITS, FIELD_CONGESTION, FIELD_XMIT_WAIT,  FIELD_LINK_DOWNS,
};

/* Counters move in steps, so a shorter span would exaggerate a rate. */
#define SHORTEST_RATE_SPAN (100 * NS_PER_MS)

struct port {
	struct group group;
	const char *host, *link; /* the reader's */
	int64_t totals[ARRAY_SIZE(counts)];
	uint32_t known;
	double peaks[2]; /* MB/s */
	bool has_peaks, reset, saturated;
};

static bool is_port(const struct event_type *type)
{
	return type_is(type, CLASS_PORT);
}

static void add_reading(void *state, const struct event *event)
{
	const char *host = event->capture->host;
	struct port *port = group_keyed(state, event_text(event, FIELD_DEVICE, ""), host,
					strlen(host), sizeof(*port));
	int link = type_field(event->type, FIELD_LINK);

	port->host = host;
	port->reset |= event_int(event, FIELD_RESET, 0) != 0;
	port->saturated |= event_int(event, FIELD_SATURATED, 0) != 0;
	if (event_has_at(event, link) && event->type->fields[link].type == VALUE_ENUM)
		port->link = enum_name_of(event->type->fields[link].names, event->values[link].i);
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		int64_t amount = event_int(event, counts[i], -1);

		if (amount < 0)
			continue;
		port->known |= 1U << i;
		port->totals[i] = add_saturating(port->totals[i], amount);
		if (i < ARRAY_SIZE(port->peaks) && event->dur >= SHORTEST_RATE_SPAN) {
			port->peaks[i] =
				MAX(port->peaks[i], 1e3 * (double)amount / (double)event->dur);
			port->has_peaks = true;
		}
	}
}

static int compare_ports(const void *left, const void *right)
{
	const struct port *a = *(struct port *const *)left, *b = *(struct port *const *)right;
	int order = strcmp(a->host, b->host);

	return order ? order : strcmp(a->group.name, b->group.name);
}

static void finish(void *state, struct rows *rows)
{
	struct groups *groups = state;

	groups_sort(groups, rows);
	vec_sort(&groups->sorted, compare_ports);
	vec_for_each(group, &groups->sorted) {
		const struct port *port = (struct port *)*group;

		row_text(rows, port->host);
		row_text(rows, port->group.name);
		row_text(rows, port->link);
		for (size_t i = 0; i < ARRAY_SIZE(port->peaks); i++)
			row_real(rows, port->has_peaks ? port->peaks[i] : NAN);
		for (size_t i = 0; i < ARRAY_SIZE(counts); i++)
			row_known_int(rows, port->known >> i & 1 ? port->totals[i] : -1);
		row_end(rows);
		if (port->reset || port->saturated)
			rows_note(rows, "The counts of %s on %s are too low: a counter %s.",
				  port->group.name, port->host,
				  port->reset ? "was reset" : "is stuck at its maximum");
	}
	if (groups->sorted.count)
		rows_note(rows, "Counters are port-wide: they include the traffic of other jobs.");
	groups_free(groups);
}

const struct stats_report nic_sum_report = {
	.name = "nic_sum",
	.title = "NIC Summary",
	.columns = REPORT_COLUMNS("Host", "Device", "Link", "Peak TX (MB/s)", "Peak RX (MB/s)",
				  "TX Bytes", "RX Bytes", "TX Packets", "RX Packets", "Errors",
				  "Drops", "Retransmits", "Congestion", "Xmit Wait", "Link Downs"),
	.needs = "NIC counters",
	.state_size = sizeof(struct groups),
	.wants = is_port,
	.add = add_reading,
	.size = groups_size,
	.finish = finish,
};
