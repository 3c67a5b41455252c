/*
 * The data path of libibverbs: where to probe a provider, and the events that its probes make. Each
 * function is for the hook of its name. The state starts zeroed.
 */
#pragma once

#include "capture/module.h"
#include "verbs/verbs_records.h"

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
