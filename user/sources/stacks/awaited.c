#include "sources/stacks/awaited.h"

#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/text.h"
#include "sources/system/syscall_table.h"
#include "target/descriptors.h"
#include "target/memory.h"
#include "target/procfs.h"

#define MOST_WATCHED 64
#define MOST_LISTENERS 4
#define FDINFO_LIMIT 8192
#define MUTEX_CONTENDED 2
#define MUTEX_OWNER 8 /* in glibc's pthread_mutex_t */

/* One thread's dump, while it is being filled in. */
struct wait {
	struct awaited *awaited;
	const struct traced_process *process;
	pid_t pid;
	const uint64_t *arguments;
	struct event *dump;
	int fds[MOST_WATCHED];
	size_t fd_count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): channel is a name being declared. */
#define for_each_channel(channel, awaited)                                                         \
	for (const struct channel_report *channel = (const void *)(awaited)->channels.data;        \
	     channel && (const uint8_t *)(channel + 1) <=                                          \
				(awaited)->channels.data + (awaited)->channels.size;               \
	     channel++)
/* NOLINTEND(bugprone-macro-parentheses) */

static void list_channels(struct awaited *awaited)
{
	const struct traced_process *process;
	VEC(pid_t) pids = { 0 };

	map_for_each(process, capture_processes(awaited->capture)) {
		if (!process->ended)
			*vec_add(&pids) = process->process.pid;
	}
	inspector_list_channels(awaited->inspector, pids.items, pids.count, &awaited->channels);
	awaited->is_listed = true;
	vec_free(&pids);
}

static void set_text(const struct wait *wait, enum field_id field, const char *text)
{
	if (text && *text)
		event_set_text(wait->dump, field, map_intern(&wait->awaited->texts, text));
}

static void set_address(const struct wait *wait, enum field_id field,
			const struct socket_peer *address)
{
	char *text = peer_text(address);

	set_text(wait, field, text);
	free(text);
}

static void set_holder(const struct wait *wait, pid_t pid)
{
	struct task_stat stat = { 0 };

	task_stat_read(pid, 0, &stat);
	event_set_number(wait->dump, FIELD_HOLDER_PID, pid);
	set_text(wait, FIELD_HOLDER_COMM, stat.comm);
}

static void set_path(const struct wait *wait, const char *given)
{
	char path[PATH_MAX];
	struct mount mount;

	path_complete(wait->pid, given, path);
	set_text(wait, FIELD_PATH, path);
	if (!text_starts_with(path, "/dev/") && mount_of(wait->pid, path, &mount)) {
		set_text(wait, FIELD_MOUNT, mount.point);
		set_text(wait, FIELD_FILE_SYSTEM, mount.type);
	}
}

static void add_fd(struct wait *wait, int64_t fd)
{
	if (fd >= 0 && fd <= INT_MAX && wait->fd_count < MOST_WATCHED)
		wait->fds[wait->fd_count++] = (int)fd;
}

static void add_polled(struct wait *wait)
{
	struct pollfd polled[MOST_WATCHED];
	size_t size =
		target_read(wait->pid, wait->arguments[0], polled,
			    MIN((uint32_t)wait->arguments[1], MOST_WATCHED) * sizeof(*polled));

	for (size_t i = 0; i < size / sizeof(*polled); i++)
		add_fd(wait, polled[i].fd);
}

static void add_selected(struct wait *wait)
{
	size_t count = MIN((uint32_t)wait->arguments[0], FD_SETSIZE);

	for (int set = 1; set <= 2; set++) {
		uint8_t bits[FD_SETSIZE / 8] = { 0 };

		if (wait->arguments[set])
			target_read(wait->pid, wait->arguments[set], bits, (count + 7) / 8);
		for (size_t fd = 0; fd < count; fd++)
			add_fd(wait, bits[fd / 8] >> fd % 8 & 1 ? (int64_t)fd : -1);
	}
}

static void add_epolled(struct wait *wait)
{
	struct buffer text = { 0 };

	read_small_file(&text, FDINFO_LIMIT, "/proc/%d/fdinfo/%d", wait->pid,
			(int)wait->arguments[0]);
	for (const char *at = buffer_text(&text); (at = strstr(at, "\ntfd:")); at++)
		add_fd(wait, strtol(at + strlen("\ntfd:"), NULL, 10));
	buffer_free(&text);
}

/* Of several descriptors, an event loop's own pipe says least. */
static int interest_in(const struct channel_report *channel)
{
	return channel->listens ? 3 : channel->peer.port ? 2 : 1;
}

static const struct channel_report *choose_channel(const struct wait *wait)
{
	const struct channel_report *best = NULL;

	for_each_channel(channel, wait->awaited)
	{
		for (size_t i = 0; channel->pid == (uint32_t)wait->pid && i < wait->fd_count; i++) {
			if (channel->fd == (uint32_t)wait->fds[i] &&
			    (!best || interest_in(channel) > interest_in(best)))
				best = channel;
		}
	}
	return best;
}

/* An IPv6 socket may lead to an IPv4 one, so addresses are compared as text. */
static bool is_same_address(const struct socket_peer *a, const struct socket_peer *b)
{
	char *texts[2] = { a->port == b->port ? peer_text(a) : NULL,
			   a->port == b->port ? peer_text(b) : NULL };
	bool same = texts[0] && texts[1] && strcmp(texts[0], texts[1]) == 0;

	free(texts[0]);
	free(texts[1]);
	return same;
}

