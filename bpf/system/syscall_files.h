/* Which file a system call works on. */
#pragma once

#include "core/files.h"
#include "core/frames.h"

/* Returns the file's key, having sent its path unless user space already has it. */
SUBPROGRAM __u64 name_file(const struct control *ctl, struct task_struct *task,
			   const struct syscall_record *call, __u32 fd)
{
	struct file *file = file_of(task, fd);
	struct file_record *record;
	__u64 key, *named;
	__u32 slot;
	void *ring;

	if (!file)
		return 0;
	key = file_key(file);
	slot = key % FILE_SLOTS;
	named = bpf_map_lookup_elem(&named_files, &slot);
	if (!named || *named == key)
		return key;
	ring = cpu_ring();
	record = ring ? bpf_ringbuf_reserve(ring, sizeof(*record), 0) : NULL;
	if (!record)
		return 0;
	record->head = (struct record){ .type = RECORD_FILE, .time = call->start };
	record->file = key;
	read_peer(file, &record->peer);
	read_path(task, file, &record->path);
	submit(ctl, ring, record, sizeof(*record));
	*named = key;
	return key;
}

/* A socket with a time-out waits in poll(), and not in the call that then moves its bytes. */
static __always_inline void note_polled(struct syscall_record *call)
{
	int fd = -1;

	if (call->arguments[1] == 1 &&
	    bpf_probe_read_user(&fd, sizeof(fd), (void *)call->arguments[0]))
		fd = -1;
	call->arguments[2] = fd;
}
