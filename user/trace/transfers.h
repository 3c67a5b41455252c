/* What nsys calls the copies and memsets that ran on a GPU. */
#pragma once

#include "trace/event.h"

/* Both tables are in the order of nsys's numbers. */
struct copy_kind {
	const char *direction; /* FIELD_DIRECTION */
	const char *symbol, *label;
	const char *operation; /* as a report names it */
};

struct memory_kind {
	const char *symbol;
	const char *label; /* also FIELD_SRC_MEMORY and FIELD_DST_MEMORY */
};

#define COPY_KINDS 14
#define MEMORY_KINDS 8
extern const struct copy_kind copy_kinds[COPY_KINDS];
extern const struct memory_kind memory_kinds[MEMORY_KINDS];

static inline bool is_transfer(const struct event_type *type)
{
	return type_is(type, CLASS_GPU_TRANSFER);
}

/* Each gives the kind "Unknown" for what it does not know. */
int copy_kind_of(const struct event *copy);
int memory_kind_of(const struct event *transfer, enum field_id field);

/* A kernel's name, "[CUDA memcpy Host-to-Device]" or "[CUDA memset]". */
const char *gpu_operation_name(const struct event *work);
