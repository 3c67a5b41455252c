/*
 * The maps and helpers that every BPF program uses. A program in another object that includes this
 * shares the core's maps once kernel_load() has loaded it.
 *
 * Everything here must load on Linux 5.15: no bpf_loop(), dynptrs, kfuncs or fetching atomics.
 */
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "records.h"

char LICENSE[] SEC("license") __weak = "Dual BSD/GPL";

/* A helper that is worth one copy in a program, and that a file need not use. */
#define SUBPROGRAM static __noinline __attribute__((unused))

/*
 * Before a range check, makes the verifier see the very register that is used. After one, keeps
 * the compiler from computing an address ahead of it.
 */
#define pin(variable) asm volatile("" : "+r"(variable))

struct call_frame {
	__u64 stack_pointer;
	__u64 hides_inner; /* calls made inside this one are nested */
	struct call_record record;
};

/* A thread is in scope exactly when it has one of these. Its records are built in place. */
struct thread_state {
	__u64 image; /* 0 until adopted, and again once it exits */
	__u32 tid;
	__u32 depth;
	struct syscall_record syscall;	      /* start is 0 outside a system call */
	char syscall_path[SYSCALL_PATH_SIZE]; /* in a light capture, sent along with `syscall` */
	struct syscall_progress progress;
	struct sched_record sched;
	/* In a light capture: the times of states that have ended, and the kernel's first counts.
	 */
	struct thread_times times;
	__u64 written_when_sent;
	__u64 next_attempt; /* to lock or connect, that is worth sending */
	__u32 is_followed;  /* it is a main thread, runs Python or has made a traced call */
	struct task_ref waker;
	__u32 has_waker;
	__u32 last_serial; /* of the probe that took the thread's latest trap... */
	__u64 last_trap;   /* ...at this address */
	__u64 next_search; /* for its Python frames, after `searches` that found none */
	__u64 searches;
	__u16 has_slept;  /* and no call has failed since */
	__u16 has_looked; /* at a path, since that sleep */
	__u32 terminates; /* how many writes it has made since C++ began to say why */
	struct call_frame frames[CALL_DEPTH];
	char slack[CALL_FETCH_SIZE]; /* the verifier adds the largest offset and the largest size */
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread_state);
} threads SEC(".maps") __weak;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct control);
} control SEC(".maps") __weak;

/* One ring for each CPU; the loader sets the number and the inner map. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} rings SEC(".maps") __weak;

/* Process life has a ring of its own, so that a flood of calls cannot crowd it out. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} life_ring SEC(".maps") __weak;

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, SOURCE_COUNT);
	__type(key, __u32);
	__type(value, __u64);
} lost SEC(".maps") __weak;

/* NULL once the capture has stopped, which freezes every thread's state for the last checkpoint. */
static __always_inline struct control *running_control(void)
{
	__u32 zero = 0;
	struct control *ctl = bpf_map_lookup_elem(&control, &zero);

	return ctl && !ctl->stopped ? ctl : NULL;
}

/* NULL for a task outside the scope. */
static __always_inline struct thread_state *thread_of(struct task_struct *task)
{
	struct thread_state *thread = bpf_task_storage_get(&threads, task, NULL, 0);

	return thread && thread->image ? thread : NULL;
}

/* The same at a context switch, where the task is often the idle one, which needs no look-up. */
static __always_inline struct thread_state *switched_thread(struct task_struct *task)
{
	return task->flags & PF_KTHREAD ? NULL : thread_of(task);
}

static __always_inline struct thread_state *current_thread(void)
{
	return thread_of(bpf_get_current_task_btf());
}

/* The current thread, if the uprobe with this cookie is meant for it. */
static __always_inline struct thread_state *probed_thread(__u64 cookie)
{
	struct thread_state *thread = current_thread();
	__u16 generation = COOKIE_GENERATION(cookie);

	/* A per-process probe outlives an exec for a moment, beside the new program's own. */
	if (thread && generation && generation != (__u16)IMAGE_GENERATION(thread->image))
		return NULL;
	return thread;
}

