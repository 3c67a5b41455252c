#include "cli/why_watch.h"

#include <limits.h>
#include <math.h>

#include "base/clock.h"
#include "job/call_site.h"
#include "job/waits.h"
#include "sources/registry.h"
#include "target/descriptors.h"
#include "target/memory.h"
#include "target/offload.h"

#define DURATION NS_PER_S
#define PAUSE (23 * NS_PER_MS) /* so as not to keep time with the job's own timers */
#define LEAST_ROUNDS 8

struct cpu_times {
	int64_t at, ran, waited; /* -1 if not shown */
};

/* What is needed of a rank only while it is watched. */
struct watcher {
	struct watched_rank *rank;
	struct main_thread thread;
	uint64_t start_time;
	struct cpu_times before;
};

static struct cpu_times cpu_times_of(pid_t pid)
{
	struct cpu_times times = { clock_now(), -1, -1 };
	struct buffer text = { 0 };
	struct timespec ran;
	clockid_t clock;
	char *rest;

	if (clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &ran) == 0)
		times.ran = ran.tv_sec * NS_PER_S + ran.tv_nsec;
	/* A kernel that keeps no such account shows zeros. */
	read_small_file(&text, 256, "/proc/%d/schedstat", pid);
	if (strtoll(buffer_text(&text), &rest, 10) > 0)
		times.waited = strtoll(rest, NULL, 10);
	buffer_free(&text);
	return times;
}

static double share_of(int64_t before, int64_t after, int64_t duration)
{
	return before < 0 || after < before ? NAN : (double)(after - before) / (double)duration;
}

static const char *state_name(char state)
{
	switch (state) {
	case 'R':
		return "running";
	case 'D':
		return PLACE_UNINTERRUPTIBLE;
	case 'T':
	case 't':
		return PLACE_STOPPED;
	case 'Z':
		return "exiting";
	default:
		return "blocked";
	}
}

static struct watched_place place_of(struct watch *watch, pid_t pid, const struct thread_look *look)
{
	int fd_argument;
	const char *call = sources_name_syscall(look->syscall, &fd_argument);
	struct watched_place place = { state_name(look->stat.state), .subject = "" };
	struct buffer where = { 0 };
	char path[PATH_MAX];

	place.call = map_intern(&watch->texts, call ? call : look->kernel_function);
	if (fd_argument &&
	    descriptor_path(pid, (int)look->arguments[fd_argument - 1], path, sizeof(path)))
		place.subject = map_intern(&watch->texts, path);
	describe_site(look->stack, &where);
	place.where = map_intern(&watch->texts, buffer_text(&where));
	buffer_free(&where);
	return place;
}

/* Takes over the look's stack. */
static void count_look(struct watch *watch, struct watched_rank *rank, struct thread_look *look)
{
	struct watched_place seen = place_of(watch, rank->process.pid, look), *place;
	const char *const key[] = { seen.state, seen.call, seen.where };
	bool added;

	rank->looks++;
	rank->looks_waiting += waiting_frame(look->stack) != NULL;
	place = map_obtain(&rank->places, key, sizeof(key), sizeof(*place), &added);
	if (added) {
		*place = seen;
		place->stack = look->stack;
	} else {
		free(look->stack);
	}
	place->looks++;
	if (!rank->usual || place->looks > rank->usual->looks)
		rank->usual = place;
}

static bool is_zombie(const struct task_stat *stat)
{
	return stat->state == 'Z' && stat->threads <= 1;
}

/* Returns false once the rank has ended. */
static bool take_look(struct watcher *watcher, struct thread_look *look)
{
	struct watched_rank *rank = watcher->rank;

	if (rank->ended)
		return false;
	rank->ended = !main_thread_look(&watcher->thread, look) ||
		      (watcher->start_time && look->stat.start_time != watcher->start_time);
	watcher->start_time = look->stat.start_time;
	if (!rank->ended && is_zombie(&look->stat)) {
		rank->ended = true;
		rank->exit_status = look->stat.exit_status;
	}
	if (rank->ended)
		free(look->stack);
	return !rank->ended;
}

