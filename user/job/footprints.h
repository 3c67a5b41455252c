/*
 * What a process has held of memory and descriptors over its whole life, at a bounded number of
 * times. The process owns it, and all zeros is an empty one.
 */
#pragma once

#include "base/memory.h"
#include "trace/event.h"

enum holding {
	HOLDING_MEMORY, /* anonymous, in bytes: the kernel can drop the rest */
	HOLDING_DESCRIPTORS,
	HOLDINGS,
};

struct footprint {
	int64_t time;
	int64_t held[HOLDINGS];	   /* -1 if unknown */
	int64_t faults, available; /* minor ones so far; what its memory limit has left */
};

struct footprints {
	VEC(struct footprint) list; /* the last is the latest reading, however close it is */
	int64_t spacing;
	struct event *latest;
};

void footprints_take(struct footprints *footprints, const struct event *event);
void footprints_free(struct footprints *footprints);
