/* The module of system calls: the stored ones with their paths, and the counts of the rest. */
#include <bpf/bpf.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>

#include "attempts.skel.h"
#include "capture/module.h"
#include "kernel/paths.h"
#include "sources/registry.h"
#include "sources/system/resource_errors.h"
#include "sources/system/syscall_table.h"
#include "syscalls.skel.h"
#include "target/file_locks.h"
#include "target/memory.h"

#define FUTEX_COMMAND_MASK 0x7f
#define COUNTERS_A_READ 1024

/* clang-format off */
#define RESULT_FIELD FIELD(FIELD_RET, VALUE_ENUM, syscall_errors)
#define FILE_FIELDS  RESULT_FIELD, FIELD(FIELD_FD, VALUE_INT), FIELD(FIELD_PATH, VALUE_TEXT)
#define PEER_FIELD   FIELD(FIELD_PEER, VALUE_TEXT)
#define READY_FIELD  FIELD(FIELD_READY, VALUE_BOOL)

static const struct {
	const char *category;
	uint32_t field_count;
	struct field fields[6];
} shapes[] = {
	[SHAPE_PLAIN] = { "",            1, { RESULT_FIELD } },
	[SHAPE_EPOLL] = { "",            1, { RESULT_FIELD } },
	[SHAPE_IO]    = { CATEGORY_IO,   6, { FILE_FIELDS, FIELD(FIELD_BYTES, VALUE_UINT), PEER_FIELD, READY_FIELD } },
	[SHAPE_FILE]  = { CATEGORY_FILE, 4, { FILE_FIELDS, PEER_FIELD } },
	[SHAPE_LOCK]  = { CATEGORY_FILE, 6, { FILE_FIELDS, PEER_FIELD, FIELD(FIELD_HOLDER_PID, VALUE_INT),
	                                      FIELD(FIELD_HOLDER_COMM, VALUE_TEXT) } },
	[SHAPE_SELECT] = { "",           6, { FILE_FIELDS, PEER_FIELD, FIELD(FIELD_COUNT, VALUE_UINT), READY_FIELD } },
	[SHAPE_IOCTL] = { "",            4, { FILE_FIELDS, FIELD(FIELD_REQUEST, VALUE_HEX) } },
	[SHAPE_FUTEX] = { "",            3, { RESULT_FIELD, FIELD(FIELD_ADDRESS, VALUE_HEX),
	                                      FIELD(FIELD_OP, VALUE_ENUM, futex_operations) } },
};
/* clang-format on */

struct named_file {
	uint64_t key, inode;
	char *path, *peer; /* the second may be NULL */
};

struct syscalls {
	struct capture *capture;
	struct event_type types[SYSCALL_SLOTS];
	char numbered_names[SYSCALL_SLOTS][16];
	struct named_file files[FILE_SLOTS]; /* slot for slot as BPF's table */
	struct named_file open_file;	     /* of the open call that a checkpoint gives next */
	struct syscalls_bpf *bpf;
	struct attempts_bpf *attempts; /* in its place, in a light capture */
	int counters_fd;
	struct map reported; /* by syscall_key: the totals that are in the trace already */
	int64_t counted_at;
	struct resource_errors errors;
	struct file_locks locks;
};

static void forget_file(struct named_file *file)
{
	free(file->path);
	free(file->peer);
}

static void remember_file(struct syscalls *syscalls, const struct file_record *record)
{
	struct named_file *file = record->head.flags & RECORD_OPEN
					  ? &syscalls->open_file
					  : &syscalls->files[record->file % FILE_SLOTS];
	char path[PATH_TEXT_SIZE];

	forget_file(file);
	*file = (struct named_file){ record->file, record->path.inode,
				     xstrdup(path_text(&record->path, path)),
				     peer_text(&record->peer) };
}

static const struct named_file *file_of(const struct syscalls *syscalls,
					const struct syscall_record *record)
{
	static const struct named_file unknown;
	const struct named_file *file = record->head.flags & RECORD_OPEN
						? &syscalls->open_file
						: &syscalls->files[record->file % FILE_SLOTS];

	return file->key == record->file ? file : &unknown;
}

static const char *path_of(const struct syscalls *syscalls, const struct syscall_record *record,
			   size_t size, char late[SYSCALL_PATH_SIZE])
{
	const struct syscall_spec *spec = &syscall_describe(record->head.detail)->spec;
	bool open = record->head.flags & RECORD_OPEN;
	const char *given = (const char *)(record + 1);

	if (record->file)
		return file_of(syscalls, record)->path;
	if (size > sizeof(*record) && spec->path_argument)
		return *given ? given : NULL;
	if (open && spec->path_argument &&
	    target_read_text((pid_t)record->head.tid, record->arguments[spec->path_argument - 1],
			     late, SYSCALL_PATH_SIZE))
		return late;
	return NULL;
}

