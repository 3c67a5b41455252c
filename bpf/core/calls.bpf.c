/*
 * The one program behind every table row. The cookie names a spec, which says what to copy; user
 * space makes sense of the words. Uprobe programs can be preempted, so a call is built in its
 * thread's own state and never in per-CPU scratch space.
 */
#include "frames.h"
#include "stacks/stack.h"
#include "uprobe_program.h"

struct sequence_key {
	__u64 image, pointer;
	__u32 integer, tag;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 32768);
	__type(key, struct sequence_key);
	__type(value, __u64);
} sequences SEC(".maps");

#if defined(__TARGET_ARCH_x86)
#define RETURN_POPS 8
#define result_register(regs) ((regs)->ax)
#else
#define RETURN_POPS 0
#define result_register(regs) ((regs)->regs[0])
#endif

static __always_inline void copy_registers(const struct pt_regs *regs, __u64 *words)
{
#if defined(__TARGET_ARCH_x86)
	words[0] = regs->di;
	words[1] = regs->si;
	words[2] = regs->dx;
	words[3] = regs->cx;
	words[4] = regs->r8;
	words[5] = regs->r9;
#else
#pragma unroll
	for (int i = 0; i < 8; i++)
		words[i] = regs->regs[i];
	words[8] = regs->regs[30];
#endif
}

static __always_inline __u64 word_at(const struct call_record *call, __u64 index)
{
	pin(index);
	if (index >= CALL_WORDS)
		return 0;
	pin(index);
	return call->words[index];
}

static __always_inline void fetch(struct call_frame *frame, const struct call_fetch *what, int bit)
{
	struct call_record *call = &frame->record;
	__u64 to = what->to, size = what->size, base = word_at(call, what->from);

	if (what->from == WORD_STACK_POINTER)
		base = frame->stack_pointer;
	else if (what->from == WORD_RESULT)
		base = call->result;
	pin(to);
	pin(size);
	if (to >= CALL_WORDS || size > CALL_FETCH_SIZE ||
	    bpf_probe_read_user(&call->words[to], size, (void *)base + what->offset))
		call->failed_fetches |= 1 << bit;
}

/*
 * Every launch has parameters on the stack. They come by way of the BPF stack, because a hardened
 * kernel takes longer to check any other destination than to copy. Returns how many fetches it
 * made.
 */
static __always_inline int fetch_parameters(struct call_frame *frame, const struct call_spec *spec)
{
	const struct call_fetch *first = &spec->fetches[0];
	__u64 copy[6];

	if (!spec->entry_fetches || first->from != WORD_STACK_POINTER ||
	    first->size > sizeof(copy) ||
	    bpf_probe_read_user(copy, sizeof(copy), (void *)frame->stack_pointer + first->offset))
		return 0;
	__builtin_memcpy(&frame->record.words[CALL_REGISTERS], copy, sizeof(copy));
	return 1;
}

static __always_inline void number_call(const struct call_spec *spec, struct call_record *call)
{
	struct sequence_key key = {
		.image = call->head.image,
		.pointer = word_at(call, spec->sequence_keys[0]),
		.integer = word_at(call, spec->sequence_keys[1]),
		.tag = spec->sequence_tag,
	};
	__u64 *count = bpf_map_lookup_elem(&sequences, &key);
	__u64 to = spec->sequence_word, before = count ? *count : 0, first = 1;

	if (count)
		__sync_fetch_and_add(count, 1);
	else
		bpf_map_update_elem(&sequences, &key, &first, BPF_NOEXIST);
	pin(to);
	if (to < CALL_WORDS)
		call->words[to] = before;
}

/* Returns false if the string is longer than `room` and there is a larger size to try. */
static __always_inline bool emit_with_text(const struct control *ctl, const struct call_spec *spec,
					   const struct call_record *call, const __u32 room)
{
	void *ring = cpu_ring();
	struct call_record *copy = ring ? bpf_ringbuf_reserve(ring, sizeof(*copy) + room, 0) : NULL;
	long size;

	if (!copy) {
		count_lost(spec->source);
		return true;
	}
	size = bpf_probe_read_user_str(copy + 1, room, (void *)word_at(call, spec->text_word));
	if (size == room && room < CALL_TEXT_LONG) {
		bpf_ringbuf_discard(copy, BPF_RB_NO_WAKEUP);
		return false;
	}
	*copy = *call;
	copy->text_size = size > 0 ? size : 0;
	submit(ctl, ring, copy, sizeof(*copy) + room);
	return true;
}

static __always_inline void emit_call(struct pt_regs *regs, const struct control *ctl,
				      struct thread_state *thread, const struct call_spec *spec,
				      struct call_record *call)
{
	stack_on_call(regs, ctl, thread, spec, call);
	if (spec->text_word == WORD_NONE)
		emit(ctl, spec->source, call, call_size(spec));
	else if (!emit_with_text(ctl, spec, call, CALL_TEXT_SHORT))
		emit_with_text(ctl, spec, call, CALL_TEXT_LONG);
}

