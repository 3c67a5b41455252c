/* The history of each port and GPU, at a resolution that falls as it grows. */
#include "base/text.h"
#include "job/model.h"

#define DEVICE_LIMIT 256
#define READING_LIMIT 256
#define FEWEST_READINGS 4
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

static void halve(struct device *device)
{
	struct reading *items = device->readings.items;
	size_t count = device->readings.count;

	for (size_t i = 0; 2 * i < count; i++) {
		items[i] = items[2 * i];
		if (2 * i + 1 < count)
			merge(&items[i], &items[2 * i + 1]);
	}
	device->readings.count = (count + 1) / 2;
	device->readings_per_item = items[device->readings.count - 1].count;
}

static void append(struct device *device, const struct reading *reading)
{
	struct reading *items = device->readings.items;
	size_t count = device->readings.count;

	if (count && items[count - 1].count < device->readings_per_item) {
		merge(&items[count - 1], reading);
		return;
	}
	if (count == READING_LIMIT)
		halve(device);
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

static void note_defect(struct defect *defect, int64_t count, int64_t time)
{
	if (count < 0)
		return;
	if (!defect->known || count > defect->count) {
		defect->is_new = defect->known;
		defect->since = time;
	}
	defect->known = true;
	defect->count = count;
}

static void read_health(struct device *device, const struct event *event)
{
	static const enum field_id fields[] = {
		[GPU_ECC_UNCORRECTED] = FIELD_ECC_UNCORRECTED,
		[GPU_REMAP_PENDING] = FIELD_REMAP_PENDING,
		[GPU_REMAP_FAILED] = FIELD_REMAP_FAILED,
	};
	const char *action = event_label(event, FIELD_RECOVERY_ACTION);

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		note_defect(&device->defects[i], event_int(event, fields[i], -1), event->ts);
	if (!*action)
		return;
	note_defect(&device->defects[GPU_NEEDS_RECOVERY], strcmp(action, NO_RECOVERY_ACTION) != 0,
		    event->ts);
	text_copy(device->recovery_action, sizeof(device->recovery_action), action);
}

static void read_gpu(struct device *device, const struct event *event, struct reading *reading)
{
	if (*event_label(event, FIELD_PCI))
		text_copy(device->pci_text, sizeof(device->pci_text),
			  event_label(event, FIELD_PCI));
	for (enum gpu_counter counter = GPU_THERMAL; counter <= GPU_POWER_CAP; counter++)
		reading->sums[counter] = gpu_throttles(event) >> counter & 1;
	read_health(device, event);
}

static void take_xid(struct job_host *host, const struct event *event)
{
	size_t alike = 0;

	vec_for_each(known, &host->xids) {
		if (event_int(*known, FIELD_XID, 0) != event_int(event, FIELD_XID, 0) ||
		    event_int(*known, FIELD_SXID, 0) != event_int(event, FIELD_SXID, 0) ||
		    event_int(*known, FIELD_FATAL, 0) != event_int(event, FIELD_FATAL, 0))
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

	if (event->type->id == TYPE_XID || event->type->id == TYPE_SXID) {
		take_xid(host, event);
		return;
	}
	if (map_count(devices) >= DEVICE_LIMIT)
		return;
	device = map_obtain_text(devices, event_label(event, FIELD_DEVICE), sizeof(*device), NULL);
	device->name = map_key(device);
	device->pci = device->pci_text;
	for (size_t i = 0; i < DEVICE_COUNTERS && fields[i]; i++) {
		int64_t value = event_int(event, fields[i], -1);

		device->known |= (uint32_t)(value >= 0) << i;
		reading.sums[i] = MAX(value, 0);
	}
	if (is_port)
		read_port(device, event, &reading);
	else
		read_gpu(device, event, &reading);
	append(device, &reading);
}

void devices_trim(struct job_host *host, size_t bytes)
{
	struct map *kinds[] = { &host->ports, &host->gpus };
	size_t count = map_count(&host->ports) + map_count(&host->gpus);
	size_t most = MAX(bytes / sizeof(struct reading) / MAX(count, 1), FEWEST_READINGS);
	struct device *device;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		map_for_each(device, kinds[i]) {
			while (device->readings.count > most)
				halve(device);
			vec_shrink(&device->readings);
		}
	}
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
		for (size_t i = 0; i < GPU_DEFECTS; i++)
			device->defects[i].is_new &= device->defects[i].since >= before;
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
