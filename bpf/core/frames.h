/* What a thread is in the middle of: its calls, its system call and its scheduling state. */
#pragma once

#include "core.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, CALL_SPECS);
	__type(key, __u32);
	__type(value, struct call_spec);
} specs SEC(".maps") __weak;

static __always_inline const struct call_spec *spec_of(__u32 index)
{
	return bpf_map_lookup_elem(&specs, &index);
}

static __always_inline struct call_frame *frame_at(struct thread_state *thread, __u64 depth)
{
	pin(depth);
	if (depth >= CALL_DEPTH)
		return NULL;
	pin(depth);
	return &thread->frames[depth];
}

static __always_inline __u64 call_size(const struct call_spec *spec)
{
	__u64 words = spec->word_count;

	pin(words);
	if (words > CALL_WORDS)
		words = CALL_WORDS;
	return __builtin_offsetof(struct call_record, words) + words * sizeof(__u64);
}

/* How many returns the kernel has probes on. A call beyond those has returned unseen. */
static __always_inline __u32 pending_returns(struct task_struct *task)
{
	return task->utask->depth;
}

/* Ends the innermost call, whose return will never be seen. */
SUBPROGRAM void abandon_call(const struct control *ctl, struct thread_state *thread)
{
	struct call_frame *frame = frame_at(thread, --thread->depth);
	const struct call_spec *spec = frame ? spec_of(frame->record.head.detail) : NULL;

	if (!spec)
		return;
	frame->record.head.flags |= RECORD_END_UNKNOWN;
	frame->record.head.time = bpf_ktime_get_ns();
	emit(ctl, spec->source, &frame->record, call_size(spec));
}

#define SHORTEST_LIGHT_WAIT_NS 50000

/* A light capture sends only the waits that may have held up the job, and sums the other states. */
static __always_inline bool is_summed(struct thread_state *thread, __u64 now)
{
	__u64 length = now - thread->sched.start;

	if (thread->sched.head.detail == SCHED_RUNNING)
		thread->times.running += length;
	else if (thread->is_followed && length >= SHORTEST_LIGHT_WAIT_NS)
		return false;
	else if (thread->sched.head.detail == SCHED_RUNNABLE)
		thread->times.runnable += length;
	return true;
}

/* Emits the scheduling state that ends at `now` and begins the next. */
static __always_inline void change_state(const struct control *ctl, struct thread_state *thread,
					 __u16 next, __u64 now)
{
	struct sched_record *state = &thread->sched;

	if (state->head.detail != SCHED_UNKNOWN && (ctl->sources & SOURCE_BIT(SOURCE_SCHED)) &&
	    !(ctl->light && is_summed(thread, now))) {
		state->head.time = now;
		emit(ctl, SOURCE_SCHED, state,
		     state->has_other ? sizeof(*state)
				      : __builtin_offsetof(struct sched_record, other));
	}
	record_init(&state->head, RECORD_SCHED, thread, now);
	state->head.detail = next;
	state->start = now;
	state->has_other = state->uninterruptible = state->iowait = 0;
}

#if defined(__TARGET_ARCH_x86)
#define SYS_WRITE 1
#define SYS_MMAP 9
#define SYS_FUTEX 202
#define SYS_RT_SIGRETURN 15
#define TS_COMPAT 0x0002
/* Newer kernels enter uprobes through these two. They are the tracer's calls, not the job's. */
#define is_probe_syscall(number) ((number) == 335 || (number) == 336)
#define is_32_bit(task) ((task)->thread_info.status & TS_COMPAT)
#define syscall_number(regs) ((long)(regs)->orig_ax)
#define syscall_argument_0(regs) ((regs)->di)
#define syscall_argument_1(regs) ((regs)->si)
#define syscall_argument_2(regs) ((regs)->dx)
#define syscall_argument_3(regs) ((regs)->r10)
#define syscall_argument_4(regs) ((regs)->r8)
#define syscall_argument_5(regs) ((regs)->r9)
#else
#define SYS_WRITE 64
#define SYS_MMAP 222
#define SYS_FUTEX 98
#define SYS_RT_SIGRETURN 139
#define TIF_32BIT (1 << 22)
#define is_probe_syscall(number) false
#define is_32_bit(task) ((task)->thread_info.flags & TIF_32BIT)
#define syscall_number(regs) ((long)(regs)->syscallno)
#define syscall_argument_0(regs) ((regs)->orig_x0)
#define syscall_argument_1(regs) ((regs)->regs[1])
#define syscall_argument_2(regs) ((regs)->regs[2])
#define syscall_argument_3(regs) ((regs)->regs[3])
#define syscall_argument_4(regs) ((regs)->regs[4])
#define syscall_argument_5(regs) ((regs)->regs[5])
#endif

#define MAX_ERRNO 4095

static __always_inline bool is_error(long result)
{
	return result < 0 && result >= -MAX_ERRNO;
}

static __always_inline void begin_syscall(struct thread_state *thread, struct task_struct *task,
					  struct pt_regs *regs, __u64 number, __u64 now)
{
	struct syscall_record *call = &thread->syscall;

	record_init(&call->head, RECORD_SYSCALL, thread, now);
	call->head.detail = number >= SYSCALL_FOREIGN || is_32_bit(task) ? SYSCALL_FOREIGN : number;
	call->arguments[0] = syscall_argument_0(regs);
	call->arguments[1] = syscall_argument_1(regs);
	call->arguments[2] = syscall_argument_2(regs);
	call->file = 0;
	call->start = now;
}

static __always_inline const struct syscall_spec *syscall_spec_of(const struct control *ctl,
								  const struct syscall_record *call)
{
	return &ctl->syscalls[call->head.detail & (SYSCALL_SLOTS - 1)];
}

/* `position` counts from 1. */
static __always_inline __u64 syscall_argument(const struct syscall_record *call, __u8 position)
{
	return position == 1   ? call->arguments[0]
	       : position == 2 ? call->arguments[1]
			       : call->arguments[2];
}
