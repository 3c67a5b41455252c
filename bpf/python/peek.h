/* The frame walker, reading the memory of the current task. */
#pragma once

#include "core.h"

/*
 * A read through a null pointer would take a page fault to fail, and one at the last address is
 * refused at once. A branch here would multiply the verifier's paths.
 */
static __always_inline void *unless_null(__u64 address)
{
	return (void *)(address | (__s64)(address - 4096) >> 63);
}

#define python_peek(memory, to, size, address)                                                     \
	(!bpf_probe_read_user(to, size, unless_null(address)))
#include "python/walk.h"

static __always_inline __u64 thread_pointer_of(struct task_struct *task)
{
#if defined(__TARGET_ARCH_x86)
	return BPF_CORE_READ(task, thread.fsbase);
#else
	return BPF_CORE_READ(task, thread.uw.tp_value);
#endif
}