static void start_watcher(struct watcher *watcher, struct shared_binaries *shared)
{
	struct thread_look look;

	main_thread_open(&watcher->thread, shared, watcher->rank->process.pid);
	/* The first look reads symbols, which would hold up the others. */
	if (take_look(watcher, &look))
		free(look.stack);
	watcher->rank->stacks_refused = !watcher->thread.may_read && !watcher->rank->ended;
}

static void finish_watcher(struct watcher *watcher)
{
	struct watched_rank *rank = watcher->rank;
	struct cpu_times before = watcher->before, after = cpu_times_of(rank->process.pid);

	rank->cpu = rank->ended ? NAN : share_of(before.ran, after.ran, after.at - before.at);
	rank->cpu_wait =
		rank->ended ? NAN : share_of(before.waited, after.waited, after.at - before.at);
	main_thread_close(&watcher->thread);
}

static void look_repeatedly(struct watch *watch, struct watcher *watchers, size_t count)
{
	const struct timespec pause = to_timespec(PAUSE);
	int64_t start = clock_now();
	struct thread_look look;

	for (size_t i = 0; i < count; i++)
		watchers[i].before = cpu_times_of(watchers[i].rank->process.pid);
	for (int round = 0; count && (round < LEAST_ROUNDS || watch->duration < DURATION);
	     round++) {
		for (size_t i = 0; i < count; i++) {
			if (take_look(&watchers[i], &look))
				count_look(watch, watchers[i].rank, &look);
		}
		nanosleep(&pause, NULL);
		watch->duration = clock_now() - start;
	}
}

static int compare_ranks(const void *left, const void *right)
{
	const struct found_process *a = &((const struct watched_rank *)left)->process;
	const struct found_process *b = &((const struct watched_rank *)right)->process;

	return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(a->pid, b->pid);
}

static void add_job(struct watch *watch, const struct found_job *found)
{
	struct watched_job *job = vec_add(&watch->jobs);
	struct task_stat stat;

	job->found = found;
	vec_for_each(process, &found->processes)
		*vec_add(&job->ranks) = (struct watched_rank){ *process, .exit_status = -1 };
	vec_sort(&job->ranks, compare_ranks);
	vec_for_each(pid, &found->members) {
		struct zombie zombie = { *pid };
		bool is_watched = false;

		if (!task_stat_read(*pid, 0, &zombie.stat) || !is_zombie(&zombie.stat))
			continue;
		vec_for_each(process, &found->processes) {
			is_watched |= process->pid == *pid;
			zombie.is_sibling |= task_stat_read(process->pid, 0, &stat) &&
					     stat.ppid == zombie.stat.ppid;
		}
		if (!is_watched)
			*vec_add(&job->zombies) = zombie;
	}
}

void watch_jobs(struct watch *watch, const struct found_jobs *found)
{
	bool was_offloading = offload_is_enabled();
	struct shared_binaries shared = { 0 };
	VEC(struct watcher) watchers = { 0 };

	*watch = (struct watch){ 0 };
	vec_for_each(job, &found->jobs)
		add_job(watch, job);
	vec_for_each(job, &watch->jobs) {
		vec_for_each(rank, &job->ranks)
			vec_add(&watchers)->rank = rank;
	}
	/* A rank that is stuck on a mount can block whoever reads its memory. */
	offload_enable(true);
	vec_for_each(watcher, &watchers)
		start_watcher(watcher, &shared);
	look_repeatedly(watch, watchers.items, watchers.count);
	vec_for_each(watcher, &watchers)
		finish_watcher(watcher);
	offload_enable(was_offloading);
	shared_binaries_free(&shared);
	vec_free(&watchers);
}

void watch_free(struct watch *watch)
{
	struct watched_place *place;

	vec_for_each(job, &watch->jobs) {
		vec_for_each(rank, &job->ranks) {
			map_for_each(place, &rank->places)
				free(place->stack);
			map_clear(&rank->places);
		}
		vec_free(&job->ranks);
		vec_free(&job->zombies);
	}
	vec_free(&watch->jobs);
	map_clear(&watch->texts);
}

void watched_place_describe(const struct watched_place *place, struct buffer *out)
{
	buffer_add_text(out, place->state);
	if (*place->call)
		buffer_printf(out, " in %s", place->call);
	if (*place->subject)
		buffer_printf(out, " on %s", place->subject);
	if (*place->where)
		buffer_printf(out, " at %s", place->where);
}
