/* Library discovery: it waits for the exit of mmap(), and ignores every other system call. */
#include "discovery/mappings.h"

static __always_inline int returned(__u64 *arguments, const int copy)
{
	struct pt_regs *regs = (void *)arguments[0];
	struct thread_state *thread;
	const struct control *ctl;
	bool dealt_with;

	if (syscall_number(regs) != SYS_MMAP || !(ctl = running_control()))
		return 0;
	thread = current_thread();
	dealt_with = thread && is_dealt_with(thread, SYS_MMAP, SYSCALL_EXIT, copy);
	if (thread)
		thread->progress.crossings_seen = thread->progress.crossings;
	discover_code(ctl, thread, regs, arguments[1], dealt_with);
	return 0;
}

TRACEPOINT_PROGRAMS("sys_exit", on_mmap_exit, returned)
