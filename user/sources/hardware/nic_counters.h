/* Reads the counters of RDMA ports and Ethernet interfaces from sysfs, as increases over time. */
#pragma once

#include "base/map.h"
#include "trace/event.h"

/* Zero it, and fill in the first three members. */
struct nic_reader {
	const char *classes; /* sysfs's class directory */
	void (*emit)(void *context, const struct event *event);
	void *context;
	struct map ports;
};

/*
 * Emits what each port did since the last reading; a new port's first reading is only a baseline.
 * Returns how many ports there are. May block for as long as a device's firmware likes.
 */
size_t nic_read(struct nic_reader *reader, int64_t now);

void nic_reader_free(struct nic_reader *reader);
