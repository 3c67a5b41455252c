#include "monitor/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define MAX_SEGMENTS 4096
#define MAX_INCIDENT_FILES 3000
/* Of the cap. The segments that an incident is copied from are thus never evicted to hold it. */
#define ALL_INCIDENTS_SHARE 2
#define ONE_INCIDENT_SHARE 4
#define INCIDENT_PATTERN "[0-9][0-9][0-9][0-9][0-9][0-9][0-9][0-9]T[0-9]*Z-*.*"
#define UNFINISHED "unfinished"
#define LOCK_PATIENCE (2 * NS_PER_S)
#define LOCK_RETRY (20 * NS_PER_MS)

static uint64_t on_disk(const struct store *store, uint64_t bytes)
{
	return (bytes + store->unit - 1) / store->unit * store->unit;
}

static uint64_t size_at(const struct store *store, int directory, const char *name)
{
	struct stat status;

	if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
		return 0;
	return on_disk(store, (uint64_t)status.st_size);
}

/* With room for each directory to grow by the next names. */
static void measure_directories(struct store *store)
{
	store->directory_bytes = size_at(store, store->directory, ".") +
				 size_at(store, store->directory, STORE_INCIDENTS) +
				 4 * store->unit;
}

uint64_t store_bytes(const struct store *store)
{
	return store->segment_bytes + store->incident_bytes + store->directory_bytes;
}

static void evict_oldest(struct store *store)
{
	struct segment_list *list = &store->segments;

	unlinkat(store->directory, segment_name(list->items).text, 0);
	store->segment_bytes -= on_disk(store, list->items->bytes);
	memmove(list->items, list->items + 1, --list->count * sizeof(*list->items));
}

static int make_room(struct store *store, uint64_t bytes)
{
	size_t in_use = store->fd >= 0;

	if (bytes > store->cap - store->cap / ALL_INCIDENTS_SHARE)
		return -EFBIG;
	while (store->segments.count > in_use &&
	       (store_bytes(store) + bytes > store->cap || store->segments.count > MAX_SEGMENTS))
		evict_oldest(store);
	return store_bytes(store) + bytes > store->cap ? -EFBIG : 0;
}