/* Each is made when it is first needed. */
static const struct event_type *type_of(struct syscalls *syscalls, int number)
{
	struct event_type *type = &syscalls->types[number];
	char *numbered = syscalls->numbered_names[number];
	enum syscall_shape shape;
	const char *name;

	if (type->name)
		return type;
	shape = syscall_describe(number)->shape;
	name = number == SYSCALL_FOREIGN ? "syscall_other" : syscall_name(number);
	snprintf(numbered, sizeof(syscalls->numbered_names[0]), "syscall_%d", number);
	*type = (struct event_type){
		KIND_SYSCALL,		name ? name : numbered, "syscall",
		shapes[shape].category, shapes[shape].fields,	shapes[shape].field_count
	};
	event_type_bind(type);
	return type;
}

/* For free(). A socket has no peer yet, or no longer, unless the call has succeeded. */
static char *peer_given(const struct syscall_record *record)
{
	const struct socket_address *given = (const void *)(record + 1);
	struct socket_peer peer = { given->family, given->port };

	memcpy(peer.address, given->family == AF_INET ? given->v4 : given->v6,
	       given->family == AF_INET ? sizeof(given->v4) : sizeof(given->v6));
	return peer_text(&peer);
}

static void add_holder(struct syscalls *syscalls, struct event *event, uint64_t inode, pid_t asker)
{
	const struct lock_holder *holder = file_locks_find(&syscalls->locks, inode, asker);

	if (!holder)
		return;
	event_set_number(event, FIELD_HOLDER_PID, holder->pid);
	event_set_text(event, FIELD_HOLDER_COMM, holder->comm);
}

