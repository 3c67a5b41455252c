/* The frame walker, reading the memory of the current task. */
#pragma once

#include "core.h"

#define python_peek(memory, to, size, address) (!bpf_probe_read_user(to, size, (void *)(address)))
#include "python/walk.h"

static __always_inline __u64 thread_pointer_of(struct task_struct *task)
{
#if defined(__TARGET_ARCH_x86)
	return BPF_CORE_READ(task, thread.fsbase);
#else
	return BPF_CORE_READ(task, thread.uw.tp_value);
#endif
}
