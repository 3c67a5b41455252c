/* Which tasks are traced. A task that is in scope passes it on to every thread and child. */
#pragma once

#include "frames.h"
#include "times.h"

#define ANCESTORS 64
#define CGROUP_DEPTH 32
#define CGROUP_HIERARCHIES 24

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, SCOPE_MAX_PIDS);
	__type(key, __u32);
	__type(value, __u8);
} root_pids SEC(".maps") __weak;

static __always_inline bool descends_from_root(const struct control *ctl, struct task_struct *task)
{
	for (int i = 0; i < ANCESTORS; i++) {
		__u32 pid = visible_tgid(ctl, task);

		if (!pid || BPF_CORE_READ(task, tgid) == ctl->tracer_tgid)
			return false;
		if (bpf_map_lookup_elem(&root_pids, &pid))
			return true;
		task = BPF_CORE_READ(task, real_parent);
	}
	return false;
}

/* The task's cgroup in the target's hierarchy, which may be a version 1 hierarchy. */
static __always_inline struct cgroup *cgroup_of(const struct control *ctl, struct task_struct *task)
{
	void *links = (void *)BPF_CORE_READ(task, cgroups) +
		      bpf_core_field_offset(struct css_set, cgrp_links);
	struct list_head *at = links;

	for (int i = 0; i < CGROUP_HIERARCHIES; i++) {
		struct cgrp_cset_link *link;
		struct cgroup *cgroup;

		at = BPF_CORE_READ(at, next);
		if (at == links)
			break;
		link = (void *)at - bpf_core_field_offset(struct cgrp_cset_link, cgrp_link);
		cgroup = BPF_CORE_READ(link, cgrp);
		if ((__u64)BPF_CORE_READ(cgroup, root) == ctl->cgroup_root)
			return cgroup;
	}
	return NULL;
}

static __always_inline bool within_cgroup(const struct control *ctl, struct cgroup *cgroup)
{
	for (int i = 0; i < CGROUP_DEPTH && cgroup; i++) {
		if ((__u64)BPF_CORE_READ(cgroup, kn) == ctl->cgroup_node)
			return true;
		cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
	}
	return false;
}

/* Not the tracer, or a task that it cannot name. */
static __always_inline bool can_be_named(const struct control *ctl, struct task_struct *task)
{
	return ctl->tracer_tgid && !(BPF_CORE_READ(task, flags) & (PF_KTHREAD | PF_EXITING)) &&
	       BPF_CORE_READ(task, tgid) != ctl->tracer_tgid && visible_tid(ctl, task);
}

/* A child of the tracer's is traced only as its command, or by its pid, as after "job & exec ...".
 */
static __always_inline bool traceable(const struct control *ctl, struct task_struct *task)
{
	return can_be_named(ctl, task) &&
	       BPF_CORE_READ(task, real_parent, tgid) != ctl->tracer_tgid;
}

/* Whether a task is in scope for where it is, whoever its parent. */
SUBPROGRAM bool lives_in_scope(const struct control *ctl, struct task_struct *task)
{
	if ((ctl->scope != SCOPE_ALL && ctl->scope != SCOPE_CGROUP) || !traceable(ctl, task))
		return false;
	return ctl->scope == SCOPE_ALL || within_cgroup(ctl, cgroup_of(ctl, task));
}

/* Equal for all threads of a process, and different after an exec or when the pid is reused. */
static __always_inline __u64 image_of(const struct control *ctl, struct task_struct *task)
{
	__u32 generation = (BPF_CORE_READ(task, group_leader, start_boottime) >> 10) +
			   BPF_CORE_READ(task, self_exec_id) * 0x9e3779b1;

	return (__u64)(generation ?: 1) << 32 | visible_tgid(ctl, task);
}

static __always_inline void describe_process(const struct control *ctl, struct task_struct *task,
					     struct task_info *info)
{
	info->start_time = BPF_CORE_READ(task, group_leader, start_boottime);
	info->ppid = visible_tgid(ctl, BPF_CORE_READ(task, real_parent));
	info->uid = BPF_CORE_READ(task, real_cred, uid.val);
	info->exec_id = BPF_CORE_READ(task, self_exec_id);
	info->seccomp = BPF_CORE_READ(task, seccomp.mode);
	BPF_CORE_READ_INTO(&info->comm, task, comm);
}

static __always_inline void describe_thread(const struct control *ctl, struct task_struct *task,
					    __u16 origin, struct thread_record *record)
{
	record->head = (struct record){ .type = RECORD_THREAD,
					.detail = origin,
					.tid = visible_tid(ctl, task),
					.image = image_of(ctl, task),
					.time = bpf_ktime_get_ns() };
	describe_process(ctl, task, &record->task);
}

/* Brings a task into scope as of the record `head`. */
static __always_inline struct thread_state *
adopt(struct task_struct *task, const struct record *head, __u16 state, __u8 flags)
{
	struct thread_state *thread =
		bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!thread) {
		count_lost(SOURCE_PROCESS);
		return NULL;
	}
	thread->sched = (struct sched_record){
		.head = { RECORD_SCHED, flags, state, head->tid, head->image },
		.start = head->time,
		.cpu = -1,
	};
	thread->tid = head->tid;
	thread->last_trap = 0;
	thread->is_followed = head->tid == IMAGE_PID(head->image);
	begin_times(thread, task);
	barrier();
	thread->image = head->image;
	return thread;
}

/* The field's size differs between kernels. */
static __always_inline bool is_on_cpu(struct task_struct *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

/* Adopts a task that has been running for a while, and may be deep in a system call. */
static __always_inline void adopt_running(const struct control *ctl, struct task_struct *task,
					  const struct record *head)
{
	__u16 state = is_on_cpu(task) ? SCHED_RUNNING
		      : task->__state ? SCHED_BLOCKED
				      : SCHED_RUNNABLE;
	struct thread_state *thread = adopt(task, head, state, RECORD_START_UNKNOWN);
	struct pt_regs *regs = (void *)bpf_task_pt_regs(task);

	/* Asked again now that the task is watched, for it may have just woken. */
	barrier();
	if (!thread || !(ctl->sources & SOURCE_BIT(SOURCE_SYSCALL)) || is_on_cpu(task) ||
	    !task->__state || syscall_number(regs) < 0 || thread->syscall.start)
		return;
	begin_syscall(thread, task, regs, syscall_number(regs), head->time);
	thread->syscall.head.flags = RECORD_START_UNKNOWN;
}

static __always_inline void emit_life(void *record, __u64 size, bool urgent)
{
	if (bpf_ringbuf_output(&life_ring, record, size,
			       urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		count_lost(SOURCE_PROCESS);
}