static int open_incidents(const struct store *store)
{
	return openat(store->directory, STORE_INCIDENTS,
		      O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int is_incident(const struct dirent *entry)
{
	return fnmatch(INCIDENT_PATTERN, entry->d_name, 0) == 0;
}

/* Drops the oldest incidents, each whole, until `bytes` more fit in their share. */
static void trim_incidents(struct store *store, int incidents, uint64_t bytes)
{
	struct dirent **entries = NULL;
	int count = scandirat(incidents, ".", &entries, is_incident, alphasort);
	bool dropping = false;

	unlinkat(incidents, UNFINISHED, 0);
	store->incident_bytes = 0;
	for (int i = 0; i < count; i++)
		store->incident_bytes += size_at(store, incidents, entries[i]->d_name);
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;
		uint64_t size = size_at(store, incidents, name);

		if (i == 0 || strncmp(name, entries[i - 1]->d_name, strcspn(name, ".") + 1) != 0)
			dropping = count - i > MAX_INCIDENT_FILES ||
				   store->incident_bytes + bytes > store->cap / ALL_INCIDENTS_SHARE;
		if (dropping && unlinkat(incidents, name, 0) == 0)
			store->incident_bytes -= MIN(size, store->incident_bytes);
	}
	for (int i = 0; i < count; i++)
		free(entries[i]);
	free(entries);
}

static void take_over(struct store *store)
{
	int incidents = open_incidents(store);
	struct statvfs disk;

	store->unit = fstatvfs(store->directory, &disk) == 0 ? disk.f_frsize : 0;
	store->unit = MIN(MAX(store->unit, 4096), store->cap / 64);
	segments_find(store->directory, &store->segments);
	vec_for_each(segment, &store->segments) {
		store->segment_bytes += on_disk(store, segment->bytes);
		store->next_number = segment->number + 1;
	}
	if (incidents >= 0) {
		trim_incidents(store, incidents, 0);
		close(incidents);
	}
	measure_directories(store);
	make_room(store, 0);
}

/* Through another user's link, root would write and delete wherever that user chose. */
static int open_directory(const char *path)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
	size_t length = strlen(path);
	char name[PATH_MAX];
	struct stat entry;

	while (length > 1 && path[length - 1] == '/')
		length--;
	if (length >= sizeof(name)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	text_copy(name, length + 1, path);
	if (lstat(name, &entry) != 0 || !S_ISLNK(entry.st_mode))
		return open(name, flags | O_NOFOLLOW);
	if (entry.st_uid == 0 || entry.st_uid == geteuid())
		return open(name, flags);
	errno = ELOOP;
	return -1;
}

/* A monitor that was killed holds its lock for as long as the kernel takes to close its probes. */
static bool is_taken(int directory)
{
	int64_t deadline = clock_now() + LOCK_PATIENCE;

	while (flock(directory, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
		if (clock_now() > deadline)
			return true;
		nanosleep(&(struct timespec){ .tv_nsec = LOCK_RETRY }, NULL);
	}
	return false;
}

int store_open(struct store *store, const char *path, uint64_t cap, struct error *err)
{
	int rc;

	*store = (struct store){ .path = path, .cap = cap, .fd = -1, .directory = -1 };
	if (mkdir(path, 0700) == 0 || errno == EEXIST)
		store->directory = open_directory(path);
	if (store->directory < 0 && errno == ELOOP)
		return error_set(
			err, ELOOP,
			"%s is another user's symbolic link, or a loop.\nGive --dir the directory itself.",
			path);
	if (store->directory < 0 || faccessat(store->directory, ".", W_OK, AT_EACCESS) != 0) {
		rc = error_set_errno(err, errno, "cannot keep recordings in %s", path);
		error_advise(err, "Give --dir a writable directory, or a new name in one.");
		return rc;
	}
	if (is_taken(store->directory))
		return error_set(
			err, EBUSY,
			"another monitor is using %s.\nStop it, or give this one another --dir.",
			path);
	take_over(store);
	return 0;
}

static void end_segment(struct store *store)
{
	const struct segment *newest;

	if (store->fd < 0)
		return;
	close(store->fd);
	store->fd = -1;
	newest = &store->segments.items[store->segments.count - 1];
	if (!newest->bytes) {
		unlinkat(store->directory, segment_name(newest).text, 0);
		store->segments.count--;
	}
}

void store_close(struct store *store)
{
	end_segment(store);
	if (store->directory >= 0)
		close(store->directory);
	vec_free(&store->segments);
}

static int create(int directory, const char *name)
{
	int fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? -errno : fd;
}

int store_begin_segment(struct store *store, int64_t wall_start)
{
	const struct segment segment = { store->next_number++, wall_start };
	int fd;

	end_segment(store);
	fd = create(store->directory, segment_name(&segment).text);
	if (fd < 0)
		return fd;
	store->fd = fd;
	*vec_add(&store->segments) = segment;
	measure_directories(store);
	return 0;
}

int store_append(struct store *store, const void *data, size_t size)
{
	uint64_t before = store->segments.items[store->segments.count - 1].bytes;
	uint64_t growth = on_disk(store, before + size) - on_disk(store, before);
	int rc = make_room(store, growth);
	bool grew;

	if (rc == 0)
		rc = write_fully(store->fd, data, size);
	grew = rc == 0 || ftruncate(store->fd, (off_t)before) != 0;
	if (grew) {
		store->segments.items[store->segments.count - 1].bytes += size;
		store->segment_bytes += growth;
	}
	if (rc < 0)
		end_segment(store);
	return rc;
}

/* Of a text, or else of the excerpt. The file gets its name only when it is whole. */
static int keep_file(int incidents, const char *stem, const char *extension,
		     const struct buffer *text, const struct excerpt *excerpt)
{
	int fd = create(incidents, UNFINISHED), rc;
	char *name;

	if (fd < 0)
		return fd;
	name = xasprintf("%s.%s", stem, extension);
	rc = text ? write_fully(fd, text->data, text->size) : excerpt_write(excerpt, fd);
	/* What ends a job may end the machine next. */
	if (rc == 0 &&
	    (fdatasync(fd) != 0 || renameat(incidents, UNFINISHED, incidents, name) != 0))
		rc = -errno;
	close(fd);
	free(name);
	return rc;
}

/* By the time, or by a later second if an incident has that name already. */
static char *name_incident(int incidents, const char *rule)
{
	for (time_t now = time(NULL);; now++) {
		char when[32], *report;
		struct tm parts;
		bool taken;

		strftime(when, sizeof(when), "%Y%m%dT%H%M%SZ", gmtime_r(&now, &parts));
		report = xasprintf("%s-%s.txt", when, rule);
		taken = faccessat(incidents, report, F_OK, 0) == 0;
		free(report);
		if (!taken)
			return xasprintf("%s-%s", when, rule);
	}
}

static int keep_files(const struct store *store, int incidents, const struct incident *incident,
		      const struct excerpt *excerpt)
{
	char *stem = name_incident(incidents, incident->rule);
	int rc;

	rc = keep_file(incidents, stem, "txt", &incident->text, NULL);
	if (rc == 0)
		rc = keep_file(incidents, stem, "json", &incident->json, NULL);
	if (rc == 0)
		rc = excerpt->bytes ? keep_file(incidents, stem, "sltrace", NULL, excerpt)
				    : -ENODATA;
	if (rc == 0)
		log_note("kept the last %s as %s/" STORE_INCIDENTS "/%s.sltrace, with its report.",
			 format_duration(excerpt->wall_to - excerpt->wall_from).text, store->path,
			 stem);
	free(stem);
	return rc;
}

int store_keep(struct store *store, const struct incident *incident)
{
	uint64_t reports =
		on_disk(store, incident->text.size) + on_disk(store, incident->json.size);
	uint64_t share = store->cap / ONE_INCIDENT_SHARE, bytes;
	struct excerpt excerpt;
	int incidents, rc;

	if (mkdirat(store->directory, STORE_INCIDENTS, 0700) != 0 && errno != EEXIST)
		return -errno;
	incidents = open_incidents(store);
	if (incidents < 0)
		return -errno;
	excerpt_choose(&excerpt, store->directory, incident->span, share - MIN(reports, share));
	bytes = reports + on_disk(store, excerpt.bytes);
	trim_incidents(store, incidents, MIN(bytes, share));
	rc = make_room(store, bytes);
	if (rc == 0)
		rc = keep_files(store, incidents, incident, &excerpt);
	trim_incidents(store, incidents, 0);
	measure_directories(store);
	excerpt_free(&excerpt);
	close(incidents);
	return rc;
}
