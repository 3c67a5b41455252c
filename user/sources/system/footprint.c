#include "sources/system/footprint.h"

#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "target/descriptors.h"
#include "target/memory.h"
#include "target/procfs.h"

#define FILE_LIMIT 8192
#define MANY_DESCRIPTORS 4 /* a process that holds this fraction of its limit */

/* The tightest limit on a cgroup: its own, an ancestor's, or the host's. */
struct memory_room {
	struct memory_limit limit;
	const char *cgroup; /* NULL for the host */
};

static struct memory_room room_of_host(void)
{
	struct buffer text = { 0 };
	struct memory_room room;

	read_small_file(&text, FILE_LIMIT, "/proc/meminfo");
	room = (struct memory_room){
		{ (int64_t)(labelled_number(buffer_text(&text), "MemTotal:") << 10),
		  (int64_t)(labelled_number(buffer_text(&text), "MemAvailable:") << 10) }
	};
	buffer_free(&text);
	return room;
}

/* The root of the hierarchy is "". Shortens `cgroup`. */
static const struct memory_room *room_of(struct footprint_reader *footprints, char *cgroup)
{
	bool added;
	struct memory_room *room =
		map_obtain_text(&footprints->rooms, cgroup, sizeof(*room), &added);
	char *slash = strrchr(cgroup, '/');
	struct memory_limit own;

	if (!added)
		return room;
	if (slash)
		*slash = '\0';
	*room = slash ? *room_of(footprints, cgroup) : room_of_host();
	if (memory_limit_read(&footprints->memory, map_key(room), &own) &&
	    own.available < room->limit.available)
		*room = (struct memory_room){ own, slash ? map_key(room) : "/" };
	return room;
}

static void count_one(void *context, pid_t number)
{
	++*(int64_t *)context;
}

static void set_known(struct event *event, enum field_id field, uint64_t value, unsigned shift)
{
	if (value != NOT_SHOWN)
		event_set_number(event, field, (int64_t)(value << shift));
}

bool footprint_read(struct footprint_reader *footprints, pid_t pid, struct event *event)
{
	char *cgroup = cgroup_of(&footprints->memory, pid), directory[32];
	const struct memory_room *room = room_of(footprints, cgroup ? cgroup : (char[]){ "" });
	struct buffer text = { 0 };
	int64_t descriptors = 0;
	struct task_stat stat;

	free(cgroup);
	read_small_file(&text, FILE_LIMIT, "/proc/%d/status", pid);
	set_known(event, FIELD_RESIDENT_BYTES, labelled_number(buffer_text(&text), "\nVmRSS:"), 10);
	set_known(event, FIELD_ANONYMOUS_BYTES, labelled_number(buffer_text(&text), "\nRssAnon:"),
		  10);
	set_known(event, FIELD_THREADS, labelled_number(buffer_text(&text), "\nThreads:"), 0);
	set_known(event, FIELD_DESCRIPTOR_LIMIT, descriptor_limit_of(pid), 0);
	if (task_stat_read(pid, 0, &stat))
		event_set_number(event, FIELD_MINOR_FAULTS, (int64_t)stat.minor_faults);
	buffer_free(&text);
	snprintf(directory, sizeof(directory), "/proc/%d/fd", pid);
	each_numbered(directory, count_one, &descriptors);
	if (descriptors)
		event_set_number(event, FIELD_DESCRIPTORS, descriptors);
	if (descriptors >= event_int(event, FIELD_DESCRIPTOR_LIMIT, INT64_MAX) / MANY_DESCRIPTORS)
		event_set_text(event, FIELD_MOST_OPEN, most_open_by(pid, &footprints->most_open));
	if (room->limit.limit > 0 && room->limit.available >= 0) {
		event_set_number(event, FIELD_LIMIT_BYTES, room->limit.limit);
		event_set_number(event, FIELD_AVAILABLE_BYTES, room->limit.available);
		event_set_text(event, FIELD_CGROUP, room->cgroup);
	}
	return event_has(event, FIELD_RESIDENT_BYTES);
}

void footprints_end_round(struct footprint_reader *footprints)
{
	map_clear(&footprints->rooms);
	buffer_free(&footprints->most_open);
}
