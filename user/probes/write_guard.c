#include "probes/write_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/map.h"
#include "kernel/mailbox.h"
#include "target/maps.h"

/* It is ignored by default, and nobody sends it to a job. */
#define LEASE_SIGNAL SIGURG
/* Without a lease, the guard races against the writer and the program that comes after it. */
#define GUARD_NICENESS (-20)

/* The magic numbers of the file systems that other hosts write to. */
static const uint32_t cluster_file_systems[] = {
	0x00006969, /* NFS */
	0x0bd00bd0, /* Lustre */
	0x47504653, /* GPFS */
	0x19830326, /* BeeGFS */
	0x18031977, /* WekaFS */
	0xaad7aaea, /* PanFS */
	0x00c36400, /* CephFS */
	0xff534d42, /* CIFS */
	0xfe534d42, /* SMB2 */
	0x01161970, /* GFS2 */
	0x7461636f, /* OCFS2 */
	0x65735546, /* FUSE */
};

struct write_guard {
	struct write_guards *guards;
	int fd, watch;
	struct file_key cached;
	bool on_cluster, writer_present;
	_Atomic int64_t tripped; /* when, or 0 */

	/* Changed under the lock. */
	atomic_bool leased;
	bool released;
	struct map links; /* by serial */
	size_t holds;	  /* links that are not closed yet, and those that are being made */
};

struct write_guards {
	struct closer *closer;
	pthread_mutex_t lock;
	pthread_cond_t started;
	VEC(struct write_guard *) all;
	int signal_fd, inotify_fd;
	pthread_t thread;
	pid_t tid;
	atomic_bool stopping;
};

/* inotify has one watch for each file, which an old guard and its successor share. */
static void forget(struct write_guard *guard)
{
	struct write_guards *guards = guard->guards;
	bool watched = false;
	size_t kept = 0;

	vec_for_each(other, &guards->all) {
		if (*other == guard)
			continue;
		watched |= (*other)->watch == guard->watch;
		guards->all.items[kept++] = *other;
	}
	guards->all.count = kept;
	if (!watched)
		inotify_rm_watch(guards->inotify_fd, guard->watch);
}

/* Unlocks, and lets the writer go on if this was the last thing that it had to wait for. */
static void drop_hold(struct write_guard *guard)
{
	bool clear = --guard->holds == 0, finished = clear && guard->released;

	if (clear && guard->leased && (guard->tripped || guard->released)) {
		fcntl(guard->fd, F_SETLEASE, F_UNLCK);
		guard->leased = false;
	}
	if (finished)
		forget(guard);
	pthread_mutex_unlock(&guard->guards->lock);
	if (finished) {
		close(guard->fd);
		free(guard);
	}
}

static void on_closed(void *context)
{
	struct write_guard *guard = context;

	pthread_mutex_lock(&guard->guards->lock);
	drop_hold(guard);
}

/* Called with the lock held, and unlocks. */
static void close_all(struct write_guard *guard)
{
	struct closer *closer = guard->guards->closer;
	struct links all = { 0 }, *links;

	guard->holds++;
	map_for_each(links, &guard->links) {
		vec_for_each(link, links) {
			link->urgent = guard->tripped;
			*vec_add(&all) = *link;
		}
		vec_free(links);
	}
	map_clear(&guard->links);
	drop_hold(guard);
	closer_add(closer, &all);
}

/* Called with the lock held, and unlocks. */
static void trip(struct write_guard *guard)
{
	if (!guard->tripped)
		guard->tripped = clock_now();
	close_all(guard);
}

/* Trips each guard that has this inotify watch, or whose lease a writer is waiting for. */
static void trip_guards(struct write_guards *guards, int watch)
{
	for (bool found = true; found;) {
		struct write_guard *guard = NULL;

		pthread_mutex_lock(&guards->lock);
		found = false;
		for (size_t i = 0; i < guards->all.count && !found; i++) {
			guard = guards->all.items[i];
			found = !guard->tripped &&
				((watch > 0 && guard->watch == watch) ||
				 (guard->leased && fcntl(guard->fd, F_GETLEASE) != F_RDLCK));
		}
		if (found)
			trip(guard);
		else
			pthread_mutex_unlock(&guards->lock);
	}
}

static void *watch_files(void *argument)
{
	struct write_guards *guards = argument;
	struct pollfd sources[] = { { guards->signal_fd, POLLIN }, { guards->inotify_fd, POLLIN } };
	struct signalfd_siginfo signal;
	struct inotify_event event;

	setpriority(PRIO_PROCESS, (id_t)gettid(), GUARD_NICENESS);
	pthread_mutex_lock(&guards->lock);
	guards->tid = gettid();
	pthread_cond_signal(&guards->started);
	pthread_mutex_unlock(&guards->lock);
	while (!guards->stopping) {
		poll(sources, ARRAY_SIZE(sources), -1);
		while (read(guards->inotify_fd, &event, sizeof(event)) > 0)
			trip_guards(guards, event.mask & IN_MODIFY ? event.wd : 0);
		while (read(guards->signal_fd, &signal, sizeof(signal)) > 0)
			trip_guards(guards, 0);
	}
	return NULL;
}

int write_guards_start(struct write_guards **started, struct closer *closer)
{
	struct write_guards *guards = *started = xcalloc(1, sizeof(*guards));
	sigset_t signals;
	int rc;

	sigemptyset(&signals);
	sigaddset(&signals, LEASE_SIGNAL);
	*guards = (struct write_guards){ closer, PTHREAD_MUTEX_INITIALIZER,
					 PTHREAD_COND_INITIALIZER };
	/* A host may have no inotify instance to spare. Leases and write_guard_check() remain. */
	guards->inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	guards->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (guards->signal_fd < 0)
		return -errno;
	rc = thread_start(&guards->thread, "sl-guard", 0, watch_files, guards);
	pthread_mutex_lock(&guards->lock);
	while (rc == 0 && !guards->tid)
		pthread_cond_wait(&guards->started, &guards->lock);
	pthread_mutex_unlock(&guards->lock);
	return rc;
}

