/*
 * The tracepoints of the kernel's RDMA modules, each attached once its module is loaded. For the
 * event thread. The state starts zeroed.
 */
#pragma once

#include "capture/module.h"
#include "verbs/verbs_records.h"

#define RDMA_MODULE_COUNT 2

struct verbs_kernel {
	bool tried[RDMA_MODULE_COUNT];
	struct rdma_bpf *bpf[RDMA_MODULE_COUNT];
};

/* Attaches to each module that is loaded and has not been tried yet. */
void verbs_kernel_attach(struct verbs_kernel *kernel, struct capture *capture);
void verbs_kernel_record(struct capture *capture, const struct rdma_kernel_record *record);
void verbs_kernel_free(struct verbs_kernel *kernel);
