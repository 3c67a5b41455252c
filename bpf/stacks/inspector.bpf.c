/* Where threads are right now. It stands alone, so that `sidelight stacks` needs no capture. */
#define STACKS_FROM_TIMER
#include "stacks/stack_copy.h"

/* By the thread's id as the tracer sees it; `address` is 0 if it is not Python. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, INSPECTED_THREADS);
	__type(key, __u32);
	__type(value, struct python_runtime);
} wanted SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 21);
} caught SEC(".maps");

/* Only the iterator uses this, and user space runs one at a time. */
static struct thread_report report;
static __u32 pid_level;

static __always_inline __u32 tid_of(struct task_struct *task)
{
	struct upid *number = upid_at(BPF_CORE_READ(task, thread_pid), pid_level);

	return BPF_CORE_READ(number, nr);
}

/* The kernel keeps the registers of a thread that is not running. Visits the tracer's namespace. */
SEC("iter/task")
int report_threads(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task, *tracer = bpf_get_current_task_btf();
	struct pt_regs *regs;

	if (!task)
		return 0;
	pid_level = BPF_CORE_READ(tracer, thread_pid, level);
	report.tid = tid_of(task);
	if (!bpf_map_lookup_elem(&wanted, &report.tid) || !task->mm)
		return 0;
	report.switches = BPF_CORE_READ(task, nvcsw) + BPF_CORE_READ(task, nivcsw);
	report.state = task->__state;
	report.on_cpu = BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu); /* its size varies */
	regs = (struct pt_regs *)bpf_task_pt_regs(task);
#if defined(__TARGET_ARCH_x86)
	report.syscall = regs->orig_ax;
	report.argument = regs->di;
#else
	report.syscall = regs->syscallno;
	report.argument = regs->orig_x0;
#endif
	copy_user_registers(task, &report.registers);
	bpf_seq_write(ctx->meta->seq, &report, sizeof(report));
	return 0;
}

/* A thread that runs is caught once by a timer of its own. */
SEC("perf_event")
int catch_thread(void *ctx)
{
	__u32 tid = tid_of(bpf_get_current_task_btf());
	struct python_runtime *runtime = bpf_map_lookup_elem(&wanted, &tid);
	struct stack_work *work = runtime ? current_work(0) : NULL;

	if (!work)
		return 1;
	work->record.head.tid = tid;
	copy_frames(work, runtime);
	send_stack(&caught, &work->record, 0);
	return 1; /* lets the kernel count the shot, and stop the timer */
}
