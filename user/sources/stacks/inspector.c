#include "sources/stacks/inspector.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "inspector.skel.h"
#include "kernel/cpu_timer.h"
#include "kernel/kernel.h"
#include "sources/system/syscall_table.h"
#include "target/memory.h"

#define PATIENCE (300 * NS_PER_MS)
#define ROUND_MS 2
#define TIMER_PERIOD (50 * NS_PER_US)
#define SLICE_BYTES (256 << 10)

/* The kernel's task states. */
#define STATE_SLEEPING 0x3
#define STATE_UNINTERRUPTIBLE 0x2
#define STATE_STOPPED 0x800c /* by a signal, a debugger or the freezer */

/* A thread that has no stack yet. */
struct attempt {
	struct inspected_thread *thread;
	int timer;
	bool alive, copied, moved;
	struct thread_report report;
	struct stack_copy copy;
	struct buffer bytes;
};

struct inspector {
	struct inspector_bpf *bpf;
	struct bpf_link *iterator, *channels;
	struct ring_buffer *ring;
	struct map attempts; /* by tid */
};

static void end_attempt(struct inspector *inspector, struct attempt *attempt)
{
	uint32_t tid = attempt->thread->tid;

	bpf_map_delete_elem(bpf_map__fd(inspector->bpf->maps.wanted), &tid);
	if (attempt->timer >= 0)
		close(attempt->timer);
	buffer_free(&attempt->bytes);
	map_remove(&inspector->attempts, attempt);
}

static int take_caught(void *context, void *data, size_t size)
{
	struct inspector *inspector = context;
	const struct stack_record *record = data;
	struct attempt *attempt = map_find_id(&inspector->attempts, record->head.tid);

	if (attempt) {
		attempt->thread->stack =
			stack_reader_resolve_record(attempt->thread->reader, record, size);
		attempt->thread->activity = THREAD_RUNNING;
		attempt->thread->holds_gil = record->copy.python.holds_gil;
		end_attempt(inspector, attempt);
	}
	return 0;
}

static int load(struct inspector *inspector)
{
	struct inspector_bpf *bpf = inspector->bpf = inspector_bpf__open();
	struct bpf_map *map;

	if (!bpf)
		return -errno;
	/* The others are the capture's, and come only with its header. */
	bpf_object__for_each_map(map, bpf->obj) bpf_map__set_autocreate(
		map, map == bpf->maps.wanted || map == bpf->maps.caught ||
			     map == bpf->maps.owners || map == bpf->maps.timer_works ||
			     bpf_map__is_internal(map));
	if (inspector_bpf__load(bpf) != 0)
		return -errno;
	inspector->iterator = bpf_program__attach_iter(bpf->progs.report_threads, NULL);
	if (!inspector->iterator)
		return -errno;
	inspector->channels = bpf_program__attach_iter(bpf->progs.report_channels, NULL);
	if (!inspector->channels)
		return -errno;
	inspector->ring =
		ring_buffer__new(bpf_map__fd(bpf->maps.caught), take_caught, inspector, NULL);
	return inspector->ring ? 0 : -errno;
}

int inspector_open(struct inspector **inspector, struct error *err)
{
	int result;

	*inspector = xcalloc(1, sizeof(**inspector));
	result = load(*inspector);
	if (result == 0)
		return 0;
	inspector_close(*inspector);
	*inspector = NULL;
	return error_set_errno(err, -result, "cannot load the BPF programs of stack dumps");
}

void inspector_close(struct inspector *inspector)
{
	if (!inspector)
		return;
	ring_buffer__free(inspector->ring);
	bpf_link__destroy(inspector->iterator);
	bpf_link__destroy(inspector->channels);
	inspector_bpf__destroy(inspector->bpf);
	free(inspector);
}

static int each_report(struct inspector *inspector,
		       void (*visit)(struct attempt *attempt, const struct thread_report *report))
{
	struct buffer all = { 0 };
	int result = kernel_iterate(bpf_link__fd(inspector->iterator), &all);

	for (size_t i = 0; i < all.size / sizeof(struct thread_report); i++) {
		const struct thread_report *report = (const struct thread_report *)all.data + i;
		struct attempt *attempt = map_find_id(&inspector->attempts, report->tid);

		if (attempt)
			visit(attempt, report);
	}
	buffer_free(&all);
	return result;
}

static void copy_thread(struct attempt *attempt, const struct thread_report *report)
{
	struct stack_reader *reader = attempt->thread->reader;
	uint64_t start = report->registers.values[STACK_POINTER];
	size_t size = MIN(report->registers.thread_pointer - start, SLICE_BYTES);

	attempt->report = *report;
	attempt->copy.registers = report->registers;
	attempt->copied = !report->on_cpu;
	attempt->bytes.size = 0;
	if (report->on_cpu)
		return;
	attempt->bytes.size =
		target_read(reader->pid, start, buffer_reserve(&attempt->bytes, size), size);
	target_read(reader->pid, start - STACK_RED_ZONE, attempt->copy.below, STACK_RED_ZONE);
	if (reader->interpreter)
		python_reader_walk(&reader->python, report->registers.thread_pointer,
				   &attempt->copy.python);
}

