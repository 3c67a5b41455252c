/*
 * The event model: what producers make, the file stores and consumers read. schema.h declares
 * its types and fields.
 *
 * An event borrows everything it points to. Its strings and stack are valid only while it is being
 * handed over. Strings are NUL-terminated, never NULL, and may hold any other byte.
 */
#pragma once

#include <string.h>

#include "trace/schema.h"

#define EVENT_MAX_FIELDS 24

enum event_flag {
	EVENT_OPEN = 1 << 0,	      /* had not ended when last seen; dur runs until then */
	EVENT_END_UNKNOWN = 1 << 1,   /* its end could not be seen; dur runs until that was known */
	EVENT_NESTED = 1 << 2,	      /* made inside another traced call, which holds its time */
	EVENT_START_UNKNOWN = 1 << 3, /* already under way when the capture first saw it */
};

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
/* That of a frame of which only the binary is known. */
#define FUNCTION_NATIVE "[native]"

struct frame {
	const char *function; /* "" when unknown */
	const char *file;     /* the source file of a Python frame, the binary of a native one */
	uint64_t offset;      /* native: the address within that binary */
	uint32_t line;	      /* 0 when unknown */
	bool python;
};

/* Whether it is Python of the standard library or of an installed package. */
bool frame_is_installed(const struct frame *frame);

struct stack {
	const struct frame *frames; /* innermost first */
	uint32_t frame_count;
	bool truncated;
	uint64_t key; /* if not 0, every stack of one stream with this key has these frames */
	const struct stack *lasting; /* its own address, if it lasts as long as its reader */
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

/* For loops over all fields. `at` is a position, and may be -1. */
static inline bool event_has_at(const struct event *event, int at)
{
	return at >= 0 && !(event->absent >> at & 1);
}

static inline bool event_has(const struct event *event, enum field_id field)
{
	return event_has_at(event, type_field(event->type, field));
}

/* Whether it has any of these classes. */
static inline bool event_is(const struct event *event, uint64_t classes)
{
	return type_is(event->type, classes);
}

static inline int64_t event_int(const struct event *event, enum field_id field, int64_t otherwise)
{
	int at = type_field(event->type, field);

	return event_has_at(event, at) && event->type->fields[at].type != VALUE_TEXT
		       ? event->values[at].i
		       : otherwise;
}

static inline const char *event_text(const struct event *event, enum field_id field,
				     const char *otherwise)
{
	int at = type_field(event->type, field);

	return event_has_at(event, at) && event->type->fields[at].type == VALUE_TEXT
		       ? event->values[at].text
		       : otherwise;
}

const char *event_number_label(const struct event *event, int at);

/* A field's text, or the name of its number; "" if it has neither. */
static inline const char *event_label(const struct event *event, enum field_id field)
{
	int at = type_field(event->type, field);

	if (!event_has_at(event, at))
		return "";
	return event->type->fields[at].type == VALUE_TEXT ? event->values[at].text
							  : event_number_label(event, at);
}

/* Whether that is `text`, one of those that schema.h lists. */
static inline bool event_says(const struct event *event, enum field_id field, const char *text)
{
	const char *label = event_label(event, field);

	return *label == *text && strcmp(label, text) == 0;
}

const char *event_name(const struct event *event);

/* For writers: an event whose fields are all unknown until they are set. */
static inline struct event event_of(const struct event_type *type)
{
	return (struct event){ .type = type, .absent = (1U << type->field_count) - 1 };
}

/* Each does nothing if the type has no such field. A text that is NULL leaves it unknown. */
void event_set_number(struct event *event, enum field_id field, int64_t value);
void event_set_text(struct event *event, enum field_id field, const char *text);
void event_unset(struct event *event, enum field_id field);

const char *attribute_find(const struct attribute *attributes, size_t count, const char *key);

/* One of the ROLE_ texts, or "". */
const char *process_role(const struct process *process);
bool process_is_worker(const struct process *process);

/* A copy that owns its strings, and its stack unless that lasts, in one allocation for free(). */
struct event *event_clone(const struct event *event);
