#include "target/cgroup.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "target/memory.h"
#include "target/procfs.h"

#define FILE_LIMIT 16384
#define MOUNTS_LIMIT (4 << 20)

static bool lists(char *list, const char *wanted)
{
	for (const char *name; (name = strsep(&list, ","));) {
		if (strcmp(name, wanted) == 0)
			return true;
	}
	return false;
}

/* Where both versions are mounted, the controller is with version 1 if that lists it. */
void cgroup_controller_find(struct cgroup_controller *controller, const char *name)
{
	struct buffer text = { 0 };
	char *rest, *line;

	*controller = (struct cgroup_controller){ name };
	read_small_file(&text, MOUNTS_LIMIT, "/proc/self/mountinfo");
	for (rest = buffer_text(&text); controller->version != 1 && (line = strsep(&rest, "\n"));) {
		char root[1024], mount[1024], type[16], options[256];
		const char *tail = strstr(line, " - ");
		int version;

		if (!tail || sscanf(line, "%*s %*s %*s %1023s %1023s", root, mount) != 2 ||
		    sscanf(tail, " - %15s %*s %255s", type, options) != 2)
			continue;
		version = strcmp(type, "cgroup2") == 0
				  ? 2
				  : strcmp(type, "cgroup") == 0 && lists(options, name);
		if (!version || version == controller->version)
			continue;
		cgroup_controller_free(controller);
		controller->version = version;
		controller->mount = xstrdup(mount);
		controller->root = xstrdup(strcmp(root, "/") != 0 ? root : "");
	}
	buffer_free(&text);
}

void cgroup_controller_free(struct cgroup_controller *controller)
{
	free(controller->mount);
	free(controller->root);
	*controller = (struct cgroup_controller){ controller->name };
}

char *cgroup_of(const struct cgroup_controller *controller, pid_t pid)
{
	struct buffer text = { 0 };
	char *rest, *line, *found = NULL;

	if (!controller->version)
		return NULL;
	read_small_file(&text, FILE_LIMIT, "/proc/%d/cgroup", pid);
	for (rest = buffer_text(&text); !found && (line = strsep(&rest, "\n"));) {
		char *list = strsep(&line, ":") ? strsep(&line, ":") : NULL;

		if (list && line &&
		    (controller->version == 2 ? !*list : lists(list, controller->name)))
			found = xstrdup(line);
	}
	buffer_free(&text);
	return found;
}

/* A file that is missing reads as empty. */
static const char *read_setting(struct buffer *text, const char *directory, const char *name)
{
	if (read_small_file(text, FILE_LIMIT, "%s/%s", directory, name) < 0)
		text->size = 0;
	return buffer_text(text);
}

/* For free(); NULL if it is out of sight. */
static char *directory_of(const struct cgroup_controller *controller, const char *cgroup)
{
	if (!controller->version || !text_starts_with(cgroup, controller->root))
		return NULL;
	return xasprintf("%s%s", controller->mount, cgroup + strlen(controller->root));
}

bool cpu_quota_read(const struct cgroup_controller *controller, const char *cgroup,
		    struct cpu_quota *quota)
{
	bool unified = controller->version == 2;
	struct buffer text = { 0 };
	char *directory = directory_of(controller, cgroup), *end;
	const char *stat;

	if (!directory)
		return false;
	/* No quota is "max" or -1. */
	quota->quota =
		strtoll(read_setting(&text, directory, unified ? "cpu.max" : "cpu.cfs_quota_us"),
			&end, 10) *
		NS_PER_US;
	if (quota->quota > 0) {
		quota->period =
			strtoll(unified ? end : read_setting(&text, directory, "cpu.cfs_period_us"),
				NULL, 10) *
			NS_PER_US;
		stat = read_setting(&text, directory, "cpu.stat");
		quota->throttled_periods = (int64_t)labelled_number(stat, "nr_throttled");
		quota->throttled =
			unified ? (int64_t)labelled_number(stat, "throttled_usec") * NS_PER_US
				: (int64_t)labelled_number(stat, "throttled_time");
	}
	free(directory);
	buffer_free(&text);
	return quota->quota > 0 && quota->throttled >= 0;
}

bool memory_limit_read(const struct cgroup_controller *controller, const char *cgroup,
		       struct memory_limit *limit)
{
	char *directory = directory_of(controller, cgroup);
	bool unified = controller->version == 2, limited;
	struct buffer text = { 0 };
	const char *stat;
	int64_t used;

	if (!directory)
		return false;
	/* No limit is "max", or nearly the largest number. */
	limit->limit = strtoll(
		read_setting(&text, directory, unified ? "memory.max" : "memory.limit_in_bytes"),
		NULL, 10);
	limited = limit->limit > 0 && limit->limit < INT64_MAX / 2;
	if (limited) {
		used = strtoll(read_setting(&text, directory,
					    unified ? "memory.current" : "memory.usage_in_bytes"),
			       NULL, 10);
		stat = read_setting(&text, directory, "memory.stat");
		used -= (int64_t)labelled_number(stat, unified ? "\ninactive_file "
							       : "\ntotal_inactive_file ");
		used -= (int64_t)labelled_number(stat, unified ? "\nactive_file "
							       : "\ntotal_active_file ");
		limit->available = MAX(limit->limit - used, 0);
	}
	free(directory);
	buffer_free(&text);
	return limited;
}
