/*
 * Each thread is running, runnable or blocked. Every change of state happens under its run queue's
 * lock; sched_waking does not hold it, and so only notes who the waker is.
 */
#include "core/times.h"
#include "system/sleeping_calls.h"

#define SOFT_OR_HARD_IRQ 0x00ff0100
#define KERNEL_STACK_SIZE (32 << 10)

/* In an interrupt, `current` is a bystander. */
static __always_inline bool in_interrupt(struct task_struct *task, void *context)
{
#if defined(__TARGET_ARCH_x86)
	/*
	 * The preempt count is a per-CPU variable, out of reach without CONFIG_KALLSYMS_ALL. But an
	 * interrupt either runs on a stack of its own or came from user space, outside any call.
	 */
	struct pt_regs *user = (void *)bpf_task_pt_regs(task);
	__u64 here, bottom = (__u64)BPF_CORE_READ(task, stack);

	bpf_probe_read_kernel(&here, sizeof(here), &context);
	if (here - bottom >= KERNEL_STACK_SIZE)
		return true;
	return !(task->flags & PF_KTHREAD) && syscall_number(user) < 0 &&
	       !(task->flags & PF_EXITING);
#else
	return task->thread_info.preempt_count & SOFT_OR_HARD_IRQ;
#endif
}

SEC("tp_btf/sched_waking")
int BPF_PROG(on_waking, struct task_struct *task)
{
	struct task_struct *waker = bpf_get_current_task_btf();
	struct thread_state *thread = switched_thread(task);
	const struct control *ctl;

	if (!thread || !(ctl = running_control()) || (ctl->light && !thread->is_followed))
		return 0;
	thread->has_waker = waker->pid && !in_interrupt(waker, ctx);
	if (thread->has_waker)
		describe_task(ctl, waker, &thread->waker);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task)
{
	struct thread_state *thread = switched_thread(task);
	const struct control *ctl;

	if (!thread || thread->sched.head.detail != SCHED_BLOCKED || !(ctl = running_control()))
		return 0;
	thread->sched.has_other = thread->has_waker;
	thread->sched.other = thread->waker;
	thread->has_waker = 0;
	change_state(ctl, thread, SCHED_RUNNABLE, bpf_ktime_get_ns());
	thread->sched.cpu = -1;
	return 0;
}

/*
 * A kernel may withhold a switch from BPF programs. Then a thread leaves a CPU that it was not seen
 * to get, and the scheduler's own count of its turn says when it did.
 */
static __always_inline void recover_switch_in(const struct control *ctl,
					      struct thread_state *thread, struct task_struct *task,
					      __u64 now)
{
	__u64 turn = task->se.sum_exec_runtime - task->se.prev_sum_exec_runtime;

	change_state(ctl, thread, SCHED_RUNNING,
		     turn < now - thread->sched.start ? now - turn : thread->sched.start);
}

static __always_inline void switch_out(const struct control *ctl, struct thread_state *thread,
				       __u32 sleep, struct task_struct *previous,
				       struct task_struct *next, __u64 now)
{
	struct sched_record *state = &thread->sched;

	state->cpu = bpf_get_smp_processor_id();
	if (state->head.detail == SCHED_RUNNABLE || state->head.detail == SCHED_BLOCKED)
		recover_switch_in(ctl, thread, previous, now);
	change_state(ctl, thread, sleep ? SCHED_BLOCKED : SCHED_RUNNABLE, now);
	if (ctl->light) {
		thread->syscall.start = 0;
		if (!thread->is_followed)
			return;
		send_notable_bytes(ctl, thread, previous, now);
		if (sleep)
			read_syscall(ctl, thread, previous, now);
	}
	if (sleep) {
		state->uninterruptible = !!(sleep & TASK_UNINTERRUPTIBLE);
		state->iowait = BPF_CORE_READ_BITFIELD_PROBED(previous, in_iowait);
	} else if (next->pid) {
		state->has_other = 1;
		describe_task(ctl, next, &state->other);
	}
}

static __always_inline void switch_in(const struct control *ctl, struct thread_state *thread,
				      struct task_struct *task, __u64 now)
{
	thread->sched.cpu = bpf_get_smp_processor_id();
	change_state(ctl, thread, SCHED_RUNNING, now);
	/* Readers expect a call to end after the sample of a sleep in it, which ends at now + 1. */
	if (ctl->light && thread->syscall.start)
		end_sleep_in_syscall(ctl, thread, task, now + 2);
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next)
{
	struct thread_state *leaving = switched_thread(previous), *coming = switched_thread(next);
	const struct control *ctl;
	__u64 now;

	/* Apart, for the verifier forbids the OR of two pointers that the compiler would make. */
	if (!leaving) {
		barrier_var(coming);
		if (!coming)
			return 0;
	}
	ctl = running_control();
	if (!ctl)
		return 0;
	now = bpf_ktime_get_ns();
	if (leaving)
		switch_out(ctl, leaving, preempted ? 0 : previous->__state, previous, next, now);
	if (coming)
		switch_in(ctl, coming, next, now);
	return 0;
}
