#include "sources/python/os_errors.h"

#include <errno.h>

#include "base/clock.h"
#include "sources/system/syscall_table.h"
#include "target/mounts.h"
#include "target/python_exception.h"

/* Enough to show what a loop polls, and few of the thousands that imports raise. */
#define TOLD_APART (100 * NS_PER_MS)

static struct event failed_call(struct os_errors *errors, int64_t time, int number,
				const char *path)
{
	static const struct field fields[] = { FIELD(FIELD_RET, VALUE_ENUM, syscall_errors),
					       FIELD(FIELD_PATH, VALUE_TEXT) };
	struct event event;

	if (!errors->type.name) {
		errors->type = (struct event_type){ KIND_SYSCALL,  "os_error", "syscall",
						    CATEGORY_FILE, fields,     ARRAY_SIZE(fields) };
		event_type_bind(&errors->type);
	}
	event = event_at(&errors->type, time);
	event_set_number(&event, FIELD_RET, -number);
	event_set_text(&event, FIELD_PATH, path);
	return event;
}

void os_errors_take(struct os_errors *errors, struct capture *capture, struct traced_thread *thread,
		    const struct exception_record *record, int64_t *told_at)
{
	int64_t time = capture_time(capture, record->head.time);
	bool has_escaped = record->head.detail != LINK_PASSING;
	bool is_os_error = strncmp(record->exception.type, "OSError", sizeof("OSError")) == 0;
	pid_t pid = thread->process->process.pid;
	struct buffer given = { 0 };
	int number = exception_errno(record, &given);
	const char *path = given.size ? buffer_text(&given) : NULL;
	char full[PATH_MAX];
	struct event call;

	/* A library that writes with fwrite() may have no number for its OSError. */
	if (has_escaped && !path && (!number || number == ENOSPC) &&
	    (full_file_of(pid, full) || ((number || is_os_error) && full_mount_of(pid, full)))) {
		number = ENOSPC;
		path = full;
	}
	call = failed_call(errors, time, number, path);
	if (number && path && !has_escaped && time - *told_at >= TOLD_APART) {
		*told_at = time;
		capture_emit(capture, thread, &call);
	}
	if (number)
		resource_errors_take_call(&errors->resources, capture, thread, &call);
	buffer_free(&given);
}

void os_errors_free(struct os_errors *errors)
{
	map_clear(&errors->resources.seen);
}
