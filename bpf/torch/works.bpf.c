/* The one program behind every probe on PyTorch's work objects. */
#include "ranges/operand.h"
#include "uprobe_program.h"

#include "torch/work_records.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, WORK_SPECS);
	__type(key, __u32);
	__type(value, struct work_spec);
} work_specs SEC(".maps");

/* Apart from the program, so that the verifier does not multiply the paths through each. */
__weak __noinline __u64 work_operand(__u32 index, __u64 which)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
	const struct work_spec *spec = bpf_map_lookup_elem(&work_specs, &index);

	if (!spec || which >= WORK_VALUES)
		return 0;
	return evaluate(regs, &spec->operands[which]);
}

static __always_inline int on_work(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread_state *thread = entering_thread(regs, cookie);
	const struct control *ctl = running_control();
	__u32 index = cookie & (WORK_SPECS - 1);
	const struct work_spec *spec = bpf_map_lookup_elem(&work_specs, &index);
	struct work_record filled, *record;
	void *ring;

	if (!thread || !ctl || !spec)
		return 0;
	record_init(&filled.head, RECORD_WORK, thread, bpf_ktime_get_ns());
	filled.head.detail = index;
#pragma unroll
	for (int i = 0; i < WORK_VALUES; i++)
		filled.values[i] = spec->operands[i].used ? work_operand(index, i) : 0;
	ring = cpu_ring();
	if (!ring || !(record = bpf_ringbuf_reserve(ring, sizeof(*record), 0))) {
		count_lost(SOURCE_TORCH_NCCL);
		return 0;
	}
	*record = filled;
	submit(ctl, ring, record, sizeof(*record));
	return 0;
}

UPROBE_PROGRAMS("uprobe", work, on_work)
