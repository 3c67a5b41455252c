/* The parts of a report that only a page can show: charts of devices, and grouped stacks. */
#include "analysis/diagnosis/context.h"
#include "job/call_site.h"

#define CHART_POINTS 96
#define BUSY_PORT 100 /* it carries this fraction of what the busiest does */

static const struct chart {
	const char *name, *unit;
	bool of_ports; /* whose counts become rates; a GPU's readings become means */
	int counter;
	double scale;
} charts[] = {
	{ "NIC sent", "Gbit/s", true, PORT_TX_BYTES, 8e-9 },
	{ "NIC received", "Gbit/s", true, PORT_RX_BYTES, 8e-9 },
	{ "NIC retransmits", "per s", true, PORT_RETRANSMITS, 1 },
	{ "NIC errors", "per s", true, PORT_ERRORS, 1 },
	{ "NIC congestion", "per s", true, PORT_CONGESTION, 1 },
	{ "GPU utilization", "%", false, GPU_UTILIZATION, 1 },
	{ "GPU clock", "MHz", false, GPU_SM_MHZ, 1 },
	{ "GPU power", "W", false, GPU_POWER_MW, 1e-3 },
	{ "GPU temperature", "°C", false, GPU_TEMPERATURE, 1 },
};

static void add_series(struct report *report, const struct chart *chart,
		       const struct job_host *host, const struct device *device)
{
	size_t count = device->readings.count, width = (count + CHART_POINTS - 1) / CHART_POINTS;
	struct series *series = vec_add(&report->series);

	*series = (struct series){ chart->name, chart->unit, say(report, "%s", host->name),
				   say(report, "%s", device->name) };
	for (size_t first = 0; first < count; first += width) {
		double sum = 0, over = 0;
		int64_t end = 0;

		for (size_t i = first; i < MIN(first + width, count); i++) {
			const struct reading *reading = &device->readings.items[i];

			sum += (double)reading->sums[chart->counter];
			over += chart->of_ports ? (double)(reading->end - reading->start) / NS_PER_S
						: (double)reading->count;
			end = reading->end;
		}
		if (over > 0)
			*vec_add(&series->points) =
				(struct chart_point){ end, chart->scale * sum / over };
	}
}

static int64_t traffic_of(const struct device *port)
{
	struct reading total = device_total(port);

	return total.sums[PORT_TX_BYTES] / 2 + total.sums[PORT_RX_BYTES] / 2;
}

/* A job on one host sends nothing over Ethernet, and one on several uses the busy ports. */
static bool is_related(const struct report *report, const struct job_host *host,
		       const struct device *port)
{
	const struct device *other;
	int64_t most = 0;

	vec_for_each(finding, &report->findings) {
		if (strcmp(finding->rule, "network") == 0 && strstr(finding->summary, port->name))
			return true;
	}
	map_for_each(other, &host->ports)
		most = MAX(most, traffic_of(other));
	return (port->rdma || report->host_count > 1 || report->missing_hosts.count) &&
	       traffic_of(port) >= most / BUSY_PORT;
}

void add_charts(struct report *report, const struct job_host *host)
{
	const struct device *device;

	for (const struct chart *chart = charts; chart < charts + ARRAY_SIZE(charts); chart++) {
		map_for_each(device, chart->of_ports ? &host->ports : &host->gpus) {
			if ((device->known >> chart->counter & 1) &&
			    (!chart->of_ports || (device_total(device).sums[chart->counter] &&
						  is_related(report, host, device))))
				add_series(report, chart, host, device);
		}
	}
}

struct gathering {
	const struct rank_state *first;
	span_set ranks;
	size_t count;
};

/* A thread that runs is caught at a different instruction each time, so Python's frames decide. */
static void describe_place(const struct rank_state *rank, struct buffer *key)
{
	const struct stack *stack = rank->stack;

	key->size = 0;
	buffer_add_text(key, rank->doing);
	describe_site(stack, key);
	for (uint32_t i = 0; i < stack->frame_count; i++) {
		if (stack->frames[i].python)
			buffer_printf(key, "\n%s:%u", stack->frames[i].file, stack->frames[i].line);
	}
}

void add_places(const struct diagnosis_context *context)
{
	struct report *report = context->report;
	struct gathering *gathering;
	struct map gatherings = { 0 };
	struct buffer key = { 0 };

	vec_for_each(rank, &context->ranks) {
		if (!rank->stack)
			continue;
		describe_place(rank, &key);
		gathering = map_obtain(&gatherings, key.data, key.size, sizeof(*gathering), NULL);
		if (!gathering->count++)
			gathering->first = rank;
		ranks_add(&gathering->ranks, rank->process);
	}
	map_for_each(gathering, &gatherings) {
		*vec_add(&report->places) =
			(struct place){ gathering->ranks.count
						? say_ranks(report, &gathering->ranks)
						: say_who(report, gathering->first->process),
					gathering->first->doing, gathering->count,
					copy_stack(report, gathering->first->stack) };
		vec_free(&gathering->ranks);
	}
	map_clear(&gatherings);
	buffer_free(&key);
}
