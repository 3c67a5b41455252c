/*
 * In a light capture, two system calls that a stuck job repeats without ever sleeping in them. Each
 * has a tracepoint of its own, which only those who lock a file or use TCP pay for.
 */
#include "system/sleeping_calls.h"

#define EAGAIN 11
#define TCP_SYN_SENT 2
#define ATTEMPTS_APART_NS 10000000

static __always_inline void note_attempt(long result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread_state *thread = thread_of(task);
	const struct control *ctl = running_control();
	__u64 now = bpf_ktime_get_ns();
	const struct syscall_spec *spec;

	if (!thread || !ctl || now < thread->next_attempt || !read_syscall(ctl, thread, task, now))
		return;
	thread->next_attempt = now + ATTEMPTS_APART_NS;
	spec = syscall_spec_of(ctl, &thread->syscall);
	thread->syscall.result = result;
	thread->syscall.head.flags = result ? 0 : RECORD_NO_RESULT;
	if (result || spec->connects)
		send_syscall(ctl, thread, task, now);
	thread->syscall.start = 0;
}

SEC("tp_btf/flock_lock_inode")
int BPF_PROG(on_flock, void *inode, void *lock, int result)
{
	if (result == -EAGAIN)
		note_attempt(result);
	return 0;
}

SEC("tp_btf/posix_lock_inode")
int BPF_PROG(on_posix_lock, void *inode, void *lock, int result)
{
	if (result == -EAGAIN)
		note_attempt(result);
	return 0;
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_tcp_state, void *socket, int before, int after)
{
	if (after == TCP_SYN_SENT)
		note_attempt(0);
	return 0;
}
