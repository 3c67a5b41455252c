/* Signals that can end a process, with who sent them or where it faulted; and OOM kills. */
#include "scope.h"
#include "stacks/stack.h"

enum {
	SIGILL = 4,
	SIGTRAP,
	SIGABRT,
	SIGBUS,
	SIGFPE,
	SIGKILL,
	SIGSEGV = 11,
	SIGPIPE = 13,
	SIGALRM,
	SIGCHLD = 17,
	SIGCONT,
	SIGURG = 23,
	SIGVTALRM = 26,
	SIGPROF,
	SIGWINCH,
	SIGIO
};

#define BIT(number) (1U << (number))
#define HARMLESS (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGURG) | BIT(SIGWINCH))
/* Programs that handle these get them all the time. */
#define ROUTINE (BIT(SIGPIPE) | BIT(SIGALRM) | BIT(SIGVTALRM) | BIT(SIGPROF) | BIT(SIGIO))
#define FAULTS (BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGSEGV))

#define SI_USER 0
#define SI_QUEUE (-1)
#define SI_TKILL (-6)
#define SI_KERNEL 0x80
#define SEND_SIG_PRIV 1
#define TRACE_SIGNAL_IGNORED 1
#define PID_MAX_LIMIT (1 << 22)
#define OOM_MARK_WITHIN_NS 100000000

struct kill {
	__u64 kernel_pid; /* of the thread that was sent it; wide, so that there is no padding */
	struct record head;
};

/* The OOM killer sends SIGKILL and marks its victim under one spinlock, so on one CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct kill);
} last_kill SEC(".maps");

static __always_inline struct kill *this_cpus_kill(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&last_kill, &zero);
}

static __always_inline bool has_handler(struct task_struct *task, __u32 signal)
{
	struct k_sigaction *action = (void *)BPF_CORE_READ(task, sighand) +
				     bpf_core_field_offset(struct sighand_struct, action) +
				     (__u64)(signal - 1) * bpf_core_type_size(struct k_sigaction);

	return BPF_CORE_READ(action, sa.sa_handler) != NULL;
}

/* Keeps a program that handles faults by the thousand from filling the ring. */
static __always_inline bool life_ring_is_busy(void)
{
	return bpf_ringbuf_query(&life_ring, BPF_RB_AVAIL_DATA) > LIFE_RING_SIZE / 4;
}

static __always_inline void watch(struct watched_signal *watched,
				  const struct signal_record *record)
{
	if (watched->sender != record->sender.pid)
		watched->count = watched->answered;
	watched->sender = record->sender.pid;
	watched->time = record->head.time;
	watched->count++;
}

SEC("tp_btf/signal_generate")
int on_signal(__u64 *arguments)
{
	struct task_struct *task = (void *)arguments[2], *sender = bpf_get_current_task_btf();
	struct thread_state *thread = thread_of(task);
	struct control *ctl = running_control();
	struct kill *kill = this_cpus_kill();
	struct signal_record record = {};
	struct siginfo_head info = {};
	__u64 signal = (__u32)arguments[0], info_at;

	pin(signal);
	if (!thread || !ctl || !kill || signal > LAST_SIGNAL)
		return 0;
	/* In place of a pointer there may be 0, for the current task, or 1, for the kernel. */
	bpf_probe_read_kernel(&info_at, sizeof(info_at), &arguments[1]);
	if (info_at > SEND_SIG_PRIV)
		bpf_probe_read_kernel(&info, sizeof(info), (void *)info_at);
	else
		info.code = info_at ? SI_KERNEL : SI_USER;

	record_init(&record.head, RECORD_SIGNAL, thread, bpf_ktime_get_ns());
	record.head.detail = signal;
	record.code = info.code;
	record.has_sender = info.code == SI_USER || info.code == SI_QUEUE || info.code == SI_TKILL;
	record.is_fault = signal <= LAST_STANDARD_SIGNAL && (BIT(signal) & FAULTS) &&
			  info.code > 0 && info.code < SI_KERNEL;
	record.address = info.address;
	describe_task(ctl, sender, &record.sender);
	if (IMAGE_PID(thread->image) == ctl->watched_pid)
		watch(&ctl->watched_signals[signal], &record);
	if (signal > LAST_STANDARD_SIGNAL)
		return 0;
	if (signal == SIGKILL)
		*kill = (struct kill){ info.code == SI_KERNEL ? task->pid : 0, record.head };

	if ((int)arguments[4] == TRACE_SIGNAL_IGNORED || (BIT(signal) & HARMLESS) ||
	    ((BIT(signal) & ROUTINE) && has_handler(task, signal)))
		return 0;
	if (task->pid == sender->pid)
		stack_on_signal(ctl, thread, record.head.time);
	if (life_ring_is_busy())
		emit(ctl, SOURCE_PROCESS, &record, sizeof(record));
	else
		emit_life(&record, sizeof(record), false);
	return 0;
}

SEC("raw_tp/mark_victim")
int on_oom_victim(__u64 *arguments)
{
	struct task_struct *victim = (void *)arguments[0];
	struct kill *kill = this_cpus_kill();
	struct record record;

	if (!kill || !kill->kernel_pid || !running_control())
		return 0;
	/* The argument was a pid before it became a task. */
	if (kill->kernel_pid !=
	    (arguments[0] < PID_MAX_LIMIT ? arguments[0] : BPF_CORE_READ(victim, pid)))
		return 0;
	record = kill->head;
	kill->kernel_pid = 0;
	/* A task that is dying anyway is marked too, long after its signal. */
	if (bpf_ktime_get_ns() - record.time > OOM_MARK_WITHIN_NS)
		return 0;
	record.type = RECORD_OOM;
	record.time++;
	emit_life(&record, sizeof(record), true);
	return 0;
}
