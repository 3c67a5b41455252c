/* What the C++ runtime writes to standard error before it aborts a process. */
#pragma once

#include "core/frames.h"
#include "python/exception_records.h"

#define STANDARD_ERROR 2
#define TERMINATE_CALLED 0x74616e696d726574ULL	 /* "terminat" */
#define TERMINATE_CALLED_2 0x64656c6c61632065ULL /* "e called" */
#define TERMINATE_WRITES 6

/* On entry to such a write. The runtime makes one for each piece of its text. */
SUBPROGRAM void note_last_words(const struct control *ctl, struct thread_state *thread)
{
	const void *text = (void *)thread->syscall.arguments[1];
	__u64 size = thread->syscall.arguments[2], start[2] = {};
	struct last_words_record *record;
	void *ring;

	if (!(ctl->sources & SOURCE_BIT(SOURCE_EXCEPTION)) ||
	    thread->terminates >= TERMINATE_WRITES)
		return;
	if (!thread->terminates) {
		bpf_probe_read_user(start, sizeof(start), text);
		if (start[0] != TERMINATE_CALLED || start[1] != TERMINATE_CALLED_2)
			return;
	}
	thread->terminates++;
	ring = cpu_ring();
	record = ring ? bpf_ringbuf_reserve(ring, sizeof(*record), 0) : NULL;
	if (!record) {
		count_lost(SOURCE_EXCEPTION);
		return;
	}
	record_init(&record->head, RECORD_LAST_WORDS, thread, thread->syscall.start);
	pin(size);
	if (size > LAST_WORDS_SIZE)
		size = LAST_WORDS_SIZE;
	record->size = bpf_probe_read_user(record->text, size, text) ? 0 : size;
	submit(ctl, ring, record, sizeof(*record));
}
