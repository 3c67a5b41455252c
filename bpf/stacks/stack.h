/* Stacks of events. Each is sent just ahead of its event's record, if the thread can afford it. */
#pragma once

#include "stacks/stack_copy.h"

/* A thread may copy 2 MB of each kind of stack a second, after a burst of 8 MB. */
#define STACK_NS_PER_BYTE 500
#define STACK_BURST_NS 4000000000ULL
#define STACK_FREQUENT (STACK_IF_ALLOC | STACK_IF_FAILED | STACK_IF_SIGNAL | STACK_IF_BACKWARD)

enum {
	BPF_RB_RING_SIZE = 1,
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stack_settings);
} stack_settings SEC(".maps") __weak;

/* By image. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, STACK_PROCESSES);
	__type(key, __u64);
	__type(value, struct python_runtime);
} python_runtimes SEC(".maps") __weak;

struct code_key {
	__u64 image, code, check;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, STACK_CODES);
	__type(key, struct code_key);
	__type(value, __u8);
} codes_sent SEC(".maps") __weak;

/* Stacks leave half of the ring to the events themselves. */
static __always_inline void *roomy_ring(void)
{
	void *ring = cpu_ring();

	if (!ring || bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >
			     bpf_ringbuf_query(ring, BPF_RB_RING_SIZE) / 2)
		return NULL;
	return ring;
}

/* A stack is large enough to step over the fill level, which wakes only as it is crossed. */
static __always_inline __u64 stack_wake_flags(const struct control *ctl, void *ring)
{
	__u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA);

	return used + sizeof(struct stack_record) + STACK_BYTES >= ctl->wake_level
		       ? BPF_RB_FORCE_WAKEUP
		       : BPF_RB_NO_WAKEUP;
}

static __always_inline bool send_code(const struct stack_work *work, const struct code_key *key,
				      __u64 table, __u64 size, __u64 room)
{
	const struct control *ctl = running_control();
	void *ring = roomy_ring();
	struct code_record *record;

	if (!ctl || !ring || !(record = bpf_ringbuf_reserve(ring, sizeof(*record) + room, 0)))
		return false;
	record->head = work->record.head;
	record->head.type = RECORD_CODE;
	record->head.time--;
	record->code = key->code;
	record->check = key->check;
	python_copy_code(NULL, &work->runtime.layout, key->code, &record->copy);
	pin(size);
	if (size > room || !python_peek(NULL, record + 1, size, table + PYTHON_BYTES_DATA))
		size = 0;
	record->table_size = size;
	bpf_ringbuf_submit(record, stack_wake_flags(ctl, ring));
	return true;
}

/* Makes sure that user space has the code of one frame. Returns false past the last frame. */
__weak __noinline int stack_send_code(__u64 index)
{
	struct stack_work *work = current_work(0);
	const struct python_frame *frame;
	struct code_key key;
	__u64 table, size;
	__u8 sent = 1;

	if (!work || index >= PYTHON_DEPTH || index >= work->record.copy.python.count)
		return false;
	frame = &work->record.copy.python.frames[index];
	key = (struct code_key){ work->record.head.image, frame->code, frame->check };
	if (!key.code || bpf_map_lookup_elem(&codes_sent, &key))
		return true;
	table = python_word(NULL, key.code + work->runtime.layout.code_table);
	size = python_word(NULL, table + PYTHON_OBJECT_LENGTH);
	if (size <= CODE_TABLE_SMALL ? send_code(work, &key, table, size, CODE_TABLE_SMALL)
				     : send_code(work, &key, table, size, CODE_TABLE_LARGE))
		bpf_map_update_elem(&codes_sent, &key, &sent, BPF_ANY);
	return true;
}

/* A forked child runs its parent's interpreter well before user space hears of it. */
static __always_inline struct python_runtime *current_runtime(const struct thread_state *thread)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct python_runtime *runtime = bpf_map_lookup_elem(&python_runtimes, &thread->image);
	struct thread_state *parent;

	if (runtime || task->self_exec_id != task->real_parent->self_exec_id)
		return runtime;
	parent = thread_of(task->real_parent);
	return parent ? bpf_map_lookup_elem(&python_runtimes, &parent->image) : NULL;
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
	struct stack_work *work;
	__u64 *paid_until;

	if (!settings)
		return 0;
	if (end - start < settings->slow_sync)
		wishes &= ~STACK_IF_SLOW_SYNC;
	wishes &= settings->wishes;
	if (!wishes || !(work = current_work(BPF_LOCAL_STORAGE_GET_F_CREATE)))
		return 0;
	paid_until = wishes & STACK_FREQUENT ? &work->paid_until[0] : &work->paid_until[1];
	if (*paid_until > end + STACK_BURST_NS)
		return 0;
	*paid_until = (*paid_until > end ? *paid_until : end) +
		      (__u64)stack_send(RECORD_STACK, wishes & STACK_IF_BACKWARD, start, end) *
			      STACK_NS_PER_BYTE;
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
