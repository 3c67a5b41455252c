#include "kernel/rings.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "kernel/mailbox.h"
#include "records.h"
#include "target/memory.h"

#define ALL_RINGS_BUDGET (UINT64_C(32) << 20)
#define CHOSEN_SIZE_MIN (UINT64_C(256) << 10)
#define CHOSEN_SIZE_MAX (UINT64_C(8) << 20)
#define BACKLOG_LIMIT ((size_t)16 << 20)
#define SPARE_LIMIT ((size_t)4 << 20)
#define INTERVAL_MS 50
#define DRAIN_NICENESS (-10)

struct rings {
	uint64_t size;
	VEC(int)
	fds; /* by CPU; one that is offline has -1, and shares the first ring if it comes up */
	int first_fd, epoll_fd, poke_fd;
	struct ring_buffer *consumer;
	void (*drain_feed)(void *context, struct buffer *records);
	void *feed;
	pthread_t thread;
	bool running;
	atomic_bool stopping;

	/* The draining thread fills one batch while the event thread reads the other. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct batch filling, reading;
	bool ready;
};

static uint64_t choose_size(uint64_t wanted)
{
	uint64_t share = ALL_RINGS_BUDGET / (uint64_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
	uint64_t size = RING_SIZE_MIN;

	if (!wanted)
		wanted = MIN(MAX(share, CHOSEN_SIZE_MIN), CHOSEN_SIZE_MAX);
	while (size * 2 <= wanted)
		size *= 2;
	return size;
}

static bool is_offline(int cpu)
{
	struct buffer state = { 0 };
	bool offline = read_small_file(&state, 1, "/sys/devices/system/cpu/cpu%d/online", cpu) == 0
			       ? *buffer_text(&state) == '0'
			       : cpu >= sysconf(_SC_NPROCESSORS_ONLN) && cpu > 0;

	buffer_free(&state);
	return offline;
}

int rings_create(struct rings **created, uint64_t size, struct bpf_map *per_cpu,
		 struct bpf_map *life)
{
	struct rings *rings = *created = xcalloc(1, sizeof(*rings));
	int cpus = libbpf_num_possible_cpus();

	*rings = (struct rings){ .size = choose_size(size),
				 .first_fd = -1,
				 .epoll_fd = -1,
				 .poke_fd = -1,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER };
	if (cpus < 0)
		return cpus;
	for (int cpu = 0; cpu < cpus; cpu++) {
		int *fd = vec_add(&rings->fds);

		*fd = -1;
		if (is_offline(cpu))
			continue;
		*fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "sl_ring", 0, 0, (uint32_t)rings->size,
				     NULL);
		if (*fd < 0)
			return *fd;
		if (rings->first_fd < 0)
			rings->first_fd = *fd;
	}
	bpf_map__set_max_entries(life, LIFE_RING_SIZE);
	bpf_map__set_max_entries(per_cpu, (uint32_t)cpus);
	return bpf_map__set_inner_map_fd(per_cpu, rings->first_fd);
}

void batch_add(struct buffer *records, const void *record, size_t size)
{
	size_t room = sizeof(uint64_t) + ((size + 7) & ~(size_t)7);
	uint64_t *at = (uint64_t *)buffer_reserve(records, room);

	at[0] = size;
	memcpy(at + 1, record, size);
	records->size += room;
}

static int copy_record(void *context, void *record, size_t size)
{
	struct rings *rings = context;

	batch_add(&rings->filling.records, record, size);
	return 0;
}

/* Edge-triggered: a ring is readable whenever it holds anything, but wakes us only when told to. */
int rings_watch(struct rings *rings, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };

