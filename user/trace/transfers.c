#include "trace/transfers.h"

/* clang-format off */
#define COPY(direction, symbol, label) \
	{ direction, "CUDA_MEMCPY_KIND_" symbol, label, "[CUDA memcpy " label "]" }
#define MEMORY(symbol, label) { "CUDA_MEMOPR_MEMORY_KIND_" symbol, label }

const struct copy_kind copy_kinds[COPY_KINDS] = {
	COPY("",                      "UNKNOWN",  "Unknown"),
	COPY("HostToDevice",          "HTOD",     "Host-to-Device"),
	COPY("DeviceToHost",          "DTOH",     "Device-to-Host"),
	COPY("HostToArray",           "HTOA",     "Host-to-Array"),
	COPY("ArrayToHost",           "ATOH",     "Array-to-Host"),
	COPY("ArrayToArray",          "ATOA",     "Array-to-Array"),
	COPY("ArrayToDevice",         "ATOD",     "Array-to-Device"),
	COPY("DeviceToArray",         "DTOA",     "Device-to-Array"),
	COPY("DeviceToDevice",        "DTOD",     "Device-to-Device"),
	COPY("HostToHost",            "HTOH",     "Host-to-Host"),
	COPY("PeerToPeer",            "PTOP",     "Peer-to-Peer"),
	COPY("UnifiedHostToDevice",   "UVM_HTOD", "Unified Host-to-Device"),
	COPY("UnifiedDeviceToHost",   "UVM_DTOH", "Unified Device-to-Host"),
	COPY("UnifiedDeviceToDevice", "UVM_DTOD", "Unified Device-to-Device"),
};

const struct memory_kind memory_kinds[MEMORY_KINDS] = {
	MEMORY("PAGEABLE",       "Pageable"),
	MEMORY("PINNED",         "Pinned"),
	MEMORY("DEVICE",         "Device"),
	MEMORY("ARRAY",          "Array"),
	MEMORY("MANAGED",        "Managed"),
	MEMORY("DEVICE_STATIC",  "Device Static"),
	MEMORY("MANAGED_STATIC", "Managed Static"),
	MEMORY("UNKNOWN",        "Unknown"),
};
/* clang-format on */

int copy_kind_of(const struct event *copy)
{
	int kind = COPY_KINDS - 1;

	while (kind > 0 && !event_says(copy, FIELD_DIRECTION, copy_kinds[kind].direction))
		kind--;
	return kind;
}

int memory_kind_of(const struct event *transfer, enum field_id field)
{
	int kind = 0;

	while (kind < MEMORY_KINDS - 1 && !event_says(transfer, field, memory_kinds[kind].label))
		kind++;
	return kind;
}

const char *gpu_operation_name(const struct event *work)
{
	if (work->type->id == TYPE_GPU_COPY)
		return copy_kinds[copy_kind_of(work)].operation;
	if (work->type->id == TYPE_GPU_GRAPH)
		return "[CUDA graph]";
	return work->type->id == TYPE_GPU_MEMSET ? "[CUDA memset]" : event_name(work);
}