void write_guards_free(struct write_guards *guards)
{
	if (!guards)
		return;
	if (guards->tid) {
		guards->stopping = true;
		pthread_kill(guards->thread, LEASE_SIGNAL);
		pthread_join(guards->thread, NULL);
	}
	close(guards->signal_fd);
	close(guards->inotify_fd);
	vec_free(&guards->all);
	free(guards);
}

static bool is_on_cluster(int fd)
{
	struct statfs system = { 0 };

	fstatfs(fd, &system);
	for (size_t i = 0; i < ARRAY_SIZE(cluster_file_systems); i++) {
		if ((uint32_t)system.f_type == cluster_file_systems[i])
			return true;
	}
	return false;
}

static void try_lease(struct write_guard *guard)
{
	const struct f_owner_ex owner = { F_OWNER_TID, guard->guards->tid };
	bool leased = fcntl(guard->fd, F_SETOWN_EX, &owner) == 0 &&
		      fcntl(guard->fd, F_SETSIG, LEASE_SIGNAL) == 0 &&
		      fcntl(guard->fd, F_SETLEASE, F_RDLCK) == 0;

	/* NFS gives the same answer when its server has not delegated the file. */
	guard->writer_present = !leased && errno == EAGAIN && !guard->on_cluster;
	if (!leased)
		return;
	pthread_mutex_lock(&guard->guards->lock);
	guard->leased = true;
	/* The signal for a writer that came just now has found no lease to give up. */
	if (guard->tripped || fcntl(guard->fd, F_GETLEASE) != F_RDLCK)
		trip(guard);
	else
		pthread_mutex_unlock(&guard->guards->lock);
}

/* Without asking a file server, which may hang: probes land in what this host has cached. */
static struct file_key cached_key(int fd)
{
	struct statx status = { 0 };

	statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE | STATX_MTIME, &status);
	return (struct file_key){ .size = status.stx_size,
				  .modified = (uint64_t)status.stx_mtime.tv_sec * NS_PER_S +
					      status.stx_mtime.tv_nsec };
}

static void trip_if_different(struct write_guard *guard, const struct file_key *before,
			      struct file_key now)
{
	if (now.size == before->size && now.modified == before->modified &&
	    now.changed == before->changed)
		return;
	pthread_mutex_lock(&guard->guards->lock);
	trip(guard);
}

int write_guard_new(struct write_guard **made, struct write_guards *guards,
		    const struct binary *binary)
{
	struct write_guard *guard;
	char path[32];
	int fd;

	/* A lease belongs to an open file, which must be the guard's alone. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", binary_fd(binary));
	fd = open_regular(path);
	if (fd < 0)
		return fd;
	guard = *made = xcalloc(1, sizeof(*guard));
	*guard = (struct write_guard){ guards, fd, .on_cluster = is_on_cluster(fd) };
	pthread_mutex_lock(&guards->lock);
	guard->watch = inotify_add_watch(guards->inotify_fd, path, IN_MODIFY);
	*vec_add(&guards->all) = guard;
	pthread_mutex_unlock(&guards->lock);
	try_lease(guard);
	trip_if_different(guard, binary_key(binary), file_key_of(fd));
	guard->cached = cached_key(fd);
	return 0;
}

void write_guard_release(struct write_guard *guard)
{
	if (!guard)
		return;
	pthread_mutex_lock(&guard->guards->lock);
	guard->released = true;
	close_all(guard);
}

enum guard_strength write_guard_strength(const struct write_guard *guard)
{
	if (guard->writer_present)
		return GUARD_WRITER_PRESENT;
	if (guard->on_cluster)
		return GUARD_LOCAL_ONLY;
	return guard->leased ? GUARD_LEASED : GUARD_NOTIFIED;
}

void write_guard_check(struct write_guard *guard)
{
	if (guard->tripped)
		return;
	if (guard->writer_present)
		try_lease(guard);
	trip_if_different(guard, &guard->cached, cached_key(guard->fd));
}

int64_t write_guard_tripped(const struct write_guard *guard)
{
	return guard->tripped;
}

bool write_guard_has_links(const struct write_guard *guard)
{
	bool has_links;

	pthread_mutex_lock(&guard->guards->lock);
	has_links = guard->holds > 0;
	pthread_mutex_unlock(&guard->guards->lock);
	return has_links;
}

void write_guard_begin(struct write_guard *guard)
{
	pthread_mutex_lock(&guard->guards->lock);
	guard->holds++;
	pthread_mutex_unlock(&guard->guards->lock);
}

void write_guard_keep(struct write_guard *guard, uint32_t serial, struct links *links)
{
	vec_for_each(link, links) {
		link->closed = on_closed;
		link->context = guard;
	}
	pthread_mutex_lock(&guard->guards->lock);
	guard->holds += links->count;
	*(struct links *)map_obtain_id(&guard->links, serial, sizeof(*links), NULL) = *links;
	*links = (struct links){ 0 };
	if (guard->tripped) {
		guard->holds--;
		close_all(guard);
	} else {
		drop_hold(guard);
	}
}

void write_guard_close(struct write_guard *guard, uint32_t serial)
{
	struct links taken = { 0 }, *links;

	pthread_mutex_lock(&guard->guards->lock);
	links = map_find_id(&guard->links, serial);
	if (links) {
		taken = *links;
		map_remove(&guard->links, links);
	}
	pthread_mutex_unlock(&guard->guards->lock);
	closer_add(guard->guards->closer, &taken);
}
