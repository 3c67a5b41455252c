/* The stack of a thread that takes the signal of which its process dies, whoever sent it. */
#include "stacks/stack.h"

#define SIGKILL 9
#define SIGNAL_MASK 0x7f
#define NEVER_FATAL 0x10fe0000U /* SIGCHLD to SIGURG, and SIGWINCH */

SEC("tp_btf/signal_deliver")
int on_fatal_signal(__u64 *arguments)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct k_sigaction *action = (void *)arguments[2];
	__u32 signal = arguments[0];
	__u64 now;

	if (!thread_of(task) || (signal < 32 && (1U << signal) & NEVER_FATAL))
		return 0;
	/* Most fatal signals reach every thread as SIGKILL, and so does a plain exit. */
	if (signal == SIGKILL)
		signal = task->pid == task->tgid ? task->signal->group_exit_code & SIGNAL_MASK : 0;
	else if (BPF_CORE_READ(action, sa.sa_handler))
		return 0;
	now = bpf_ktime_get_ns();
	if (signal)
		stack_send(RECORD_STACK, signal, now, now);
	return 0;
}
