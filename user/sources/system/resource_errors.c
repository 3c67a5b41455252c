#include "sources/system/resource_errors.h"

#include <errno.h>

#include "base/clock.h"
#include "base/text.h"
#include "target/descriptors.h"
#include "target/mounts.h"
#include "target/procfs.h"

#define TOLD_APART (2 * NS_PER_S)
#define MOST_SEEN 1024

enum resource {
	RESOURCE_NONE,
	RESOURCE_SPACE,
	RESOURCE_MOUNT, /* which had better not be asked anything */
	RESOURCE_DESCRIPTORS,
};

static enum resource resource_of(int64_t error, const char *path)
{
	bool is_file = *path && !strstr(path, ":[") &&
		       (!text_starts_with(path, "/dev/") || text_starts_with(path, "/dev/shm/")) &&
		       !text_starts_with(path, "/proc/") && !text_starts_with(path, "/sys/");

	if (error == EMFILE || error == ENFILE)
		return RESOURCE_DESCRIPTORS;
	if (is_file && (error == ENOSPC || error == EDQUOT || error == EFBIG))
		return RESOURCE_SPACE;
	return is_file && (error == ESTALE || error == EIO || error == ENOTCONN) ? RESOURCE_MOUNT
										 : RESOURCE_NONE;
}

static bool is_due(struct resource_errors *errors, uint64_t image, enum resource resource,
		   int64_t now)
{
	const uint64_t key[] = { image, resource };
	int64_t *told;
	bool added;

	if (map_count(&errors->seen) >= MOST_SEEN)
		map_clear(&errors->seen);
	told = map_obtain(&errors->seen, key, sizeof(key), sizeof(*told), &added);
	if (!added && now - *told < TOLD_APART)
		return false;
	*told = now;
	return true;
}

/* The process may have gone by now, and its parent most likely has the same limits and mounts. */
static void tell(struct capture *capture, struct traced_thread *thread, struct event *event,
		 enum resource resource, const char *given)
{
	const struct process *process = &thread->process->process;
	struct buffer most_open = { 0 };
	const char *kinds = most_open_by(process->pid, &most_open);
	pid_t pid = kinds ? process->pid : process->ppid;
	uint64_t size, available;
	char path[PATH_MAX];
	struct mount mount;

	path_complete(pid, given, path);
	event_set_text(event, FIELD_PATH, *given ? path : NULL);
	if (resource == RESOURCE_DESCRIPTORS) {
		event_set_text(event, FIELD_MOST_OPEN, kinds);
		if (kinds && (size = descriptor_limit_of(pid)) != NOT_SHOWN)
			event_set_number(event, FIELD_DESCRIPTOR_LIMIT, (int64_t)size);
	} else if (mount_of(pid, path, &mount)) {
		event_set_text(event, FIELD_MOUNT, mount.point);
		event_set_text(event, FIELD_FILE_SYSTEM, mount.type);
		if (resource == RESOURCE_SPACE && mount_measure(pid, &mount, &size, &available)) {
			event_set_number(event, FIELD_LIMIT_BYTES, (int64_t)size);
			event_set_number(event, FIELD_AVAILABLE_BYTES, (int64_t)available);
		}
	}
	capture_emit(capture, thread, event);
	buffer_free(&most_open);
}

void resource_errors_take_call(struct resource_errors *errors, struct capture *capture,
			       struct traced_thread *thread, const struct event *call)
{
	const char *path = event_label(call, FIELD_PATH);
	enum resource resource = resource_of(-event_int(call, FIELD_RET, 0), path);
	struct event event;

	if (!resource || !is_due(errors, thread->process->image, resource, event_end(call)))
		return;
	event = event_at(schema_type(TYPE_RESOURCE_ERROR), event_end(call));
	event_set_text(&event, FIELD_ERROR, event_label(call, FIELD_RET));
	event_set_text(&event, FIELD_SYSCALL, call->type->name);
	tell(capture, thread, &event, resource, path);
}

void resource_errors_take_fault(struct resource_errors *errors, struct capture *capture,
				struct traced_thread *thread, const struct event *fault)
{
	struct event event = event_at(schema_type(TYPE_RESOURCE_ERROR), fault->ts);

	event_set_text(&event, FIELD_ERROR, ERROR_OF_MAPPING);
	if (is_due(errors, thread->process->image, RESOURCE_SPACE, fault->ts))
		tell(capture, thread, &event, RESOURCE_SPACE, event_label(fault, FIELD_PATH));
}
