/* Tells user space of each file that a process maps as code. */
#pragma once

#include "core/copies.h"
#include "core/files.h"
#include "core/scope.h"

/* Every microsecond until the loader hears of this is one in which the new code runs unprobed. */
static __noinline void announce_mapping(struct thread_state *thread, struct pt_regs *regs,
					__u64 address, bool may_repeat)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct file *file = file_of(task, syscall_argument_4(regs));
	struct mapping_record *record;
	__u32 hash;

	if (!file)
		return;
	hash = file_key(file) ^ address >> 12;
	if (may_repeat && thread->progress.last_mapping == hash)
		return;
	thread->progress.last_mapping = hash;
	record = bpf_ringbuf_reserve(&life_ring, sizeof(*record), 0);
	if (!record) {
		count_lost(SOURCE_PROCESS);
		return;
	}
	record_init(&record->head, RECORD_MAPPING, thread, bpf_ktime_get_ns());
	record->start = address;
	record->size = syscall_argument_1(regs);
	record->offset = syscall_argument_5(regs);
	record->seccomp = task->seccomp.mode;
	read_path(task, file, &record->path);
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __noinline void announce_untraced_map(const struct control *ctl, struct pt_regs *regs)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct file *file = file_of(task, syscall_argument_4(regs));
	struct untraced_map_record record = { .head.type = RECORD_UNTRACED_MAP };

	if (!file || !traceable(ctl, task))
		return;
	record.head.tid = visible_tgid(ctl, task);
	record.head.time = bpf_ktime_get_ns();
	bpf_probe_read_kernel_str(record.name, sizeof(record.name),
				  BPF_CORE_READ(file, f_path.dentry, d_name.name));
	emit_life(&record, sizeof(record), false);
}

/*
 * At the exit of an mmap(). `thread` is NULL outside the scope. `may_repeat` says that an earlier
 * copy of the program has run.
 */
static __always_inline void discover_code(const struct control *ctl, struct thread_state *thread,
					  struct pt_regs *regs, long result, bool may_repeat)
{
	if (!(syscall_argument_2(regs) & PROT_EXEC) || (syscall_argument_3(regs) & MAP_ANONYMOUS) ||
	    is_error(result))
		return;
	if (thread)
		announce_mapping(thread, regs, result, may_repeat);
	else if (ctl->scope == SCOPE_JOBS)
		announce_untraced_map(ctl, regs);
}
