/*
 * The event model: what producers make, the file stores and consumers read. docs/events.md lists
 * the events that Sidelight records.
 *
 * An event borrows everything it points to. Its strings and stack are valid only while it is being
 * handed over. Strings are NUL-terminated, never NULL, and may hold any other byte.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EVENT_MAX_FIELDS 24

/* These numbers are in trace files: append only. */
enum event_kind {
	KIND_CALL,
	KIND_SYSCALL,
	KIND_RANGE,
	KIND_SCHED,
	KIND_PROCESS,
	KIND_COUNTER,
	KIND_SAMPLE,
	KIND_GAP,
	KIND_COVERAGE,
	KIND_COUNT,
};

enum value_type {
	VALUE_INT,
	VALUE_UINT,
	VALUE_HEX, /* an address or a handle */
	VALUE_BOOL,
	VALUE_ENUM, /* an integer, some of whose values have names */
	VALUE_TEXT,
};

enum event_flag {
	EVENT_OPEN = 1 << 0,	      /* had not ended when last seen; dur runs until then */
	EVENT_END_UNKNOWN = 1 << 1,   /* its end could not be seen; dur runs until that was known */
	EVENT_NESTED = 1 << 2,	      /* made inside another traced call, which holds its time */
	EVENT_START_UNKNOWN = 1 << 3, /* already under way when the capture first saw it */
};

struct enum_name {
	int64_t value;
	const char *name;
};

struct field {
	const char *name;
	enum value_type type;
	const struct enum_name *names; /* for VALUE_ENUM; ends with a NULL name */
};

/*
 * Two field names are special. "ret" is the result of a call. "name", a VALUE_TEXT, overrides the
 * type's name, for events that the traced program names itself.
 */
struct event_type {
	enum event_kind kind;
	const char *name;
	const char *source;   /* as given to -t */
	const char *category; /* "launch", "copy", "io", ...; may be "" */
	const struct field *fields;
	uint32_t field_count;
	uint32_t index; /* set by the reader: dense, and equal for equal types in all files */
};

/* Completes an event_type initializer. */
#define EVENT_FIELDS(array) .fields = (array), .field_count = sizeof(array) / sizeof((array)[0])

struct attribute {
	const char *key, *value;
};

/* One run of the tracer on one host. */
struct capture_info {
	uint32_t index; /* set by the reader: dense */
	const char *host, *boot_id;
	int64_t wall_start;	   /* ts 0 of this capture, in ns since the Unix epoch */
	int64_t clock_uncertainty; /* the host's own bound on its wall clock's error, or -1 */
	const struct attribute *attributes;
	uint32_t attribute_count;
};

/* One program image: an exec starts a new process with the same pid and start_time. */
struct process {
	uint32_t index;	   /* never reused; dense when set by the reader */
	uint32_t revision; /* raised whenever a member below changes */
	const struct capture_info *capture;
	int32_t pid, ppid;
	uint64_t start_time; /* ns since boot */
	uint32_t exec_count;
	int32_t rank, local_rank, world_size; /* -1 when unknown */
	const char *comm, *command;
	const char *job; /* equal for all ranks of one job; "" when unknown */
	const struct attribute *attributes;
	uint32_t attribute_count;
};

struct thread {
	uint32_t index; /* as for a process */
	uint32_t revision;
	const struct process *process;
	int32_t tid;
	const char *comm;
};

/* The function of a frame that is on its way from one binary to another, in a linker's stub. */
#define FUNCTION_STUB "[plt]"

struct frame {
	const char *function; /* "" when unknown */
	const char *file;     /* the source file of a Python frame, the binary of a native one */
	uint64_t offset;      /* native: the address within that binary */
	uint32_t line;	      /* 0 when unknown */
	bool python;
};

struct stack {
	const struct frame *frames; /* innermost first */
	uint32_t frame_count;
	bool truncated;
};

union value {
	int64_t i;
	uint64_t u;
	const char *text;
};

struct event {
	const struct event_type *type;
	const struct capture_info *capture; /* set by the reader */
	/* NULL for the whole host. An event of a whole process has its main thread. */
	const struct thread *thread;
	const struct stack *stack; /* or NULL */
	int64_t ts, dur;	   /* ts is the start, in ns since the capture began */
	uint32_t flags;
	uint32_t absent; /* bit i: the value of field i is unknown */
	union value values[EVENT_MAX_FIELDS];
};

static inline int64_t event_end(const struct event *event)
{
	return event->ts + event->dur;
}

/* `field` may be -1, as from event_type_field(). */
static inline bool event_has(const struct event *event, int field)
{
	return field >= 0 && !(event->absent >> field & 1);
}

/* The position of a field, or -1. Hot loops look it up once for each type. */
int event_type_field(const struct event_type *type, const char *name);

const char *event_name(const struct event *event);
int64_t event_integer(const struct event *event, const char *field, int64_t otherwise);
const char *event_text(const struct event *event, const char *field, const char *otherwise);

const char *event_kind_name(enum event_kind kind);
const char *enum_name_of(const struct enum_name *names, int64_t value); /* or NULL */
const char *attribute_find(const struct attribute *attributes, size_t count, const char *key);

/* A copy that owns its strings and stack, in one allocation for free(). */
struct event *event_clone(const struct event *event);