static void emit_syscall(struct syscalls *syscalls, struct traced_thread *thread,
			 const struct syscall_record *record, size_t size)
{
	const struct syscall_description *description = syscall_describe(record->head.detail);
	struct event event =
		event_of_record(syscalls->capture, type_of(syscalls, record->head.detail),
				&record->head, record->start);
	bool returned =
		!(record->head.flags & (RECORD_OPEN | RECORD_END_UNKNOWN | RECORD_NO_RESULT));
	char late[SYSCALL_PATH_SIZE];
	char *peer =
		description->spec.connects && size > sizeof(*record) ? peer_given(record) : NULL;

	if (returned)
		event_set_number(&event, FIELD_RET, record->result);
	if (returned && record->result >= 0)
		event_set_number(&event, description->spec.returns_fd ? FIELD_FD : FIELD_BYTES,
				 record->result);
	if (description->spec.polls && (int32_t)record->arguments[2] >= 0)
		event_set_number(&event, FIELD_FD, (int32_t)record->arguments[2]);
	else if (description->spec.fd_argument == 1)
		event_set_number(&event, FIELD_FD, (int32_t)record->arguments[0]);
	if (description->shape == SHAPE_SELECT)
		event_set_number(&event, FIELD_COUNT,
				 (uint32_t)record->arguments[description->spec.polls]);
	if (description->shape == SHAPE_FUTEX) {
		event_set_number(&event, FIELD_ADDRESS, (int64_t)record->arguments[0]);
		event_set_number(&event, FIELD_OP,
				 (int64_t)record->arguments[1] & FUTEX_COMMAND_MASK);
	} else if (type_field(event.type, FIELD_PATH) >= 0) {
		event_set_text(&event, FIELD_PATH, path_of(syscalls, record, size, late));
		event_set_text(&event, FIELD_PEER, peer ? peer : file_of(syscalls, record)->peer);
	}
	if (record->head.flags & RECORD_READY)
		event_set_number(&event, FIELD_READY, true);
	if (description->shape == SHAPE_IOCTL)
		event_set_number(&event, FIELD_REQUEST, (uint32_t)record->arguments[1]);
	if (description->shape == SHAPE_LOCK && returned &&
	    (record->result == -EAGAIN || record->result == -EACCES))
		add_holder(syscalls, &event, file_of(syscalls, record)->inode,
			   thread->process->process.pid);
	capture_emit(syscalls->capture, thread, &event);
	if (returned && record->result < 0)
		resource_errors_take_call(&syscalls->errors, syscalls->capture, thread, &event);
	free(peer);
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
	struct event event =
		event_over(schema_type(TYPE_SHORT_SYSCALLS), syscalls->counted_at, now);
	struct syscall_totals *reported;

	/* The counts run ahead of the records; this process's turn comes at the next checkpoint. */
	if (!process && !last)
		return;
	reported = map_obtain(&syscalls->reported, key, sizeof(*key), sizeof(*reported), NULL);
	if (totals->calls != reported->calls) {
		event_set_text(&event, FIELD_SYSCALL, type_of(syscalls, (int)key->number)->name);
		event_set_number(&event, FIELD_CALLS, (int64_t)(totals->calls - reported->calls));
		event_set_number(&event, FIELD_ERRORS,
				 (int64_t)(totals->errors - reported->errors));
		event_set_number(&event, FIELD_TOTAL_NS,
				 (int64_t)(totals->total_ns - reported->total_ns));
		if (syscall_describe((int)key->number)->spec.returns_bytes)
			event_set_number(&event, FIELD_BYTES,
					 (int64_t)(totals->bytes - reported->bytes));
		capture_emit(syscalls->capture,
			     capture_thread(syscalls->capture, key->image, IMAGE_PID(key->image)),
			     &event);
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

	for (int rc = 0, first = 1; rc == 0 && syscalls->bpf; first = 0) {
		uint32_t count = COUNTERS_A_READ;

		rc = bpf_map_lookup_batch(syscalls->counters_fd, first ? NULL : &position,
					  &position, keys, totals, &count, NULL);
		for (uint32_t i = 0; i < count && (rc == 0 || rc == -ENOENT); i++)
			report_counter(syscalls, &keys[i], &totals[i], now, last);
	}
	syscalls->counted_at = now;
}

static int load(void *state, struct capture *capture, struct error *err)
{
	struct kernel *kernel = capture_kernel(capture);
	struct syscalls *syscalls = state;

	syscalls->capture = capture;
	kernel->control->syscall_threshold = (uint64_t)capture_options(capture)->syscall_threshold;
	for (int number = 0; number < SYSCALL_SLOTS; number++)
		kernel->control->syscalls[number] = syscall_describe(number)->spec;
	if (capture_is_light(capture) && !capture_wants(capture, SOURCE_SCHED))
		return error_set(
			err, EINVAL,
			"a light capture sees system calls through the sched source, which is off.");
	if (capture_is_light(capture)) {
		syscalls->attempts = attempts_bpf__open();
		return syscalls->attempts
			       ? kernel_load(kernel, syscalls->attempts->obj, err)
			       : error_set_errno(err, errno, "cannot open its BPF programs");
	}
	syscalls->bpf = syscalls_bpf__open();
	if (!syscalls->bpf)
		return error_set_errno(err, errno, "cannot open the BPF programs of system calls");
	return kernel_load(kernel, syscalls->bpf->obj, err);
}

static int start_lightly(struct syscalls *syscalls, struct error *err)
{
	static const char *const programs[] = { "on_flock", "on_posix_lock", "on_tcp_state" };
	int rc = 0;

	for (size_t i = 0; i < ARRAY_SIZE(programs) && rc == 0; i++)
		rc = kernel_attach(capture_kernel(syscalls->capture), syscalls->attempts->obj,
				   programs[i], SOURCE_SYSCALL, TRACEPOINT_HINT, err);
	if (rc == 0)
		capture_cover(
			syscalls->capture, SOURCE_SYSCALL, STATE_LEFT_OUT,
			"only the calls that a thread slept in are seen, without their results");
	return rc;
}

static int start(void *state, struct capture *capture, struct error *err)
{
	struct kernel *kernel = capture_kernel(capture);
	struct syscalls *syscalls = state;
	int rc;

	if (syscalls->attempts)
		return start_lightly(syscalls, err);
	rc = kernel_attach(kernel, syscalls->bpf->obj, "on_sys_exit", SOURCE_SYSCALL,
			   TRACEPOINT_SYSCALL_EXIT, err);
	if (rc == 0)
		rc = kernel_attach(kernel, syscalls->bpf->obj, "on_sys_enter", SOURCE_SYSCALL,
				   TRACEPOINT_SYSCALL_ENTRY, err);
	if (rc < 0)
		return rc;
	syscalls->counters_fd = bpf_map__fd(syscalls->bpf->maps.short_syscalls);
	capture_cover(capture, SOURCE_SYSCALL, STATE_LIVE, NULL);
	return 0;
}

static void free_state(void *state)
{
	struct syscalls *syscalls = state;

	for (size_t i = 0; i < FILE_SLOTS; i++)
		forget_file(&syscalls->files[i]);
	forget_file(&syscalls->open_file);
	map_clear(&syscalls->reported);
	map_clear(&syscalls->errors.seen);
	file_locks_free(&syscalls->locks);
	syscalls_bpf__destroy(syscalls->bpf);
	attempts_bpf__destroy(syscalls->attempts);
}

static const struct module syscall_module = {
	.name = "syscall",
	.discovers_code = true,
	.state_size = sizeof(struct syscalls),
	.load = load,
	.start = start,
	.free = free_state,
	.first_record = RECORD_SYSCALL,
	.last_record = RECORD_FILE,
	.record = on_record,
	.checkpoint = on_checkpoint,
};

const struct source syscall_source = {
	.name = "syscall",
	.alias = "osrt",
	.by_default = true,
	.modules = { &syscall_module },
};