/* 0 if it is not the other end. A connection that was never accepted has only the listener. */
static int closeness(const struct channel_report *own, const struct channel_report *other)
{
	if (own->peer_object)
		return other->object == own->peer_object &&
				       (own->is_socket || other->writes != own->writes)
			       ? 2
			       : 0;
	if (!own->peer.port || other->local.port != own->peer.port)
		return 0;
	if (other->listens)
		return is_same_address(&other->local, &own->peer) ||
		       memcmp(own->local.address, own->peer.address, sizeof(own->peer.address)) ==
			       0;
	return is_same_address(&other->peer, &own->local) ? 2 : 0;
}

/* A forked process has copies of both ends, so another process goes before this one. */
static void describe_channel(const struct wait *wait, const struct channel_report *own)
{
	const struct channel_report *holder = NULL;
	int best = 0;

	set_address(wait, own->listens ? FIELD_LOCAL : FIELD_PEER,
		    own->listens ? &own->local : &own->peer);
	if (own->listens && !own->local.port)
		set_text(wait, FIELD_LOCAL, "a Unix socket");
	for_each_channel(other, wait->awaited)
	{
		int score = other == own ? 0 : 2 * closeness(own, other);

		score += score && other->pid != own->pid;
		if (score > best)
			best = score, holder = other;
	}
	if (holder)
		set_holder(wait, (pid_t)holder->pid);
}

static void describe_descriptors(const struct wait *wait)
{
	const struct channel_report *channel = choose_channel(wait);
	char path[PATH_MAX];

	if (wait->fd_count &&
	    descriptor_path(wait->pid, channel ? (int)channel->fd : *wait->fds, path, sizeof(path)))
		set_path(wait, path);
	if (channel)
		describe_channel(wait, channel);
}

static void describe_lock(const struct wait *wait)
{
	const struct lock_holder *holder;
	struct buffer text = { 0 };

	read_small_file(&text, FDINFO_LIMIT, "/proc/%d/fdinfo/%d", wait->pid, *wait->fds);
	holder = file_locks_find(&wait->awaited->locks,
				 labelled_number(buffer_text(&text), "\nino:"), wait->pid);
	if (holder)
		set_holder(wait, holder->pid);
	buffer_free(&text);
}

/* A mutex of the C library names its owner, and pthread_join() waits on the thread's id. */
static void describe_futex(const struct wait *wait)
{
	bool is_private = wait->arguments[1] & FUTEX_PRIVATE_FLAG;
	uint32_t owner = is_private ? 0 : (uint32_t)wait->arguments[2];
	const struct traced_thread *thread;

	event_set_number(wait->dump, FIELD_TIMED, wait->arguments[3] != 0);
	event_set_number(wait->dump, FIELD_SHARED, !is_private);
	if ((wait->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
	    (uint32_t)wait->arguments[2] == MUTEX_CONTENDED)
		target_read(wait->pid, wait->arguments[0] + MUTEX_OWNER, &owner, sizeof(owner));
	map_for_each(thread, &wait->process->threads) {
		if (!thread->ended && (uint32_t)thread->thread.tid == owner)
			event_set_number(wait->dump, FIELD_HOLDER_TID, owner);
	}
}

static void describe_listeners(const struct wait *wait)
{
	struct buffer text = { 0 };
	size_t count = 0;

	for_each_channel(channel, wait->awaited)
	{
		char *address = channel->pid == (uint32_t)wait->pid && channel->listens &&
						count < MOST_LISTENERS
					? peer_text(&channel->local)
					: NULL;

		if (address)
			buffer_printf(&text, "%s%s", count++ ? ", " : "", address);
		free(address);
	}
	set_text(wait, FIELD_LISTENING, buffer_text(&text));
	buffer_free(&text);
}

static void describe_call(struct wait *wait, int number)
{
	const struct syscall_description *call = syscall_describe(number);
	char path[PATH_MAX];

	if (call->spec.polls)
		add_polled(wait);
	else if (call->shape == SHAPE_SELECT)
		add_selected(wait);
	else if (call->shape == SHAPE_EPOLL)
		add_epolled(wait);
	else if (call->spec.fd_argument)
		add_fd(wait, (int32_t)wait->arguments[call->spec.fd_argument - 1]);
	else if (call->spec.path_argument &&
		 target_read_text(wait->pid, wait->arguments[call->spec.path_argument - 1], path,
				  sizeof(path)))
		set_path(wait, path);
	describe_descriptors(wait);
	if (call->shape == SHAPE_LOCK && wait->fd_count)
		describe_lock(wait);
	else if (call->shape == SHAPE_FUTEX)
		describe_futex(wait);
}

/* The pid is as the waiter's own namespace has it, so it must be that of a child here too. */
static void describe_child(const struct wait *wait, pid_t pid)
{
	const struct traced_process *child =
		pid > 0 ? capture_find_process(wait->awaited->capture, pid) : NULL;

	if (child && child->process.ppid == wait->pid)
		set_holder(wait, pid);
}

void awaited_describe(struct awaited *awaited, const struct traced_thread *thread,
		      const struct inspected_thread *seen, struct event *dump)
{
	struct wait wait = { awaited, thread->process, thread->process->process.pid,
			     seen->arguments, dump };

	if (!awaited->is_listed)
		list_channels(awaited);
	if (thread == thread->process->main_thread)
		describe_listeners(&wait);
	if (!seen->syscall || seen->awaits_gil || seen->syscall_number >= SYSCALL_SLOTS)
		return;
	if (seen->syscall_number == SYS_wait4)
		describe_child(&wait, (pid_t)seen->arguments[0]);
	else if (seen->syscall_number == SYS_waitid && seen->arguments[0] == P_PID)
		describe_child(&wait, (pid_t)seen->arguments[1]);
	else
		describe_call(&wait, seen->syscall_number);
}

void awaited_free(struct awaited *awaited)
{
	buffer_free(&awaited->channels);
	file_locks_free(&awaited->locks);
	map_clear(&awaited->texts);
}
