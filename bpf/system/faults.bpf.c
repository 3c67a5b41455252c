/*
 * Major page faults, with the file that each read; the kernel counts one once it is over. And the
 * faults that a mapped file could not serve.
 */
#include "core/files.h"
#include "system/fault_record.h"

#define TREE_DEPTH 40
#define SIGBUS 7

struct last_fault {
	__u64 file_key; /* of the path in the record */
	struct fault_record record;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct last_fault);
} last_faults SEC(".maps");

struct found {
	__u64 file;
	__u64 backing;
};

static long take_mapping(struct task_struct *task, struct vm_area_struct *vma, struct found *found)
{
	bpf_core_read(&found->file, sizeof(found->file), &vma->vm_file);
	found->backing = found->file ? BACKING_FILE : BACKING_SWAP;
	return 0;
}

static __always_inline void search_tree(struct task_struct *task, __u64 address,
					struct found *found)
{
	struct mm_struct___tree *mm = (void *)BPF_CORE_READ(task, mm);
	struct rb_node *node = BPF_CORE_READ(mm, mm_rb.rb_node);

	for (int depth = 0; node && depth < TREE_DEPTH; depth++) {
		struct vm_area_struct *vma =
			(void *)node - bpf_core_field_offset(struct vm_area_struct___tree, vm_rb);

		if (address < BPF_CORE_READ(vma, vm_start)) {
			node = BPF_CORE_READ(node, rb_left);
		} else if (address >= BPF_CORE_READ(vma, vm_end)) {
			node = BPF_CORE_READ(node, rb_right);
		} else {
			take_mapping(task, vma, found);
			return;
		}
	}
}

static __always_inline int send_fault(__u8 type, __u64 address)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread_state *thread = thread_of(task);
	const struct control *ctl = running_control();
	__u64 size = 0;
	struct found found = {};
	struct last_fault *last;

	if (!thread || !ctl)
		return 0;
	last = bpf_task_storage_get(&last_faults, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!last) {
		count_lost(SOURCE_SCHED);
		return 0;
	}
	if (bpf_core_field_exists(((struct mm_struct___tree *)0)->mm_rb))
		search_tree(task, address, &found);
	else
		bpf_find_vma(task, address, take_mapping, &found, 0);
	if (found.file) {
		__u64 key = file_key((struct file *)found.file);

		if (key != last->file_key)
			read_path(task, (struct file *)found.file, &last->record.path);
		last->file_key = key;
		size = last->record.path.size;
	}
	pin(size);
	if (size > sizeof(last->record.path.names))
		return 0;
	record_init(&last->record.head, type, thread, bpf_ktime_get_ns());
	last->record.head.detail = found.backing;
	last->record.address = address;
	emit(ctl, SOURCE_SCHED, &last->record,
	     __builtin_offsetof(struct fault_record, path.names) + size);
	return 0;
}

SEC("perf_event")
int on_major_fault(struct bpf_perf_event_data *sample)
{
	return send_fault(RECORD_MAJOR_FAULT, sample->addr);
}

SEC("tp_btf/signal_generate")
int on_bus_error(__u64 *arguments)
{
	struct siginfo_head info = {};
	__u64 info_at;

	if ((__u32)arguments[0] != SIGBUS)
		return 0;
	bpf_probe_read_kernel(&info_at, sizeof(info_at), &arguments[1]);
	bpf_probe_read_kernel(&info, sizeof(info), (void *)info_at);
	return info.code > 0 ? send_fault(RECORD_BUS_ERROR, info.address) : 0;
}
