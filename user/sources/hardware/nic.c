/* The module that samples network counters. */
#include "sources/hardware/nic_counters.h"
#include "sources/hardware/sampler.h"
#include "sources/registry.h"

/* Each standard InfiniBand counter is a query of the firmware, so not much more often than this. */
#define INTERVAL_MS 500

static void post(void *sampler, const struct event *event)
{
	sampler_post(sampler, event);
}

static void read_ports(struct sampler *sampler, struct nic_reader *reader)
{
	if (nic_read(reader, sampler_now(sampler)))
		sampler_cover(sampler, STATE_LIVE, "");
	else
		sampler_cover(sampler, STATE_ABSENT, "no RDMA port or Ethernet interface");
}

static void sample(struct sampler *sampler)
{
	struct nic_reader reader = { "/sys/class", post, sampler };

	do
		read_ports(sampler, &reader);
	while (sampler_wait(sampler, NULL, 0, INTERVAL_MS));
	read_ports(sampler, &reader);
	nic_reader_free(&reader);
}

static int nic_start(void *state, struct capture *capture, struct error *err)
{
	return sampler_start(state, capture, SOURCE_NIC, sample, err);
}

static const struct module nic_module = {
	.name = "nic",
	.works_without_bpf = true,
	.state_size = sizeof(struct sampler *),
	.start = nic_start,
	.stop = sampler_stop,
	.free = sampler_stop,
};

const struct source nic_source = {
	.name = "nic",
	.by_default = true,
	.modules = { &nic_module },
};
