/* The one program behind every edge of every range. */
#include "ranges/operand.h"
#include "stacks/stack.h"
#include "uprobe_program.h"

#include "ranges/range_records.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, RANGE_SPECS);
	__type(key, __u32);
	__type(value, struct range_spec);
} range_specs SEC(".maps");

/*
 * The ranges whose beginning user space was sent. So a range is counted as lost once, whichever
 * edge found the ring full, and an end is never paired with some earlier beginning.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, RANGE_OPEN);
	__type(key, struct range_key);
	__type(value, __u64);
} open_ranges SEC(".maps");

/* Sets the key to the depth of the range that begins or ends. False if there is none to end. */
static __always_inline bool take_depth(struct range_key *key, bool begins)
{
	__u64 *count, depth;

	key->key = RANGE_DEPTH_KEY;
	count = bpf_map_lookup_elem(&open_ranges, key);
	if (!count && !begins)
		return false;
	depth = (count ? *count : 0) + (begins ? 1 : -1);
	if (!depth)
		bpf_map_delete_elem(&open_ranges, key);
	else
		bpf_map_update_elem(&open_ranges, key, &depth, BPF_ANY);
	key->key = begins ? depth - 1 : depth;
	return true;
}

/* A forked child has yet to fault the strings in, but then it also starts outside a collection. */
static __always_inline __u8 role_of_phase(__u64 text, const struct range_key *key)
{
	char phase[4];

	if (bpf_probe_read_user(phase, sizeof(phase), (void *)text))
		return bpf_map_lookup_elem(&open_ranges, key) ? RANGE_END : RANGE_BEGIN;
	return phase[2] == 'o' ? RANGE_END : RANGE_BEGIN;
}

static __always_inline bool send(const struct range_record *from, __u64 text_size)
{
	const struct control *ctl = running_control();
	__u64 size = sizeof(*from) + text_size;
	void *ring = cpu_ring(), *text = (void *)from->text_address;
	struct range_record *record;

	if (!ctl || !ring || !(record = bpf_ringbuf_reserve(ring, size, 0)))
		return false;
	*record = *from;
	if (text_size && from->text_kind == RANGE_TEXT_WIDE)
		record->text_copied = !bpf_probe_read_user(record + 1, text_size, text);
	else if (text_size)
		record->text_copied = bpf_probe_read_user_str(record + 1, text_size, text) > 0;
	submit(ctl, ring, record, size);
	return true;
}

/* Keeps `open_ranges` in step with the record. Returns false if the range is lost. */
static __always_inline bool deliver(const struct range_spec *spec, struct range_record *record)
{
	const struct range_key *key = &record->key;
	__u8 role = record->role;

	if (role == RANGE_END && bpf_map_delete_elem(&open_ranges, key))
		return true;
	if (role == RANGE_DETAIL && !bpf_map_lookup_elem(&open_ranges, key))
		return true;
	if (role == RANGE_BEGIN) {
		if ((spec->stacked && key->key >= RANGE_DEPTH) ||
		    bpf_map_update_elem(&open_ranges, key, &record->head.time, BPF_ANY))
			return false;
		if (spec->stack_wishes)
			stack_wish(spec->stack_wishes, record->head.time, record->head.time);
	}
	if (record->text_kind ? send(record, RANGE_TEXT_SIZE) : send(record, 0))
		return true;
	if (role == RANGE_BEGIN)
		bpf_map_delete_elem(&open_ranges, key);
	return role == RANGE_DETAIL;
}

/* Apart from the program, so that the verifier does not multiply the paths through each. */
__weak __noinline __u64 range_operand(__u32 index, __u64 which)
{
	struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
	const struct range_spec *spec = bpf_map_lookup_elem(&range_specs, &index);

	if (!spec || which >= RANGE_OPERANDS)
		return 0;
	return evaluate(regs, &spec->operands[which]);
}

static __always_inline bool comes_again(struct pt_regs *regs, const struct range_reentry *reentry)
{
	__u64 here = PT_REGS_IP(regs);

	return reentry->pointer &&
	       python_word(NULL, here + reentry->pointer) - (here + reentry->code) <
		       reentry->code_size;
}

static __always_inline int on_edge(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread_state *thread = entering_thread(regs, cookie);
	__u32 index = cookie & (RANGE_SPECS - 1);
	const struct range_spec *spec = bpf_map_lookup_elem(&range_specs, &index);
	struct range_record record = { 0 };

	if (!thread || !spec || !running_control() || comes_again(regs, &spec->reentry))
		return 0;
	record_init(&record.head, RECORD_RANGE, thread, bpf_ktime_get_ns());
	record.key = (struct range_key){ thread->image, range_operand(index, RANGE_KEY),
					 spec->process_wide ? 0 : thread->tid, spec->family };
	record.text_address = range_operand(index, RANGE_TEXT);
	record.values[0] = range_operand(index, RANGE_FIRST);
	record.values[1] = range_operand(index, RANGE_SECOND);
	record.role = spec->role;
	record.failed = spec->failed;
	record.text_kind = spec->text_kind;
	if (spec->text_kind == RANGE_TEXT_TYPED)
		record.text_kind =
			(__u32)record.values[0] <= RANGE_TEXT_WIDE ? record.values[0] : 0;
	if (spec->role == RANGE_PHASE)
		record.role = role_of_phase(record.text_address, &record.key);
	if (spec->stacked && !take_depth(&record.key, spec->role == RANGE_BEGIN))
		return 0;
	if (!deliver(spec, &record))
		count_lost(spec->source);
	return 0;
}

UPROBE_PROGRAMS("uprobe", edge, on_edge)
