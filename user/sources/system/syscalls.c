/* The module of system calls: the stored ones with their paths, and the counts of the rest. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>

#include "capture/module.h"
#include "kernel/paths.h"
#include "sources/system/syscall_table.h"
#include "target/memory.h"

#define FUTEX_COMMAND_MASK 0x7f
#define COUNTERS_A_READ 1024

enum {
	RET,
	FD,
	PATH,
	EXTRA
};

/* clang-format off */
#define RET_FIELD   { "ret", VALUE_ENUM, syscall_errors }
#define FILE_FIELDS RET_FIELD, { "fd", VALUE_INT }, { "path", VALUE_TEXT }
/* clang-format on */

static const struct {
	const char *category;
	uint32_t field_count;
	struct field fields[4];
} shapes[] = {
	[SHAPE_PLAIN] = { "", 1, { RET_FIELD } },
	[SHAPE_IO] = { "io", 4, { FILE_FIELDS, { "bytes", VALUE_UINT } } },
	[SHAPE_FILE] = { "file", 3, { FILE_FIELDS } },
	[SHAPE_IOCTL] = { "", 4, { FILE_FIELDS, { "request", VALUE_HEX } } },
	[SHAPE_FUTEX] = { "",
			  3,
			  { RET_FIELD,
			    { "address", VALUE_HEX },
			    { "op", VALUE_ENUM, futex_operations } } },
};

static const struct field counter_fields[] = {
	{ "syscall", VALUE_TEXT },  { "calls", VALUE_UINT }, { "errors", VALUE_UINT },
	{ "total_ns", VALUE_UINT }, { "bytes", VALUE_UINT },
};
static const struct event_type counter_type = { KIND_COUNTER, "short_syscalls", "syscall", "",
						EVENT_FIELDS(counter_fields) };

struct named_file {
	uint64_t key;
	char *path;
};

struct syscalls {
	struct capture *capture;
	struct event_type types[SYSCALL_SLOTS];
	char numbered_names[SYSCALL_SLOTS][16];
	struct named_file files[FILE_SLOTS]; /* slot for slot as BPF's table */
	struct named_file open_file;	     /* of the open call that a checkpoint gives next */
	int counters_fd;
	struct map reported; /* by syscall_key: the totals that are in the trace already */
	int64_t counted_at;
};

static void remember_file(struct syscalls *syscalls, const struct file_record *record)
{
	struct named_file *file = record->head.flags & RECORD_OPEN
					  ? &syscalls->open_file
					  : &syscalls->files[record->file % FILE_SLOTS];
	char path[PATH_TEXT_SIZE];

	free(file->path);
	*file = (struct named_file){ record->file, xstrdup(path_text(&record->path, path)) };
}

static const char *path_of(const struct syscalls *syscalls, const struct syscall_record *record,
			   size_t size, char late[SYSCALL_PATH_SIZE])
{
	const struct syscall_spec *spec = &syscall_describe(record->head.detail)->spec;
	bool open = record->head.flags & RECORD_OPEN;
	const struct named_file *file =
		open ? &syscalls->open_file : &syscalls->files[record->file % FILE_SLOTS];
	const char *given = (const char *)(record + 1);

	if (record->file)
		return file->key == record->file ? file->path : NULL;
	if (size > sizeof(*record))
		return *given ? given : NULL;
	if (open && spec->path_argument &&
	    target_read_text((pid_t)record->head.tid, record->arguments[spec->path_argument - 1],
			     late, SYSCALL_PATH_SIZE))
		return late;
	return NULL;
}

static void set(struct event *event, int field, bool known, uint64_t value)
{
	event->values[field].u = value;
	event->absent |= (uint32_t)!known << field;
}

static void emit_syscall(struct syscalls *syscalls, struct traced_thread *thread,
			 const struct syscall_record *record, size_t size)
{
	const struct syscall_description *description = syscall_describe(record->head.detail);
	bool returned = !(record->head.flags & (RECORD_OPEN | RECORD_END_UNKNOWN));
	bool succeeded = returned && record->result >= 0;
	char late[SYSCALL_PATH_SIZE];
	struct event event;

	event_begin(syscalls->capture, &event, thread, &record->head, record->start);
	event.type = &syscalls->types[record->head.detail];
	set(&event, RET, returned, (uint64_t)record->result);
	if (description->shape == SHAPE_FUTEX) {
		event.values[1].u = record->arguments[0];
		event.values[2].u = record->arguments[1] & FUTEX_COMMAND_MASK;
	} else if (description->shape != SHAPE_PLAIN) {
		if (description->spec.returns_fd)
			set(&event, FD, succeeded, (uint64_t)record->result);
		else
			set(&event, FD, description->spec.fd_argument,
			    (uint64_t)(int32_t)record->arguments[0]);
		event.values[PATH].text = path_of(syscalls, record, size, late);
		event.absent |= (uint32_t)!event.values[PATH].text << PATH;
	}
	if (description->shape == SHAPE_IO)
		set(&event, EXTRA, succeeded, (uint64_t)record->result);
	else if (description->shape == SHAPE_IOCTL)
		event.values[EXTRA].u = (uint32_t)record->arguments[1];
	capture_emit(syscalls->capture, &event);
}

