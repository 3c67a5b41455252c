#include "sources/system/cpu_watch.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "kernel/mailbox.h"
#include "sources/system/footprint.h"
#include "trace/spans.h"

#define TICK_MS 100
#define IDLE_TICK_MS 500
#define AFFINITY_TICKS 4
#define FOOTPRINT_TICKS 8
/* Launchers move a process to its cgroup early, so it is looked up often only while it is young. */
#define LONGEST_LOOKUP_TICKS 50
#define MOST_CPUS 8192

/*
 * To the thread: a process has come, or with a pid of 0 has gone. From it: an event of a process.
 */
struct watch_note {
	uint64_t image;
	pid_t pid;
	struct event *event;
};

struct watched {
	uint64_t image;
	pid_t pid;
	uint64_t age, next_lookup; /* in ticks */
	char *cgroup, *affinity;
};

struct group {
	uint64_t tick; /* at which a process last asked for it */
	bool limited;
	int64_t read_at;
	struct cpu_quota quota;
	struct event increase; /* at that tick; its type is NULL if there was none */
};

struct cpu_watch {
	struct capture *capture;
	struct mailbox requests, results;
	pthread_t thread;
	int stop_fd;
	bool running;

	/* The thread's own. */
	struct cgroup_controller controller;
	struct footprint_reader footprints;
	struct map processes, groups;
	uint64_t tick;
};

static void send_note(struct mailbox *mailbox, struct watch_note note)
{
	mailbox_send(mailbox, xmemdup(&note, sizeof(note)));
}

static void forget(struct cpu_watch *watch, struct watched *process)
{
	free(process->cgroup);
	free(process->affinity);
	map_remove(&watch->processes, process);
}

static void take_requests(struct cpu_watch *watch)
{
	struct messages notes = mailbox_take(&watch->requests, false);

	vec_for_each(at, &notes) {
		struct watch_note *note = *at;
		struct watched *process =
			map_obtain_id(&watch->processes, note->image, sizeof(*process), NULL);

		process->image = note->image;
		process->pid = note->pid;
		if (!note->pid)
			forget(watch, process);
		free(note);
	}
	vec_free(&notes);
}

static void watch_affinity(struct cpu_watch *watch, struct watched *process)
{
	struct event event = event_at(schema_type(TYPE_AFFINITY), capture_now(watch->capture));
	cpu_set_t mask[MOST_CPUS / CPU_SETSIZE];
	struct buffer text = { 0 };
	span_set cpus = { 0 };

	if (sched_getaffinity(process->pid, sizeof(mask), mask) < 0)
		return;
	for (int cpu = 0, left = CPU_COUNT_S(sizeof(mask), mask); left; cpu++) {
		if (CPU_ISSET_S(cpu, sizeof(mask), mask)) {
			spans_add(&cpus, cpu, cpu);
			left--;
		}
	}
	spans_tidy(&cpus);
	spans_print(&cpus, MOST_CPUS, &text);
	event_set_text(&event, FIELD_CPUS, buffer_text(&text));
	event_set_text(&event, FIELD_PREVIOUS, process->affinity);
	if (!process->affinity || strcmp(process->affinity, buffer_text(&text)) != 0)
		send_note(&watch->results,
			  (struct watch_note){ process->image, process->pid, event_clone(&event) });
	free(process->affinity);
	process->affinity = buffer_text(&text);
	vec_free(&cpus);
}

/*
 * Reads a cgroup once a tick, however many processes are in it, and less often if it has no quota.
 */
static const struct group *read_group(struct cpu_watch *watch, const char *cgroup)
{
	bool added, was_limited;
	struct group *group = map_obtain_text(&watch->groups, cgroup, sizeof(*group), &added);
	struct cpu_quota before = group->quota;
	int64_t since = group->read_at;

	if (group->tick == watch->tick)
		return group;
	group->tick = watch->tick;
	group->increase.type = NULL;
	was_limited = group->limited;
	if (!added && !was_limited && watch->tick % AFFINITY_TICKS)
		return group;
	group->limited = cpu_quota_read(&watch->controller, cgroup, &group->quota);
	group->read_at = capture_now(watch->capture);
	if (!was_limited || !group->limited || group->quota.throttled <= before.throttled)
		return group;
	group->increase = event_over(schema_type(TYPE_CPU_THROTTLED), since, group->read_at);
	event_set_text(&group->increase, FIELD_CGROUP, map_key(group));
	event_set_number(&group->increase, FIELD_THROTTLED_NS,
			 group->quota.throttled - before.throttled);
	event_set_number(&group->increase, FIELD_THROTTLED_PERIODS,
			 group->quota.throttled_periods - before.throttled_periods);
	event_set_number(&group->increase, FIELD_QUOTA_NS, group->quota.quota);
	event_set_number(&group->increase, FIELD_PERIOD_NS, group->quota.period);
	return group;
}