/*
 * Ends the calls that a longjmp or a detach left behind: those deeper in the stack than
 * `stack_pointer`, or at it for the function `entered`. Another one at it made a tail call.
 * Returns the innermost call that is left.
 */
static __always_inline struct call_frame *innermost_call(const struct control *ctl,
							 struct thread_state *thread,
							 __u64 stack_pointer, __u32 entered)
{
	for (int i = 0; i < CALL_DEPTH; i++) {
		struct call_frame *top = frame_at(thread, thread->depth - 1);

		if (!top || top->stack_pointer > stack_pointer ||
		    (top->stack_pointer == stack_pointer && top->record.head.detail != entered))
			return top;
		abandon_call(ctl, thread);
	}
	return NULL;
}

/* Returns whether the call needs its return probe. */
static __always_inline bool enter(struct pt_regs *regs, const bool in_session)
{
	__u64 cookie = bpf_get_attach_cookie(regs);
	struct thread_state *thread = entering_thread(regs, cookie);
	const struct call_spec *spec = spec_of(COOKIE_SPEC(cookie));
	const struct control *ctl = running_control();
	struct call_frame *outer, *frame;
	struct call_record *call;
	__u64 nested = 0;
	bool detached;

	if (!thread || !spec || !ctl)
		return cookie & COOKIE_MEASURING;
	/* After a detach, the calls that were under way are all behind us. */
	detached = thread->depth && !pending_returns(bpf_get_current_task_btf());
	outer = innermost_call(ctl, thread, detached ? ~0ULL : regs->sp, COOKIE_SPEC(cookie));
	if (outer)
		nested = outer->hides_inner;
	frame = frame_at(thread, thread->depth);
	if (!frame) {
		count_lost(spec->source);
		return false;
	}

	frame->stack_pointer = regs->sp;
	frame->hides_inner = nested | (spec->transparent ? 0 : RECORD_NESTED);
	call = &frame->record;
	record_init(&call->head, RECORD_CALL, thread, 0);
	call->head.detail = COOKIE_SPEC(cookie);
	call->head.flags = nested;
	call->failed_fetches = call->text_size = 0;
	copy_registers(regs, call->words);
	for (int i = fetch_parameters(frame, spec); i < CALL_FETCHES && i < spec->entry_fetches;
	     i++)
		fetch(frame, &spec->fetches[i], i);
	if (spec->sequence_word != WORD_NONE)
		number_call(spec, call);
	call->start = bpf_ktime_get_ns();

	if (in_session && nested && spec->brief_when_nested)
		cookie |= COOKIE_UNPAIRED;
	if (!(cookie & (COOKIE_ENTRY_ONLY | COOKIE_UNPAIRED))) {
		barrier(); /* a checkpoint may read the frame as soon as it is counted */
		thread->depth++;
		return true;
	}
	if (cookie & COOKIE_UNPAIRED)
		call->head.flags |= RECORD_END_UNKNOWN;
	call->head.time = call->start;
	call->result = 0;
	emit_call(regs, ctl, thread, spec, call);
	return false;
}

static __always_inline int leave(struct pt_regs *regs)
{
	__u64 cookie = bpf_get_attach_cookie(regs), stack_pointer = regs->sp - RETURN_POPS;
	struct thread_state *thread = probed_thread(cookie);
	const struct call_spec *spec = spec_of(COOKIE_SPEC(cookie));
	const struct control *ctl = running_control();
	struct call_frame *frame;

	if (!thread || !spec || !ctl)
		return 0;
	frame = innermost_call(ctl, thread, stack_pointer, CALL_SPECS);
	if (!frame || frame->stack_pointer != stack_pointer ||
	    frame->record.head.detail != COOKIE_SPEC(cookie))
		return 0; /* it was entered before the probes were live, or before a fork */

	/* In this order, a call that a checkpoint saw open always ends after that checkpoint. */
	thread->depth--;
	frame->record.head.time = bpf_ktime_get_ns();
	frame->record.result = result_register(regs);
	for (int i = 0; i < CALL_FETCHES && i < spec->fetch_count; i++) {
		if (i >= spec->entry_fetches)
			fetch(frame, &spec->fetches[i], i);
	}
	emit_call(regs, ctl, thread, spec, &frame->record);
	return 0;
}

/*
 * Runs at both ends, and on entry decides whether there is to be a return probe at all: a process
 * outside the scope takes one trap instead of two. The kfunc that tells the ends apart has changed
 * its signature since it came; the instruction pointer has not.
 */
static __always_inline int on_either_end(struct pt_regs *regs)
{
	if (PT_REGS_IP(regs) != bpf_get_func_ip(regs))
		return leave(regs);
	return enter(regs, true) ? 0 : 1;
}

static __always_inline int on_entry(struct pt_regs *regs)
{
	enter(regs, false);
	return 0;
}

UPROBE_PROGRAM("uprobe", call_session, on_either_end)
UPROBE_PROGRAMS("uprobe", enter, on_entry)
UPROBE_PROGRAMS("uretprobe", leave, leave)