static void on_record(void *state, struct traced_thread *thread, const struct record *record,
		      size_t size)
{
	if (record->type == RECORD_FILE)
		remember_file(state, (const void *)record);
	else if (thread)
		emit_syscall(state, thread, (const void *)record, size);
}

static void report_counter(struct syscalls *syscalls, const struct syscall_key *key,
			   const struct syscall_totals *totals, int64_t now, bool last)
{
	struct traced_process *process =
		map_find_id(capture_processes(syscalls->capture), key->image);
	struct event event = { .type = &counter_type, .ts = syscalls->counted_at };
	struct syscall_totals *reported;

	/* The counts run ahead of the records; this process's turn comes at the next checkpoint. */
	if (!process && !last)
		return;
	reported = map_obtain(&syscalls->reported, key, sizeof(*key), sizeof(*reported), NULL);
	if (totals->calls != reported->calls) {
		event.thread = &capture_thread(syscalls->capture, key->image, IMAGE_PID(key->image))
					->thread;
		event.dur = now - event.ts;
		event.values[0].text = syscalls->types[key->number].name;
		event.values[1].u = totals->calls - reported->calls;
		event.values[2].u = totals->errors - reported->errors;
		event.values[3].u = totals->total_ns - reported->total_ns;
		set(&event, 4, syscall_describe((int)key->number)->spec.returns_bytes,
		    totals->bytes - reported->bytes);
		capture_emit(syscalls->capture, &event);
		*reported = *totals;
	}
	if (process && process->ended) {
		bpf_map_delete_elem(syscalls->counters_fd, key);
		map_remove(&syscalls->reported, reported);
	}
}

static void on_checkpoint(void *state, int64_t now, bool last)
{
	struct syscall_key keys[COUNTERS_A_READ];
	struct syscall_totals totals[COUNTERS_A_READ];
	struct syscalls *syscalls = state;
	uint32_t position;

	for (int rc = 0, first = 1; rc == 0; first = 0) {
		uint32_t count = COUNTERS_A_READ;

		rc = bpf_map_lookup_batch(syscalls->counters_fd, first ? NULL : &position,
					  &position, keys, totals, &count, NULL);
		for (uint32_t i = 0; i < count && (rc == 0 || rc == -ENOENT); i++)
			report_counter(syscalls, &keys[i], &totals[i], now, last);
	}
	syscalls->counted_at = now;
}

static int start(void *state, struct capture *capture, struct error *err)
{
	struct syscalls *syscalls = state;

	syscalls->capture = capture;
	syscalls->counters_fd =
		bpf_object__find_map_fd_by_name(capture_core_bpf(capture), "short_syscalls");
	for (int number = 0; number < SYSCALL_SLOTS; number++) {
		enum syscall_shape shape = syscall_describe(number)->shape;
		char *numbered = syscalls->numbered_names[number];
		const char *name =
			number == SYSCALL_FOREIGN ? "syscall_other" : syscall_name(number);

		snprintf(numbered, sizeof(syscalls->numbered_names[0]), "syscall_%d", number);
		syscalls->types[number] = (struct event_type){
			KIND_SYSCALL,		name ? name : numbered, "syscall",
			shapes[shape].category, shapes[shape].fields,	shapes[shape].field_count
		};
	}
	capture_cover(capture, SOURCE_SYSCALL, "live", NULL);
	return 0;
}

static void free_state(void *state)
{
	struct syscalls *syscalls = state;

	for (size_t i = 0; i < FILE_SLOTS; i++)
		free(syscalls->files[i].path);
	free(syscalls->open_file.path);
	map_clear(&syscalls->reported);
}

const struct module syscall_module = {
	.name = "syscall",
	.sources = SOURCE_BIT(SOURCE_SYSCALL),
	.state_size = sizeof(struct syscalls),
	.start = start,
	.free = free_state,
	.first_record = RECORD_SYSCALL,
	.last_record = RECORD_FILE,
	.record = on_record,
	.checkpoint = on_checkpoint,
};