static bool waits_for_gil(const struct attempt *attempt, const struct thread_report *report)
{
	struct stack_reader *reader = attempt->thread->reader;

	return report->syscall == SYS_futex && reader->interpreter &&
	       python_reader_waits_for_gil(&reader->python, report->arguments[0]);
}

static void check_thread(struct attempt *attempt, const struct thread_report *report)
{
	attempt->alive = true;
	attempt->moved =
		report->on_cpu ||
		(report->switches != attempt->report.switches &&
		 !(waits_for_gil(attempt, report) && waits_for_gil(attempt, &attempt->report) &&
		   report->registers.values[STACK_POINTER] ==
			   attempt->report.registers.values[STACK_POINTER]));
}

static void accept_copy(struct attempt *attempt)
{
	struct inspected_thread *thread = attempt->thread;
	uint32_t state = attempt->copied ? attempt->report.state : 0;

	thread->stack = stack_reader_resolve(
		thread->reader, &attempt->copy,
		(struct stack_slice){ attempt->bytes.data, attempt->bytes.size });
	thread->holds_gil = attempt->copy.python.holds_gil;
	if (state & STATE_STOPPED) {
		thread->activity = THREAD_STOPPED;
	} else if (state & STATE_SLEEPING) {
		thread->activity = THREAD_BLOCKED;
		thread->syscall = syscall_name(attempt->report.syscall);
		thread->syscall_number = attempt->report.syscall;
		memcpy(thread->arguments, attempt->report.arguments, sizeof(thread->arguments));
		thread->uninterruptible = state & STATE_UNINTERRUPTIBLE;
	}
	/* Such a thread wakes every 5 ms, so it may well be waiting for a CPU as well. */
	thread->awaits_gil = attempt->copied && !(state & STATE_STOPPED) &&
			     waits_for_gil(attempt, &attempt->report);
}

static void arm_timer(struct inspector *inspector, struct attempt *attempt)
{
	if (attempt->timer < 0)
		attempt->timer =
			cpu_timer_open(attempt->thread->tid, -1, TIMER_PERIOD,
				       bpf_program__fd(inspector->bpf->progs.catch_thread));
	if (attempt->timer >= 0)
		ioctl(attempt->timer, PERF_EVENT_IOC_REFRESH, 1);
}

/* The last round takes what it has, which is at worst a short stack. */
static int take_round(struct inspector *inspector, bool last)
{
	struct attempt *attempt;
	int result = each_report(inspector, copy_thread);

	if (result == 0)
		result = each_report(inspector, check_thread);
	map_for_each(attempt, &inspector->attempts) {
		bool alive = result == 0 && attempt->alive;

		attempt->alive = false;
		if (alive && !last && (!attempt->copied || attempt->moved)) {
			arm_timer(inspector, attempt);
			continue;
		}
		if (alive)
			accept_copy(attempt);
		end_attempt(inspector, attempt);
	}
	if (map_count(&inspector->attempts))
		ring_buffer__poll(inspector->ring, ROUND_MS);
	return result;
}

static int take_batch(struct inspector *inspector, struct inspected_thread *threads, size_t count)
{
	int64_t deadline = INT64_MAX;
	int result = 0;

	ring_buffer__consume(inspector->ring); /* shots that came too late for the batch before */
	for (struct inspected_thread *thread = threads; thread < threads + count; thread++) {
		uint32_t tid = thread->tid;
		struct attempt *attempt =
			map_obtain_id(&inspector->attempts, tid, sizeof(*attempt), NULL);

		attempt->thread = thread;
		attempt->timer = -1;
		bpf_map_update_elem(bpf_map__fd(inspector->bpf->maps.wanted), &tid,
				    &thread->reader->python.runtime, BPF_ANY);
	}
	while (map_count(&inspector->attempts)) {
		result = take_round(inspector, clock_now() > deadline);
		/* The first round also reads symbols, which is no time spent waiting. */
		deadline = MIN(deadline, clock_now() + PATIENCE);
	}
	return result;
}

int inspector_read(struct inspector *inspector, struct inspected_thread *threads, size_t count,
		   struct error *err)
{
	for (size_t done = 0; done < count; done += INSPECTED_THREADS) {
		int result =
			take_batch(inspector, threads + done, MIN(count - done, INSPECTED_THREADS));

		if (result < 0)
			return error_set_errno(err, -result, "cannot list the kernel's threads");
	}
	return 0;
}

void inspector_list_channels(struct inspector *inspector, const pid_t *pids, size_t count,
			     struct buffer *out)
{
	int owners = bpf_map__fd(inspector->bpf->maps.owners);

	for (size_t i = 0; i < count; i++)
		bpf_map_update_elem(owners, &pids[i], &(uint8_t){ 1 }, BPF_ANY);
	kernel_iterate(bpf_link__fd(inspector->channels), out);
	for (size_t i = 0; i < count; i++)
		bpf_map_delete_elem(owners, &pids[i]);
}
