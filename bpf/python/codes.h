/* Finds a thread's interpreter, and sends user space each code object that it will have to name. */
#pragma once

#include "python/peek.h"
#include "stacks/stack_records.h"

enum {
	BPF_RB_RING_SIZE = 1,
};

/* By image. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, STACK_PROCESSES);
	__type(key, __u64);
	__type(value, struct python_runtime);
} python_runtimes SEC(".maps") __weak;

struct code_key {
	__u64 image, code;
	__u32 check, type; /* of the record */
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

static __always_inline bool send_code(const struct python_layout *layout, const struct record *head,
				      const struct code_key *key, __u64 table, __u64 size,
				      __u64 room)
{
	const struct control *ctl = running_control();
	void *ring = roomy_ring();
	struct code_record *record;

	if (!ctl || !ring || !(record = bpf_ringbuf_reserve(ring, sizeof(*record) + room, 0)))
		return false;
	record->head = *head;
	record->head.type = key->type;
	record->head.time--;
	record->code = key->code;
	record->check = key->check;
	python_copy_code(NULL, layout, key->code, &record->copy);
	pin(size);
	if (size > room || !python_peek(NULL, record + 1, size, table + PYTHON_BYTES_DATA))
		size = 0;
	record->table_size = size;
	submit(ctl, ring, record, sizeof(*record) + room);
	return true;
}

/* Sends it just ahead of the record with this `head`, unless that was done before. */
static __always_inline void share_code(const struct python_layout *layout,
				       const struct record *head, const struct code_key *key)
{
	__u64 table, size;
	__u8 sent = 1;

	if (bpf_map_lookup_elem(&codes_sent, key))
		return;
	table = python_word(NULL, key->code + layout->code_table) + layout->header;
	size = python_word(NULL, table + PYTHON_OBJECT_LENGTH);
	if (size <= CODE_TABLE_SMALL ? send_code(layout, head, key, table, size, CODE_TABLE_SMALL)
				     : send_code(layout, head, key, table, size, CODE_TABLE_LARGE))
		bpf_map_update_elem(&codes_sent, key, &sent, BPF_ANY);
}
