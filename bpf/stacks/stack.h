/* Stacks of events. Each is sent just ahead of its event's record, if the thread can afford it. */
#pragma once

#include "python/codes.h"
#include "stacks/stack_copy.h"

/* A thread may copy 2 MB of each kind of stack a second, after a burst of 8 MB. */
#define STACK_NS_PER_BYTE 500
#define STACK_BURST_NS 4000000000ULL
/* Or, for routine calls in a light capture, 40 KB a second after 1 MB. */
#define FEW_STACKS_NS_PER_BYTE 25000
#define FEW_STACKS_BURST_NS 25000000000ULL
#define STACK_FREQUENT (STACK_IF_ALLOC | STACK_IF_FAILED | STACK_IF_SIGNAL | STACK_IF_BACKWARD)

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stack_settings);
} stack_settings SEC(".maps") __weak;

/* A stack is large enough to step over the fill level, which wakes only as it is crossed. */
static __always_inline __u64 stack_wake_flags(const struct control *ctl, void *ring)
{
	__u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);

	return used + sizeof(struct stack_record) + STACK_BYTES >= ctl->wake_level
		       ? BPF_RB_FORCE_WAKEUP
		       : BPF_RB_NO_WAKEUP;
}

/* Makes sure that user space has the code of one frame. Returns false past the last frame. */
__weak __noinline int stack_send_code(__u64 index)
{
	struct stack_work *work = current_work(0);
	const struct python_frame *frame;
	struct code_key key;

	if (!work || index >= PYTHON_DEPTH || index >= work->record.copy.python.count)
		return false;
	frame = &work->record.copy.python.frames[index];
	key = (struct code_key){ work->record.head.image, frame->code, frame->check, RECORD_CODE };
	if (key.code)
		share_code(&work->runtime.layout, &work->record.head, &key);
	return true;
}

/* Sends the current stack, for an event that spans `start` to `end`. Returns its size, or 0. */
__weak __noinline int stack_send(__u32 type, __u32 detail, __u64 start, __u64 end)
{
	struct stack_work *work = current_work(BPF_LOCAL_STORAGE_GET_F_CREATE);
	const struct control *ctl = running_control();
	struct thread_state *thread = current_thread();
	void *ring = roomy_ring();
	int size;

	if (!work || !ctl || !thread || !ring || work->busy)
		return 0;
	work->busy = true;
	record_init(&work->record.head, type, thread, end - 1);
	work->record.head.detail = detail;
	work->record.event_start = start;
	copy_frames(work, current_runtime(thread));
	for (int i = 0; i < PYTHON_DEPTH && stack_send_code(i); i++)
		;
	size = send_stack(ring, &work->record, stack_wake_flags(ctl, ring));
	work->busy = false;
	return size;
}

/* Sends a stack if one of `wishes` is granted and the thread has not used up its allowance. */
__weak __noinline int stack_wish(__u32 wishes, __u64 start, __u64 end)
{
	__u32 zero = 0;
	const struct stack_settings *settings = bpf_map_lookup_elem(&stack_settings, &zero);
	const struct control *ctl = running_control();
	__u64 *paid_until, price = STACK_NS_PER_BYTE, burst = STACK_BURST_NS;
	struct stack_work *work;

	if (!settings || !ctl)
		return 0;
	if (end - start < settings->slow_sync)
		wishes &= ~STACK_IF_SLOW_SYNC;
	wishes &= settings->wishes;
	if (!wishes || !(work = current_work(BPF_LOCAL_STORAGE_GET_F_CREATE)))
		return 0;
	paid_until = wishes & STACK_FREQUENT ? &work->paid_until[0] : &work->paid_until[1];
	if (ctl->few_stacks && !(wishes & (STACK_IF_FAILED | STACK_IF_SIGNAL))) {
		paid_until += 2;
		price = FEW_STACKS_NS_PER_BYTE;
		burst = FEW_STACKS_BURST_NS;
	}
	if (*paid_until > end + burst)
		return 0;
	*paid_until =
		(*paid_until > end ? *paid_until : end) +
		(__u64)stack_send(RECORD_STACK, wishes & STACK_IF_BACKWARD, start, end) * price;
	return 0;
}

/* A call is about to be emitted: on return, or on entry if it has no return probe. */
static __always_inline void stack_on_call(struct pt_regs *regs, const struct control *ctl,
					  struct thread_state *thread, const struct call_spec *spec,
					  const struct call_record *call)
{
	__u32 wishes = spec->stack_wishes;

	if (!(__u32)call->result)
		wishes &= ~STACK_IF_FAILED;
	/* A nested call would repeat the stack of the call around it. */
	if (wishes && !(call->head.flags & RECORD_NESTED))
		stack_wish(wishes, call->start, call->head.time);
}

/* The current thread has faulted, or sent itself a signal that can end its process. */
static __always_inline void stack_on_signal(const struct control *ctl, struct thread_state *thread,
					    __u64 time)
{
	stack_wish(STACK_IF_SIGNAL, time, time);
}
