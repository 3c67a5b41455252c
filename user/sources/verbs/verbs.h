/* The three parts of the verbs module. Each state starts zeroed and is freed by its part. */
#pragma once

#include "capture/module.h"
#include "verbs/verbs_records.h"

/* The control path, which is table rows. */

struct verbs_texts {
	char device[40], gid[48];
};

/* Completes a call of verbs_table. Its strings are kept in `texts`. */
void verbs_complete_call(struct call *call, struct verbs_texts *texts);

/* The data path, inside providers. */

struct verbs_data {
	struct verbs_bpf *bpf; /* the prober's; loaded when the first provider is met */
	struct map batches;
};

void verbs_data_start(void);
void verbs_data_find_sites(struct verbs_data *data, struct capture *capture, struct binary *binary,
			   struct site_list *sites);
void verbs_data_record(struct verbs_data *data, struct capture *capture,
		       struct traced_thread *thread, const struct record *record);
void verbs_data_forget(struct verbs_data *data, const struct traced_process *process);
void verbs_data_free(struct verbs_data *data);

/* The kernel's tracepoints. */

#define RDMA_MODULE_COUNT 2

struct verbs_kernel {
	bool tried[RDMA_MODULE_COUNT];
	struct rdma_bpf *bpf[RDMA_MODULE_COUNT];
};

/* Attaches to each module that is loaded and has not been tried yet. */
void verbs_kernel_attach(struct verbs_kernel *kernel, struct capture *capture);
void verbs_kernel_record(struct capture *capture, const struct rdma_kernel_record *record);
void verbs_kernel_free(struct verbs_kernel *kernel);
