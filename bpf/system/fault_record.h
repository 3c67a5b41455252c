/* The record of a major page fault. */
#pragma once

#include "records.h"

enum {
	RECORD_MAJOR_FAULT = FIRST_RECORD(SOURCE_SCHED),
	RECORD_BUS_ERROR,
};

enum fault_backing {
	BACKING_UNKNOWN,
	BACKING_FILE,
	BACKING_SWAP,
};

/* head.detail is the backing. Only as much of the path is sent as is used. */
struct fault_record {
	struct record head;
	__u64 address;
	struct reversed_path path;
};