static void watch_quotas(struct cpu_watch *watch, struct watched *process)
{
	char *path, *slash;

	if (process->age >= process->next_lookup) {
		free(process->cgroup);
		process->cgroup = cgroup_of(&watch->controller, process->pid);
		process->next_lookup = process->age + MIN(process->age / 2, LONGEST_LOOKUP_TICKS);
	}
	if (!process->cgroup)
		return;
	path = xstrdup(process->cgroup);
	do {
		const struct group *group = read_group(watch, path);

		if (group->increase.type)
			send_note(&watch->results,
				  (struct watch_note){ process->image, process->pid,
						       event_clone(&group->increase) });
		slash = path[0] && path[1] ? strrchr(path, '/') : NULL;
		if (slash)
			slash[slash == path] = '\0';
	} while (slash);
	free(path);
}

static void watch_footprint(struct cpu_watch *watch, const struct watched *process)
{
	struct event event = event_at(schema_type(TYPE_FOOTPRINT), capture_now(watch->capture));

	if (footprint_read(&watch->footprints, process->pid, &event))
		send_note(&watch->results,
			  (struct watch_note){ process->image, process->pid, event_clone(&event) });
}

static void *run(void *argument)
{
	struct cpu_watch *watch = argument;
	struct pollfd stop = { watch->stop_fd, POLLIN };
	struct watched *process;
	struct group *group;

	cgroup_controller_find(&watch->controller, "cpu");
	cgroup_controller_find(&watch->footprints.memory, "memory");
	while (!stop.revents) {
		poll(&stop, 1,
		     map_count(&watch->processes) || !watch->tick ? TICK_MS : IDLE_TICK_MS);
		watch->tick++;
		take_requests(watch);
		map_for_each(process, &watch->processes) {
			if (process->age % AFFINITY_TICKS == 0 || stop.revents)
				watch_affinity(watch, process);
			if (watch->tick % FOOTPRINT_TICKS == 0)
				watch_footprint(watch, process);
			watch_quotas(watch, process);
			process->age++;
		}
		footprints_end_round(&watch->footprints);
		map_for_each(group, &watch->groups) {
			if (group->tick != watch->tick)
				map_remove(&watch->groups, group);
		}
	}
	return NULL;
}

int cpu_watch_start(struct cpu_watch **made, struct capture *capture, struct error *err)
{
	struct cpu_watch *watch = *made = xcalloc(1, sizeof(*watch));
	int rc;

	watch->capture = capture;
	mailbox_init(&watch->requests);
	mailbox_init(&watch->results);
	watch->stop_fd = eventfd(0, EFD_CLOEXEC);
	rc = watch->stop_fd < 0 ? -errno : thread_start(&watch->thread, "cpu-watch", 0, run, watch);
	watch->running = rc == 0;
	return rc ? error_set_errno(err, abs(rc), "cannot start to watch CPU quotas") : 0;
}

void cpu_watch_add(struct cpu_watch *watch, const struct traced_process *process)
{
	send_note(&watch->requests, (struct watch_note){ process->image, process->process.pid });
}

void cpu_watch_remove(struct cpu_watch *watch, const struct traced_process *process)
{
	send_note(&watch->requests, (struct watch_note){ process->image });
}

static void free_notes(struct messages *notes)
{
	vec_for_each(at, notes) {
		free(((struct watch_note *)*at)->event);
		free(*at);
	}
	vec_free(notes);
}

void cpu_watch_emit(struct cpu_watch *watch)
{
	struct messages notes = mailbox_take(&watch->results, false);

	vec_for_each(at, &notes) {
		const struct watch_note *note = *at;
		const struct traced_process *process =
			map_find_id(capture_processes(watch->capture), note->image);

		if (process && !(process->ended && event_end(note->event) > process->end))
			capture_emit(watch->capture, process->main_thread, note->event);
	}
	free_notes(&notes);
}

void cpu_watch_stop(struct cpu_watch *watch)
{
	if (!watch->running)
		return;
	eventfd_write(watch->stop_fd, 1);
	pthread_join(watch->thread, NULL);
	watch->running = false;
}

void cpu_watch_free(struct cpu_watch *watch)
{
	struct watched *process;

	if (!watch)
		return;
	cpu_watch_stop(watch);
	for (int i = 0; i < 2; i++) {
		struct mailbox *mailbox = i ? &watch->results : &watch->requests;
		struct messages notes = mailbox_take(mailbox, false);

		free_notes(&notes);
		mailbox_destroy(mailbox);
	}
	map_for_each(process, &watch->processes)
		forget(watch, process);
	map_clear(&watch->groups);
	cgroup_controller_free(&watch->controller);
	cgroup_controller_free(&watch->footprints.memory);
	if (watch->stop_fd >= 0)
		close(watch->stop_fd);
	free(watch);
}
