/* The history of each port and GPU, at a resolution that falls as it grows. */
#include "job/model.h"

#define DEVICE_LIMIT 256
#define READING_LIMIT 256
#define XID_LIMIT 256
#define XIDS_OF_A_NUMBER 8 /* lest one job's bug crowd out a GPU's fault */

static const enum field_id port_fields[DEVICE_COUNTERS] = {
	FIELD_TX_BYTES, FIELD_RX_BYTES,	   FIELD_TX_PACKETS, FIELD_RX_PACKETS, FIELD_ERRORS,
	FIELD_DROPS,	FIELD_RETRANSMITS, FIELD_CONGESTION, FIELD_XMIT_WAIT,  FIELD_LINK_DOWNS,
};
static const enum field_id gpu_fields[DEVICE_COUNTERS] = { FIELD_UTILIZATION, FIELD_SM_MHZ,
							   FIELD_POWER_MW, FIELD_TEMPERATURE };

static void merge(struct reading *into, const struct reading *next)
{
	if (!into->count)
		into->start = next->start;
	into->end = next->end;
	into->count += next->count;
	for (size_t i = 0; i < DEVICE_COUNTERS; i++) {
		if (__builtin_add_overflow(into->sums[i], next->sums[i], &into->sums[i]))
			into->sums[i] = INT64_MAX;
	}
}

struct reading device_total(const struct device *device)
{
	struct reading total = { 0 };

	vec_for_each(reading, &device->readings)
		merge(&total, reading);
	return total;
}

static void append(struct device *device, const struct reading *reading)
{
	struct reading *items = device->readings.items;
	size_t count = device->readings.count;

	if (count && items[count - 1].count < device->readings_per_item) {
		merge(&items[count - 1], reading);
		return;
	}
	if (count == READING_LIMIT) {
		for (size_t i = 0; i < count / 2; i++) {
			items[i] = items[2 * i];
			merge(&items[i], &items[2 * i + 1]);
		}
		device->readings.count /= 2;
		device->readings_per_item = items[count / 2 - 1].count;
	}
	*vec_add(&device->readings) = *reading;
}

static void read_port(struct device *device, const struct event *event, struct reading *reading)
{
	bool down = event_int(event, FIELD_LINK, LINK_UP) != LINK_UP;

	device->rdma = event->type->id == TYPE_RDMA_PORT;
	device->inexact |= event_int(event, FIELD_RESET, 0) || event_int(event, FIELD_SATURATED, 0);
	if (down && device->was_up && !device->link_down && !reading->sums[PORT_LINK_DOWNS])
		reading->sums[PORT_LINK_DOWNS] = 1;
	device->link_down = down;
	device->was_up |= !down;
}

/* The reasons are nvidia-smi's own words. */
unsigned gpu_throttles(const struct event *event)
{
	const char *reasons = event_label(event, FIELD_THROTTLE);
	bool thermal = strstr(reasons, "thermal_slowdown");
	bool brake = strstr(reasons, "hw_power_brake_slowdown") ||
		     (!thermal && strstr(reasons, "hw_slowdown"));
	bool cap = strstr(reasons, "sw_power_cap");

	return (thermal ? 1U << GPU_THERMAL : 0) | (brake ? 1U << GPU_POWER_BRAKE : 0) |
	       (cap ? 1U << GPU_POWER_CAP : 0);
}

static void read_gpu(const struct event *event, struct reading *reading)
{
	for (enum gpu_counter counter = GPU_THERMAL; counter <= GPU_POWER_CAP; counter++)
		reading->sums[counter] = gpu_throttles(event) >> counter & 1;
}

static void take_xid(struct job_host *host, const struct event *event)
{
	size_t alike = 0;

	vec_for_each(known, &host->xids) {
		if (event_int(*known, FIELD_XID, 0) != event_int(event, FIELD_XID, 0))
			continue;
		if (event_says(*known, FIELD_DEVICE, event_label(event, FIELD_DEVICE)))
			return;
		alike++;
	}
	if (alike < XIDS_OF_A_NUMBER && host->xids.count < XID_LIMIT)
		*vec_add(&host->xids) = event_clone(event);
}

void devices_take(struct job_host *host, const struct event *event)
{
	bool is_port = event_is(event, CLASS_PORT);
	const enum field_id *fields = is_port ? port_fields : gpu_fields;
	struct map *devices = is_port ? &host->ports : &host->gpus;
	struct reading reading = { event->ts, event_end(event), 1 };
	struct device *device;

	if (event->type->id == TYPE_XID) {
		take_xid(host, event);
		return;
	}
	if (map_count(devices) >= DEVICE_LIMIT)
		return;
	device = map_obtain_text(devices, event_label(event, FIELD_DEVICE), sizeof(*device), NULL);
	device->name = map_key(device);
	for (size_t i = 0; i < DEVICE_COUNTERS && fields[i]; i++) {
		int64_t value = event_int(event, fields[i], -1);

		device->known |= (uint32_t)(value >= 0) << i;
		reading.sums[i] = MAX(value, 0);
	}
	if (is_port)
		read_port(device, event, &reading);
	else
		read_gpu(event, &reading);
	append(device, &reading);
}

static void forget_readings(struct map *devices, int64_t before)
{
	struct device *device;

	map_for_each(device, devices) {
		size_t kept = 0;

		vec_for_each(reading, &device->readings) {
			if (reading->end >= before && before != INT64_MAX)
				device->readings.items[kept++] = *reading;
		}
		device->readings.count = kept;
		if (!kept) {
			vec_free(&device->readings);
			map_remove(devices, device);
		}
	}
}

void devices_forget(struct job_host *host, int64_t before)
{
	size_t kept = 0;

	forget_readings(&host->ports, before);
	forget_readings(&host->gpus, before);
	vec_for_each(xid, &host->xids) {
		if ((*xid)->ts < before || before == INT64_MAX)
			free(*xid);
		else
			host->xids.items[kept++] = *xid;
	}
	host->xids.count = kept;
}