/*
 * The same, on entry to a function. While one link takes over from another, both are called for
 * each trap. The kernel calls the newer first, so the older finds that the trap has been taken.
 */
static __always_inline struct thread_state *entering_thread(struct pt_regs *regs, __u64 cookie)
{
	struct thread_state *thread = probed_thread(cookie);
	__u64 address = PT_REGS_IP(regs);

	if (!thread || (thread->last_trap == address &&
			(__s16)(thread->last_serial - COOKIE_SERIAL(cookie)) > 0))
		return NULL;
	thread->last_trap = address;
	thread->is_followed = true;
	thread->last_serial = COOKIE_SERIAL(cookie);
	return thread;
}

static __always_inline void record_init(struct record *head, __u8 type,
					const struct thread_state *thread, __u64 time)
{
	*head = (struct record){
		.type = type, .tid = thread->tid, .image = thread->image, .time = time
	};
}

static __always_inline void count_lost(__u32 source)
{
	__u64 *count = bpf_map_lookup_elem(&lost, &source);

	/* Atomic although per-CPU: uprobe programs can be preempted. */
	if (count)
		__sync_fetch_and_add(count, 1);
}

static __always_inline void *cpu_ring(void)
{
	__u32 cpu = bpf_get_smp_processor_id();

	return bpf_map_lookup_elem(&rings, &cpu);
}

/* Wakes the draining thread only with the record that crosses the fill level. */
static __always_inline __u64 wake_flags(const struct control *ctl, void *ring, __u64 size,
					bool reserved)
{
	__u64 room = (size + 15) & ~7ULL; /* with the ring's own header and padding */
	__u64 after = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) + (reserved ? 0 : room);

	return after - ctl->wake_level < room ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

/* Copies a record into this CPU's ring, or counts it as lost. */
static __always_inline void emit(const struct control *ctl, __u32 source, void *record, __u64 size)
{
	void *ring = cpu_ring();

	if (!ring || bpf_ringbuf_output(ring, record, size, wake_flags(ctl, ring, size, false)))
		count_lost(source);
}

/* Commits what bpf_ringbuf_reserve() returned for a cpu_ring(). */
static __always_inline void submit(const struct control *ctl, void *ring, void *record, __u64 size)
{
	bpf_ringbuf_submit(record, wake_flags(ctl, ring, size, true));
}

static __always_inline struct upid *upid_at(struct pid *pid, __u64 level)
{
	return (void *)pid + bpf_core_field_offset(struct pid, numbers) +
	       level * bpf_core_type_size(struct upid);
}

/* A pid as the tracer sees it, or 0. The helper for this fails across namespaces. */
static __always_inline __u32 visible_pid(const struct control *ctl, struct pid *pid)
{
	struct upid *number = upid_at(pid, ctl->pid_level);

	if (BPF_CORE_READ(pid, level) < ctl->pid_level ||
	    (__u64)BPF_CORE_READ(number, ns) != ctl->pid_namespace)
		return 0;
	return BPF_CORE_READ(number, nr);
}

static __always_inline __u32 visible_tid(const struct control *ctl, struct task_struct *task)
{
	if (!ctl->pid_level)
		return BPF_CORE_READ(task, pid);
	return visible_pid(ctl, BPF_CORE_READ(task, thread_pid));
}

static __always_inline __u32 visible_tgid(const struct control *ctl, struct task_struct *task)
{
	return visible_tid(ctl, BPF_CORE_READ(task, group_leader));
}

/*
 * This runs at most context switches, so `task` is a typed pointer, which is read without a call.
 */
static __always_inline void describe_task(const struct control *ctl, struct task_struct *task,
					  struct task_ref *ref)
{
	ref->pid = ctl->pid_level ? visible_tgid(ctl, task) : task->tgid;
	ref->tid = ctl->pid_level ? visible_tid(ctl, task) : task->pid;
	__builtin_memcpy(ref->comm, task->comm, sizeof(ref->comm));
}
