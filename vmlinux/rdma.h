/* The types of the ib_core and rdma_cm modules that are in use, relocated against their BTF. */
#pragma once

#include "vmlinux.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ib_device {
	char name[64];
};

struct rdma_restrack_entry {
	struct task_struct *task;
	__u32 id;
};

struct ib_mr {
	struct ib_device *device;
	__u64 length;
	struct rdma_restrack_entry res;
};

struct __kernel_sockaddr_storage {
	unsigned short ss_family;
};

struct rdma_addr {
	struct __kernel_sockaddr_storage src_addr, dst_addr;
};

struct rdma_route {
	struct rdma_addr addr;
};

struct rdma_cm_id {
	struct ib_device *device;
	struct rdma_route route;
};

struct rdma_id_private {
	struct rdma_cm_id id;
	__u32 qp_num;
	struct rdma_restrack_entry res;
};

enum rdma_cm_event_type {
	RDMA_CM_EVENT_ADDR_RESOLVED,
};

struct rdma_cm_event {
	enum rdma_cm_event_type event;
	int status;
};

#pragma clang attribute pop
