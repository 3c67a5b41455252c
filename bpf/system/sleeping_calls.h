/*
 * System calls without their tracepoints, which every process of the machine would pay for. A call
 * is read from the registers that its thread has saved, when the thread sleeps in it or a timer
 * interrupts it. Its result is never seen, and a call that sleeps twice is stored twice.
 */
#pragma once

#include "system/syscall_files.h"

/* A futex says little that the sleep itself does not. */
#define SHORTEST_PLAIN_CALL_NS 10000000

/* `task` is the current one. Returns false if it is in no system call. */
static __always_inline bool read_syscall(const struct control *ctl, struct thread_state *thread,
					 struct task_struct *task, __u64 now)
{
	struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	struct syscall_record *call = &thread->syscall;
	long number = syscall_number(regs);
	const struct syscall_spec *spec;

	if (!thread->is_followed || !(ctl->sources & SOURCE_BIT(SOURCE_SYSCALL)) || number < 0 ||
	    is_probe_syscall(number))
		return false;
	begin_syscall(thread, task, regs, number, now);
	spec = syscall_spec_of(ctl, call);
	if (spec->polls)
		note_polled(call);
	if (spec->path_argument)
		bpf_probe_read_user_str(thread->syscall_path, sizeof(thread->syscall_path),
					(void *)syscall_argument(call, spec->path_argument));
	else if (spec->connects)
		bpf_probe_read_user(thread->syscall_path, sizeof(struct socket_address),
				    (void *)call->arguments[1]);
	return true;
}

static __always_inline void send_syscall(const struct control *ctl, struct thread_state *thread,
					 struct task_struct *task, __u64 end)
{
	struct syscall_record *call = &thread->syscall;
	const struct syscall_spec *spec = syscall_spec_of(ctl, call);

	call->head.time = end;
	if (spec->fd_argument)
		call->file = name_file(ctl, task, call, syscall_argument(call, spec->fd_argument));
	if (!call->file && spec->path_argument)
		emit(ctl, SOURCE_SYSCALL, call, sizeof(*call) + SYSCALL_PATH_SIZE);
	else if (spec->connects)
		emit(ctl, SOURCE_SYSCALL, call, sizeof(*call) + sizeof(struct socket_address));
	else
		emit(ctl, SOURCE_SYSCALL, call, sizeof(*call));
}

/* The kernel's count of the bytes that a thread reads leaves out recv(). */
static __always_inline bool has_received(struct task_struct *task, __u32 fd)
{
	struct sock *sock = sock_of(file_of(task, fd));

	return sock && BPF_CORE_READ(sock, sk_receive_queue.qlen);
}

/* The thread has a CPU again, after a sleep in the call that read_syscall() saw. */
static __always_inline void end_sleep_in_syscall(const struct control *ctl,
						 struct thread_state *thread,
						 struct task_struct *task, __u64 end)
{
	const struct syscall_spec *spec = syscall_spec_of(ctl, &thread->syscall);
	__u64 length = end - thread->syscall.start;

	if (thread->is_followed && length >= ctl->syscall_threshold &&
	    (length >= SHORTEST_PLAIN_CALL_NS ||
	     (spec->fd_argument | spec->path_argument | spec->sleeps | spec->polls))) {
		thread->syscall.head.flags |= RECORD_NO_RESULT;
		if (spec->fd_argument &&
		    has_received(task, syscall_argument(&thread->syscall, spec->fd_argument)))
			thread->syscall.head.flags |= RECORD_READY;
		send_syscall(ctl, thread, task, end);
	}
	thread->syscall.start = 0;
}

/* A call may take long without sleeping, as a write to the page cache does. */
static __always_inline void glimpse_syscall(const struct control *ctl, struct thread_state *thread,
					    struct task_struct *task, __u64 now)
{
	const struct syscall_spec *spec;

	if (thread->syscall.start || !read_syscall(ctl, thread, task, now))
		return;
	spec = syscall_spec_of(ctl, &thread->syscall);
	thread->syscall.head.flags = RECORD_START_UNKNOWN | RECORD_END_UNKNOWN;
	if (spec->fd_argument | spec->path_argument)
		send_syscall(ctl, thread, task, now);
	thread->syscall.start = 0;
}
