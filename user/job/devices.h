/* The readings of a host's ports and GPUs, and its Xids and SXids. The host owns them. */
#pragma once

#include "base/memory.h"
#include "trace/event.h"

struct job_host;

enum port_counter {
	PORT_TX_BYTES,
	PORT_RX_BYTES,
	PORT_TX_PACKETS,
	PORT_RX_PACKETS,
	PORT_ERRORS,
	PORT_DROPS,
	PORT_RETRANSMITS,
	PORT_CONGESTION,
	PORT_XMIT_WAIT,
	PORT_LINK_DOWNS,
};

enum gpu_counter {
	GPU_UTILIZATION,
	GPU_SM_MHZ,
	GPU_POWER_MW,
	GPU_TEMPERATURE,
	GPU_THERMAL, /* these three count the readings at which it was throttled so */
	GPU_POWER_BRAKE,
	GPU_POWER_CAP,
};

#define DEVICE_COUNTERS 10

/* Sums over one or more neighbouring readings. */
struct reading {
	int64_t start, end;
	int64_t count;
	int64_t sums[DEVICE_COUNTERS];
};

/* What nvidia-smi says is wrong with a GPU. */
enum gpu_defect {
	GPU_ECC_UNCORRECTED,
	GPU_REMAP_PENDING,
	GPU_REMAP_FAILED,
	GPU_NEEDS_RECOVERY,
	GPU_DEFECTS,
};

struct defect {
	int64_t count; /* at the latest reading that told; 0 if all is well */
	int64_t since; /* the reading at which it last rose, or else the first */
	bool known;
	bool is_new; /* it was seen to rise */
};

struct device {
	const char *name;
	const char *pci; /* of a GPU: 0000:3b:00, or "" */
	VEC(struct reading) readings;
	int64_t readings_per_item; /* doubles each time that the history is full */
	uint32_t known;		   /* bit i: counter i has had a value */
	bool rdma, link_down, was_up, inexact;
	struct defect defects[GPU_DEFECTS];
	char pci_text[24], recovery_action[32];
};

void devices_take(struct job_host *host, const struct event *event);
/* After its last event: joins readings until those of the host take at most `bytes`. */
void devices_trim(struct job_host *host, size_t bytes);
void devices_forget(struct job_host *host, int64_t before);
struct reading device_total(const struct device *device);

/* Why a reading says that its GPU was slowed down: a bit for each of the last three counters. */
unsigned gpu_throttles(const struct event *event);
