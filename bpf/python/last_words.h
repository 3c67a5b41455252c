/* What the C++ runtime writes to standard error before it aborts a process. */
#pragma once

#include "core/frames.h"
#include "python/exception_records.h"

#define STANDARD_ERROR 2
#define TERMINATE_CALLED 0x74616e696d726574ULL	 /* "terminat" */
#define TERMINATE_CALLED_2 0x64656c6c61632065ULL /* "e called" */
#define TERMINATE_WRITES 6
#define STREAM_MAGIC 0xfbad /* the upper half of the flags of glibc's FILE */

/* A `size` of 0 takes a string, or as with fputc(), a character in its place. */
SUBPROGRAM void send_last_words(const struct control *ctl, struct thread_state *thread,
				const void *text, __u64 size)
{
	struct last_words_record *record;
	long length;
	void *ring;

	ring = cpu_ring();
	record = ring ? bpf_ringbuf_reserve(ring, sizeof(*record), 0) : NULL;
	if (!record) {
		count_lost(SOURCE_EXCEPTION);
		return;
	}
	record_init(&record->head, RECORD_LAST_WORDS, thread, bpf_ktime_get_ns());
	pin(size);
	if (size > LAST_WORDS_SIZE)
		size = LAST_WORDS_SIZE;
	if (size) {
		record->size = bpf_probe_read_user(record->text, size, text) ? 0 : size;
	} else if ((__u64)text <= 0xff) {
		record->text[0] = (__u64)text;
		record->size = 1;
	} else {
		length = bpf_probe_read_user_str(record->text, sizeof(record->text), text);
		record->size = length > 0 ? length - 1 : 0;
	}
	submit(ctl, ring, record, sizeof(*record));
}

/* On entry to a write to standard error. The runtime makes one for each piece of its text. */
static __always_inline void note_last_words(const struct control *ctl, struct thread_state *thread)
{
	const void *text = (void *)thread->syscall.arguments[1];
	__u64 size = thread->syscall.arguments[2], start[2] = {};

	if (!(ctl->sources & SOURCE_BIT(SOURCE_EXCEPTION)) || !size ||
	    thread->terminates >= TERMINATE_WRITES)
		return;
	if (!thread->terminates) {
		bpf_probe_read_user(start, sizeof(start), text);
		if (start[0] != TERMINATE_CALLED || start[1] != TERMINATE_CALLED_2)
			return;
	}
	thread->terminates++;
	send_last_words(ctl, thread, text, size);
}

static __always_inline bool is_stream(__u64 address)
{
	__u32 flags = 0;

	bpf_probe_read_user(&flags, sizeof(flags), (void *)address);
	return flags >> 16 == STREAM_MAGIC;
}

/* A light capture sees no writes. It probes each call that the runtime's handler makes instead. */
static __always_inline void note_handlers_call(struct pt_regs *regs, struct thread_state *thread)
{
	__u64 second = PT_REGS_PARM2(regs), third = PT_REGS_PARM3(regs),
	      fourth = PT_REGS_PARM4(regs);
	const struct control *ctl = running_control();
	bool is_fwrite;

	/* Or the compiler picks among their addresses, which older verifiers refuse. */
	pin(second);
	pin(third);
	pin(fourth);
	is_fwrite = second == 1 && is_stream(fourth);
	if (ctl && (is_fwrite || is_stream(second)))
		send_last_words(ctl, thread, (void *)PT_REGS_PARM1(regs), is_fwrite ? third : 0);
}