	return epoll_ctl(rings->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0 ? 0 : -errno;
}

/* In one batch, because each update of a map of maps waits for a grace period. */
static int insert_rings(struct rings *rings, int outer_fd)
{
	uint32_t count = (uint32_t)rings->fds.count, *cpus = xcalloc(count, sizeof(*cpus));
	int *fds = xcalloc(count, sizeof(*fds)), rc = 0;
	uint32_t done = count;

	for (uint32_t cpu = 0; cpu < count; cpu++) {
		cpus[cpu] = cpu;
		fds[cpu] = rings->fds.items[cpu] < 0 ? rings->first_fd : rings->fds.items[cpu];
	}
	if (bpf_map_update_batch(outer_fd, cpus, fds, &done, NULL) < 0) {
		for (uint32_t cpu = 0; cpu < count && rc == 0; cpu++)
			rc = bpf_map_update_elem(outer_fd, &cpu, &fds[cpu], BPF_ANY);
	}
	free(cpus);
	free(fds);
	return rc;
}

int rings_connect(struct rings *rings, struct bpf_map *per_cpu, struct bpf_map *life)
{
	int rc;

	rings->consumer = ring_buffer__new(bpf_map__fd(life), copy_record, rings, NULL);
	rings->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	rings->poke_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (!rings->consumer || rings->epoll_fd < 0 || rings->poke_fd < 0)
		return -errno;
	rc = rings_watch(rings, rings->poke_fd);
	if (rc == 0)
		rc = rings_watch(rings, bpf_map__fd(life));
	vec_for_each(fd, &rings->fds) {
		if (*fd >= 0 && rc == 0)
			rc = ring_buffer__add(rings->consumer, *fd, copy_record, rings);
		if (*fd >= 0 && rc == 0)
			rc = rings_watch(rings, *fd);
	}
	return rc < 0 ? rc : insert_rings(rings, bpf_map__fd(per_cpu));
}

void rings_feed(struct rings *rings, void (*drain)(void *context, struct buffer *records),
		void *context)
{
	rings->drain_feed = drain;
	rings->feed = context;
}

uint64_t rings_size(const struct rings *rings)
{
	return rings->size;
}

static void *drain(void *argument)
{
	struct rings *rings = argument;
	struct epoll_event events[64];
	bool last = false;

	/*
	 * It needs very little of a CPU, but needs it promptly, also when the job fills them all.
	 */
	setpriority(PRIO_PROCESS, (id_t)gettid(), DRAIN_NICENESS);
	while (!last) {
		epoll_wait(rings->epoll_fd, events, ARRAY_SIZE(events), INTERVAL_MS);
		pthread_mutex_lock(&rings->lock);
		while (rings->filling.records.size > BACKLOG_LIMIT && !rings->stopping)
			pthread_cond_wait(&rings->changed, &rings->lock);
		rings->filling.last = last = rings->stopping;
		rings->filling.drained_at = clock_now();
		ring_buffer__consume(rings->consumer);
		if (rings->drain_feed)
			rings->drain_feed(rings->feed, &rings->filling.records);
		rings->ready = true;
		pthread_cond_broadcast(&rings->changed);
		pthread_mutex_unlock(&rings->lock);
	}
	return NULL;
}

int rings_start(struct rings *rings)
{
	int rc = thread_start(&rings->thread, "sl-drain", 0, drain, rings);

	rings->running = rc == 0;
	return rc;
}

void rings_poke(struct rings *rings)
{
	eventfd_write(rings->poke_fd, 1);
}

void rings_stop(struct rings *rings)
{
	if (!rings->running)
		return;
	pthread_mutex_lock(&rings->lock);
	rings->stopping = true;
	pthread_cond_broadcast(&rings->changed);
	pthread_mutex_unlock(&rings->lock);
	rings_poke(rings);
	pthread_join(rings->thread, NULL);
	rings->running = false;
}

struct batch *rings_take(struct rings *rings)
{
	struct buffer spare = rings->reading.records;

	if (spare.capacity > SPARE_LIMIT)
		buffer_free(&spare);
	spare.size = 0;
	pthread_mutex_lock(&rings->lock);
	while (!rings->ready)
		pthread_cond_wait(&rings->changed, &rings->lock);
	rings->reading = rings->filling;
	rings->filling.records = spare;
	rings->ready = false;
	pthread_cond_broadcast(&rings->changed);
	pthread_mutex_unlock(&rings->lock);
	return &rings->reading;
}

void rings_free(struct rings *rings)
{
	if (!rings)
		return;
	rings_stop(rings);
	ring_buffer__free(rings->consumer);
	*vec_add(&rings->fds) = rings->epoll_fd;
	*vec_add(&rings->fds) = rings->poke_fd;
	vec_for_each(fd, &rings->fds) {
		if (*fd >= 0)
			close(*fd);
	}
	vec_free(&rings->fds);
	buffer_free(&rings->filling.records);
	buffer_free(&rings->reading.records);
	free(rings);
}
