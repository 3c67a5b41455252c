/* Copies what is needed to unwind a thread later: registers, Python frames and stack bytes. */
#pragma once

#include "python/peek.h"
#include "stacks/stack_records.h"

struct stack_work {
	__u64 busy; /* a signal sent from an interrupt can come in the middle of a copy */
	__u64 paid_until[4];
	struct python_runtime runtime;
	struct python_cursor cursor;
	struct stack_record record;
};

#ifdef STACKS_FROM_TIMER
/* A timer's program is never preempted, but may interrupt one that is using its thread's space. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stack_work);
} timer_works SEC(".maps");

static __always_inline struct stack_work *current_work(__u64 flags)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&timer_works, &zero);
}
#else
/* A thread's own, because a uprobe program can be preempted while it works here. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct stack_work);
} stack_works SEC(".maps") __weak;

static __always_inline struct stack_work *current_work(__u64 flags)
{
	return bpf_task_storage_get(&stack_works, bpf_get_current_task_btf(), NULL, flags);
}
#endif

static __always_inline void copy_returns(struct task_struct *task, struct thread_registers *to)
{
	struct uprobe_task *probes = BPF_CORE_READ(task, utask);
	struct return_instance *pending = BPF_CORE_READ(probes, return_instances);

	to->trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
	for (int i = 0; i < STACK_RETURNS; i++) {
		to->returns[i].stack_pointer = BPF_CORE_READ(pending, stack);
		to->returns[i].address = BPF_CORE_READ(pending, orig_ret_vaddr);
		pending = BPF_CORE_READ(pending, next);
	}
	/* A probed instruction is stepped in a slot of the trampoline's page. */
	if (to->values[STACK_PC] - to->trampoline < STACK_PAGE &&
	    BPF_CORE_READ(probes, active_uprobe))
		to->values[STACK_PC] = BPF_CORE_READ(probes, vaddr);
}

static __always_inline void copy_user_registers(struct task_struct *task,
						struct thread_registers *to)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(task);
	__u64 *value = to->values;

#if defined(__TARGET_ARCH_x86)
	*value++ = regs->ax, *value++ = regs->dx, *value++ = regs->cx, *value++ = regs->bx;
	*value++ = regs->si, *value++ = regs->di, *value++ = regs->bp, *value++ = regs->sp;
	*value++ = regs->r8, *value++ = regs->r9, *value++ = regs->r10, *value++ = regs->r11;
	*value++ = regs->r12, *value++ = regs->r13, *value++ = regs->r14, *value++ = regs->r15;
	*value = regs->ip;
#else
	bpf_probe_read_kernel(value, sizeof(to->values), regs);
#endif
	to->thread_pointer = thread_pointer_of(task);
	copy_returns(task, to);
}

/* Not inlined, so that the verifier walks it once rather than once for each frame. */
__weak __noinline int stack_python_step(void)
{
	struct stack_work *work = current_work(0);

	return work && python_step(NULL, &work->runtime, &work->cursor, &work->record.copy.python);
}

/* `runtime` is NULL or all zeros if the process is not Python. */
static __always_inline void copy_frames(struct stack_work *work,
					const struct python_runtime *runtime)
{
	struct stack_copy *copy = &work->record.copy;

	copy_user_registers(bpf_get_current_task_btf(), &copy->registers);
	bpf_probe_read_user(copy->below, STACK_RED_ZONE,
			    (void *)copy->registers.values[STACK_POINTER] - STACK_RED_ZONE);
	copy->python.count = copy->python.truncated = copy->python.holds_gil = 0;
	if (!runtime || !runtime->address)
		return;
	work->runtime = *runtime;
	python_begin(NULL, runtime, copy->registers.thread_pointer, &work->cursor);
	for (int i = 0; i < PYTHON_STEPS && stack_python_step(); i++)
		;
	copy->python.holds_gil = python_found_holder(NULL, runtime, &work->cursor);
}

/*
 * The main stack ends at start_stack, and the C library puts a thread's pointer above the others.
 */
static __always_inline __u64 stack_in_use(const struct thread_registers *registers)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u64 pointer = registers->values[STACK_POINTER];
	__u64 main = BPF_CORE_READ(task, mm, start_stack) - pointer;
	__u64 other = registers->thread_pointer - pointer;

	return main < other ? main : other;
}

/* Page by page, since one read that meets the end of the stack would fail whole. */
static __always_inline __u64 send_slice(void *ring, const struct stack_record *from, int pages,
					__u64 flags)
{
	__u64 size = sizeof(*from) + (__u64)pages * STACK_PAGE;
	struct stack_record *record = bpf_ringbuf_reserve(ring, size, 0);
	__u64 start = from->copy.registers.values[STACK_POINTER];

	if (!record)
		return 0;
	bpf_probe_read_kernel(record, sizeof(*from), from);
	record->size = 0;
	for (__u64 at = 0; at < (__u64)pages * STACK_PAGE; at += STACK_PAGE) {
		void *to = (void *)(record + 1) + at;
		__u64 part = STACK_PAGE - (start & (STACK_PAGE - 1));

		if (bpf_probe_read_user(to, STACK_PAGE, (void *)(start + at))) {
			if (!bpf_probe_read_user(to, part, (void *)(start + at)))
				record->size = at + part;
			break;
		}
		record->size = at + STACK_PAGE;
	}
	bpf_ringbuf_submit(record, flags);
	return size;
}

/* Returns the room that it took in the ring, or 0 if there was none. */
static __always_inline __u64 send_stack(void *ring, const struct stack_record *record, __u64 flags)
{
	__u64 used = stack_in_use(&record->copy.registers);

	if (used <= STACK_PAGE)
		return send_slice(ring, record, 1, flags);
	if (used <= 3 * STACK_PAGE)
		return send_slice(ring, record, 3, flags);
	return send_slice(ring, record, STACK_BYTES / STACK_PAGE, flags);
}
