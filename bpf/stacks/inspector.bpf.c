/* Where threads are right now. It stands alone, so that `sidelight stacks` needs no capture. */
#define STACKS_FROM_TIMER
#include "core/files.h"
#include "stacks/stack_copy.h"

#define FILE_TYPE 0xf000
#define FILE_IS_PIPE 0x1000

/* By the thread's id as the tracer sees it; `address` is 0 if it is not Python. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, INSPECTED_THREADS);
	__type(key, __u32);
	__type(value, struct python_runtime);
} wanted SEC(".maps");

/* The processes whose descriptors are to be listed, by their pid as the tracer sees it. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, STACK_PROCESSES);
	__type(key, __u32);
	__type(value, __u8);
} owners SEC(".maps");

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
	report.arguments[0] = regs->di, report.arguments[1] = regs->si;
	report.arguments[2] = regs->dx, report.arguments[3] = regs->r10;
#else
	report.syscall = regs->syscallno;
	report.arguments[0] = regs->orig_x0, report.arguments[1] = regs->regs[1];
	report.arguments[2] = regs->regs[2], report.arguments[3] = regs->regs[3];
#endif
	copy_user_registers(task, &report.registers);
	bpf_seq_write(ctx->meta->seq, &report, sizeof(report));
	return 0;
}

static __always_inline void read_socket(struct file *file, struct sock *sock,
					struct channel_report *to)
{
	struct socket_peer *local = &to->local;

	read_peer(file, &to->peer);
	to->is_socket = true;
	to->listens = BPF_CORE_READ(sock, __sk_common.skc_state) == TCP_LISTEN;
	local->family = to->peer.family;
	if (local->family == AF_UNIX && bpf_core_field_exists(((struct unix_sock *)0)->peer)) {
		to->object = (__u64)sock;
		to->peer_object = (__u64)BPF_CORE_READ((struct unix_sock *)sock, peer);
	}
	if (local->family == AF_INET)
		bpf_core_read(local->address, sizeof(__be32), &sock->__sk_common.skc_rcv_saddr);
	else if (local->family == AF_INET6 &&
		 bpf_core_field_exists(sock->__sk_common.skc_v6_rcv_saddr))
		bpf_core_read(local->address, sizeof(local->address),
			      &sock->__sk_common.skc_v6_rcv_saddr);
	else
		return;
	local->port = __builtin_bswap16(BPF_CORE_READ(sock, __sk_common.skc_num));
}

SEC("iter/task_file")
int report_channels(struct bpf_iter__task_file *ctx)
{
	struct task_struct *task = ctx->task, *tracer = bpf_get_current_task_btf();
	struct channel_report channel = { .fd = ctx->fd };
	struct file *file = ctx->file;
	struct sock *sock;

	if (!task || !file)
		return 0;
	pid_level = BPF_CORE_READ(tracer, thread_pid, level);
	channel.pid = tid_of(BPF_CORE_READ(task, group_leader));
	if (!bpf_map_lookup_elem(&owners, &channel.pid))
		return 0;
	sock = sock_of(file);
	channel.inode = BPF_CORE_READ(file, f_inode, i_ino);
	channel.writes = BPF_CORE_READ(file, f_mode) & FMODE_WRITE;
	if (sock)
		read_socket(file, sock, &channel);
	else if ((BPF_CORE_READ(file, f_inode, i_mode) & FILE_TYPE) == FILE_IS_PIPE)
		channel.object = channel.peer_object = (__u64)BPF_CORE_READ(file, f_inode);
	else
		return 0;
	bpf_seq_write(ctx->meta->seq, &channel, sizeof(channel));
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
