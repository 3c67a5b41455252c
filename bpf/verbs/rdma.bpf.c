/* Tracepoints of the kernel's RDMA core and connection manager. Raw ones need no tracefs. */
#include "rdma.h"
#include "core.h"
#include "verbs/verbs_records.h"

static __always_inline int report(struct rdma_kernel_record *record,
				  struct rdma_restrack_entry *res, struct ib_device *device)
{
	struct task_struct *owner = BPF_CORE_READ(res, task);
	const struct control *ctl = running_control();

	/* The kernel's own connections, such as those of a file system, have no owner. */
	if (!ctl || !owner)
		return 0;
	record->head.type = RECORD_RDMA_KERNEL;
	record->head.time = bpf_ktime_get_ns();
	record->pid = visible_tgid(ctl, owner);
	record->id = BPF_CORE_READ(res, id);
	bpf_core_read_str(record->device, sizeof(record->device), &device->name);
	emit(ctl, SOURCE_VERBS, record, sizeof(*record));
	return 0;
}

static __always_inline int connection(const __u64 *arguments, enum rdma_tracepoint tracepoint)
{
	struct rdma_id_private *id = (void *)arguments[0];
	struct rdma_kernel_record record = { .head.detail = tracepoint };

	if (tracepoint == TRACEPOINT_cm_event_handler) {
		struct rdma_cm_event *event = (void *)arguments[1];

		record.event = BPF_CORE_READ(event, event);
		record.status = BPF_CORE_READ(event, status);
	}
	record.qpn = BPF_CORE_READ(id, qp_num);
	bpf_core_read(record.local, sizeof(record.local), &id->id.route.addr.src_addr);
	bpf_core_read(record.remote, sizeof(record.remote), &id->id.route.addr.dst_addr);
	return report(&record, &id->res, BPF_CORE_READ(id, id.device));
}

#define CM_PROGRAM(name)                                                                           \
	SEC("raw_tp/" #name) int name(const __u64 *arguments)                                      \
	{                                                                                          \
		return connection(arguments, TRACEPOINT_##name);                                   \
	}

CM_TRACEPOINTS(CM_PROGRAM)

SEC("raw_tp/mr_dereg")
int mr_dereg(const __u64 *arguments)
{
	struct ib_mr *mr = (void *)arguments[0];
	struct rdma_kernel_record record = { .head.detail = TRACEPOINT_mr_dereg };

	record.bytes = BPF_CORE_READ(mr, length);
	return report(&record, &mr->res, BPF_CORE_READ(mr, device));
}
