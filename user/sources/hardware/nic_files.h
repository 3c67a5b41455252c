/* Which of a port's files in sysfs count what, for each driver. */
#pragma once

#include "trace/schema.h"

#define MAX_COUNTER_FILES 128 /* of a kind of port */

/* What a port may count in more than one file. */
enum nic_total {
	NO_TOTAL,
	SENT_BYTES,
	RECEIVED_BYTES,
	SENT_PACKETS,
	RECEIVED_PACKETS,
	RECEIVE_ERRORS,
	SEND_DISCARDS,
	REQUESTER_ERRORS,
	RESPONDER_ERRORS,
	NIC_TOTALS,
};

struct counter_file {
	const char *path;
	enum field_id field;	/* which is the sum of its files */
	uint8_t sticks_at_bits; /* InfiniBand's counters stop at their maximum; others wrap */
	uint8_t unit_shift;
	enum nic_total total;	    /* it holds all of this */
	enum nic_total part_of;	    /* it is read only where no file holds all of this */
	enum nic_total harmless_in; /* it is taken off this, whose row must come first */
};

/* Each ends with a row of zeros. */
extern const struct counter_file rdma_files[], ethernet_files[];
