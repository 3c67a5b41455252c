/*
 * Writes to stdout one host's light trace of a made-up job with 8 ranks on each host, and to stderr
 * how many events that is. The events follow those of `record --light --pid` on PyTorch's DDP.
 *
 *   synthetic_light HOST HOSTS SECONDS FAULT RANK
 *
 * A step takes 150 ms. It has collectives in a group of the host, in a group across the hosts and
 * in that of the whole job. Each host's clock is off by up to 400 ms, and does not say so.
 *
 *   none        the job is healthy
 *   straggler   from a quarter of the way on, the rank loses 40 ms of each step to "backup"
 *   passing     the same, but only until 40% of the way
 *   hang        at 80% of the way, the rank stays in a read
 *   mismatch    there, the rank reduces another number of elements than the others
 *   kill        there, the rank is killed, and within 2 s each other one raises an exception
 */
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "synthetic_events.h"
#include "trace/writer.h"
#include "workload.h"

#define RANKS 8
#define US NS_PER_US
#define MS NS_PER_MS
#define STEP (150 * MS)
#define DELAY (40 * MS)
#define FLUSH (400 * MS)
#define PERIOD (NS_PER_S / 99)
#define NEVER (3600 * NS_PER_S)
#define BUCKETS 12 /* collectives of a backward pass */
#define SAMPLES 6  /* of a forward pass */
#define STACKS 400
#define DEPTH 24
#define PACKAGES "/opt/venv/lib/python3.12/site-packages/torch/"

static const struct field collective_fields[] = {
	FIELD(FIELD_RET, VALUE_INT),	     FIELD(FIELD_COUNT, VALUE_UINT),
	FIELD(FIELD_DTYPE, VALUE_TEXT),	     FIELD(FIELD_BYTES, VALUE_UINT),
	FIELD(FIELD_OP, VALUE_TEXT),	     FIELD(FIELD_COMM, VALUE_HEX),
	FIELD(FIELD_COMM_RANK, VALUE_INT),   FIELD(FIELD_COMM_SIZE, VALUE_INT),
	FIELD(FIELD_STREAM, VALUE_HEX),	     FIELD(FIELD_SEQ, VALUE_UINT),
	FIELD(FIELD_SEQ_ORIGIN, VALUE_TEXT),
};
static const struct field sync_fields[] = { FIELD(FIELD_RET, VALUE_INT),
					    FIELD(FIELD_STREAM, VALUE_HEX) };
static const struct field futex_fields[] = { FIELD(FIELD_ADDRESS, VALUE_HEX) };
static const struct field read_fields[] = { FIELD(FIELD_PATH, VALUE_TEXT) };

static struct event_type all_reduce = { KIND_CALL, "ncclAllReduce", "nccl", CATEGORY_COLLECTIVE,
					EVENT_FIELDS(collective_fields) };
static struct event_type runtime_sync = { KIND_CALL, "cudaStreamSynchronize", "cuda-runtime",
					  CATEGORY_SYNC, EVENT_FIELDS(sync_fields) };
static struct event_type driver_sync = { KIND_CALL, "cuStreamSynchronize", "cuda-driver",
					 CATEGORY_SYNC, EVENT_FIELDS(sync_fields) };
static struct event_type futex = { KIND_SYSCALL, SYSCALL_FUTEX, "syscall", "",
				   EVENT_FIELDS(futex_fields) };
static struct event_type read_call = { KIND_SYSCALL, "read", "syscall", "io",
				       EVENT_FIELDS(read_fields) };

struct group {
	char name[16];
	int64_t id, rank, size, seq;
};

struct rank {
	struct process process;
	struct thread main, autograd;
	struct group in_host, across_hosts, world;
	bool is_culprit;
	int64_t ends;
};

static struct {
	struct trace_writer *writer;
	struct rank ranks[RANKS];
	const char *fault;
	int64_t length;
	uint64_t random, events;
	VEC(struct event) planned; /* that have yet to end */
} host;

/* Those of the forward pass come first. */
enum {
	STACK_BACKWARD = STACKS,
	STACK_BUCKET,
	STACK_LOSS,
	STACK_ITEM,
	STACK_READ,
	ALL_STACKS
};

static struct frame frames[ALL_STACKS][DEPTH];
static struct stack stacks[ALL_STACKS];

static void make_stacks(void)
{
	static const char *const users[] = { "backward", "hook", "reduce_loss", "log_loss",
					     "load" };

	for (int number = 0; number < ALL_STACKS; number++) {
		bool is_forward = number < STACKS;

		for (int i = 0; i < DEPTH; i++) {
			struct frame *frame = &frames[number][i];

			*frame = (struct frame){ "_call_impl", PACKAGES "nn/modules/module.py",
						 .line = 1700 + i, .python = true };
			if (i < (is_forward ? 2 : 12))
				*frame = (struct frame){
					xasprintf(
						"c10::impl::wrap_kernel_functor_unboxed_<at::_ops::op%d>::call(c10::DispatchKeySet, at::Tensor const&)",
						number % 50 * DEPTH + i),
					PACKAGES "lib/libtorch_cpu.so", 0x1000 + number * 4099 + i
				};
			else if (i % 4 == 3 && is_forward)
				*frame = (struct frame){ "forward", "/srv/model.py",
							 .line = 10 + (number >> i / 4),
							 .python = true };
			else if (i == DEPTH - 1)
				*frame = (struct frame){ users[number - STACKS], "/srv/train.py",
							 .line = number - STACKS + 40,
							 .python = true };
		}
		stacks[number] = (struct stack){ frames[number], DEPTH, .key = number + 1 };
	}
}

static int64_t noise(int64_t limit)
{
	return random_below(&host.random, limit);
}

static bool is_fault(const char *name)
{
	return strcmp(host.fault, name) == 0;
}

/* The event moves when the next is planned. */
static struct event *plan(const struct event_type *type, const struct thread *thread, int64_t start,
			  int64_t end)
{
	struct event *event = vec_add(&host.planned);

	*event = span(type, thread, start, end - start);
	event_set_number(event, FIELD_RET, 0);
	return event;
}

static void plan_sample(const struct thread *thread, int64_t start, int64_t end, int stack)
{
	struct event *sample = plan(schema_type(TYPE_WALL_SAMPLE), thread, start, end);

	sample->stack = &stacks[stack];
	event_set_number(sample, FIELD_PERIOD_NS, end > start ? end - start : PERIOD);
	event_set_number(sample, FIELD_STATE, end > start ? THREAD_BLOCKED : THREAD_RUNNING);
	event_set_number(sample, FIELD_GIL, end > start ? GIL_RELEASED : GIL_HELD);
	event_set_text(sample, FIELD_SYSCALL, end > start ? SYSCALL_FUTEX : NULL);
}

/* Returns when the thread runs again. */
static int64_t plan_sleep(const struct thread *thread, int64_t start, int64_t end, int stack)
{
	int64_t runs = end + 50 * US + noise(150 * US);

	event_set_number(plan(schema_type(TYPE_BLOCKED), thread, start, end), FIELD_UNINTERRUPTIBLE,
			 0);
	event_set_number(plan(schema_type(TYPE_RUNNABLE), thread, end, runs), FIELD_CPU, noise(96));
	if (stack >= 0)
		plan_sample(thread, start + 900, runs + 1, stack);
	event_set_number(plan(&futex, thread, start, runs + 2 * US + noise(US)), FIELD_ADDRESS,
			 0x7ffc48029000 + 4096 * thread->tid);
	return runs + 5 * US;
}

static void describe_collective(struct event *event, const struct group *group, int64_t count)
{
	event_set_number(event, FIELD_COUNT, count);
	event_set_text(event, FIELD_DTYPE, "bfloat16");
	event_set_number(event, FIELD_BYTES, 2 * count);
	event_set_number(event, FIELD_COMM, group->id);
	event_set_number(event, FIELD_COMM_RANK, group->rank);
	event_set_number(event, FIELD_COMM_SIZE, group->size);
}

/* PyTorch polls the collective as it enqueues it, now and then while it runs, and at `done`. */
static void plan_collective(const struct thread *thread, struct group *group, int64_t count,
			    int64_t at, int64_t done, const struct stack *stack)
{
	struct event *event = plan(&all_reduce, thread, at, at + 10 * US + noise(40 * US));
	int64_t polled = 5 * US + noise(30 * US);

	event->stack = stack;
	describe_collective(event, group, count);
	event_set_text(event, FIELD_OP, "sum");
	event_set_number(event, FIELD_STREAM, 0x40e09f90 + 4096 * thread->tid);
	event_set_number(event, FIELD_SEQ, ++group->seq);
	event_set_text(event, FIELD_SEQ_ORIGIN, SEQ_FROM_ATTACH);

	event = plan(schema_type(TYPE_WORK), thread, at + 60 * US, done);
	event->stack = stack;
	describe_collective(event, group, count);
	event_set_text(event, FIELD_NAME, "all_reduce");
	event_set_text(event, FIELD_PG_NAME, group->name);
	event_set_number(event, FIELD_SEQ, 90000 + group->seq);
	event_set_number(event, FIELD_TIMEOUT_NS, 600 * NS_PER_S);
	event_set_number(event, FIELD_NOT_STARTED_NS, polled);
	if (done >= NEVER || noise(4) == 0) {
		polled = 2 * MS + noise(MS);
		event_set_number(event, FIELD_STARTED_NS, polled);
	}
	event_set_number(event, FIELD_INCOMPLETE_NS, polled);
	event_set_number(event, FIELD_COMPLETED_NS, event->dur);
}

static int64_t plan_range(enum type_id type, const char *name, struct rank *rank, int64_t start,
			  int64_t end)
{
	event_set_text(plan(schema_type(type), &rank->main, start, end), FIELD_NAME, name);
	return end + 50 * US + noise(50 * US);
}

static int64_t plan_forward(struct rank *rank, int64_t at)
{
	at = plan_range(TYPE_DATALOADER, "enumerate(DataLoader)", rank, at,
			at + 300 * US + noise(200 * US));
	at = plan_range(TYPE_OPTIMIZER, "Optimizer.zero_grad", rank, at, at + 200 * US + noise(MS));
	for (int i = 0; i < SAMPLES; i++) {
		int64_t tick = at + i * PERIOD + noise(MS);

		plan_sample(&rank->main, tick, tick, (int)noise(STACKS));
	}
	return plan_range(TYPE_FORWARD, "DistributedDataParallel.forward", rank, at,
			  at + SAMPLES * PERIOD + noise(2 * MS));
}

static int64_t plan_backward(struct rank *rank, int64_t start, int64_t done)
{
	int64_t at = plan_sleep(&rank->autograd, MAX(start - 110 * MS, 0), start + 100 * US, -1);

	for (int i = 0; i < BUCKETS; i++) {
		at += 2 * MS + noise(200 * US);
		plan_collective(&rank->autograd, i % 3 ? &rank->across_hosts : &rank->in_host,
				(1 << 22) + 4096 * i, at,
				done - (BUCKETS - i) * MS + noise(100 * US),
				noise(8) ? NULL : &stacks[STACK_BUCKET]);
	}
	at = plan_sleep(&rank->main, start + 200 * US, at + MS, STACK_BACKWARD);
	at = plan_range(TYPE_BACKWARD, "", rank, start, at);
	return plan_range(TYPE_OPTIMIZER, "Optimizer.step", rank, at, at + 2 * MS + noise(MS));
}

static void plan_wait(struct rank *rank, int64_t at, int64_t end)
{
	int64_t woken = plan_sleep(&rank->main, at + 20 * US, end - 400 * US, STACK_ITEM);

	plan(&driver_sync, &rank->main, at + 4 * US, woken)->flags = EVENT_NESTED;
	plan(&runtime_sync, &rank->main, at, woken + 2 * US)->stack = &stacks[STACK_ITEM];
}

static void plan_death(struct rank *rank, int64_t killed)
{
	struct event *event;

	rank->ends = killed;
	if (!rank->is_culprit) {
		rank->ends += NS_PER_S + noise(NS_PER_S);
		event = plan(schema_type(TYPE_EXCEPTION), &rank->main, rank->ends - MS,
			     rank->ends - MS);
		event->stack = &stacks[STACK_ITEM];
		event_set_text(event, FIELD_TYPE, "torch.distributed.DistBackendError");
		event_set_text(event, FIELD_MESSAGE, "NCCL error: remote process exited");
		event_set_number(event, FIELD_ROLE, EXCEPTION_UNCAUGHT);
	}
	event = plan(schema_type(TYPE_EXIT), &rank->main, rank->ends, rank->ends);
	event_set_number(event, rank->is_culprit ? FIELD_SIGNAL : FIELD_EXIT_CODE,
			 rank->is_culprit ? 9 : 1);
}

/* The step in which the job stops. */
static void plan_last_step(struct rank *rank, int64_t start)
{
	int64_t at = plan_backward(rank, plan_forward(rank, start), start + STEP);
	struct event *event;

	if (is_fault("kill"))
		plan_death(rank, start + STEP);
	if (!rank->is_culprit || is_fault("mismatch")) {
		plan_collective(&rank->main, &rank->world, 1 + rank->is_culprit, at, NEVER,
				&stacks[STACK_LOSS]);
		plan_wait(rank, at + 200 * US, NEVER);
	} else if (is_fault("hang")) {
		event = plan(&read_call, &rank->main, at, NEVER);
		event->stack = &stacks[STACK_READ];
		event_set_text(event, FIELD_PATH, "/data/shard.bin");
		plan(schema_type(TYPE_BLOCKED), &rank->main, at, NEVER);
	}
}

static void plan_step(struct rank *rank, int64_t number, int64_t start, int64_t delay)
{
	int64_t at = start, end = start + STEP + delay;
	struct event *event;

	if (delay && rank->is_culprit) {
		event = plan(schema_type(TYPE_RUNNABLE), &rank->main, at, at + delay);
		event_set_number(event, FIELD_PREEMPTED_BY_PID, 977);
		event_set_text(event, FIELD_PREEMPTED_BY_COMM, "backup");
		at += delay;
	}
	at = plan_backward(rank, plan_forward(rank, at + 100 * US + noise(100 * US)), end - MS);
	plan_collective(&rank->main, &rank->world, 1, at, end - 500 * US + noise(50 * US),
			&stacks[STACK_LOSS]);
	plan_wait(rank, at + 200 * US, end);
	event = plan(schema_type(TYPE_TORCH_STEP), &rank->main, start + noise(100 * US),
		     end - noise(100 * US));
	event_set_number(event, FIELD_STEP, number);
}

static void plan_counters(int64_t now)
{
	static const char *const names[RANKS] = { "0", "1", "2", "3", "4", "5", "6", "7" };

	for (int i = 0; i < RANKS; i++) {
		struct event *event = plan(schema_type(TYPE_GPU), NULL, now, now);

		event_set_text(event, FIELD_DEVICE, names[i]);
		event_set_number(event, FIELD_UTILIZATION, 94 + noise(4));
		event_set_number(event, FIELD_TEMPERATURE, 62 + i + noise(3));
		event_set_number(event, FIELD_POWER_MW, 600000 + noise(50000));
		event = plan(schema_type(TYPE_RDMA_PORT), NULL, now - 2 * FLUSH, now);
		event_set_text(event, FIELD_DEVICE, names[i]);
		event_set_number(event, FIELD_TX_BYTES, 9000000000 + noise(400000000));
		event_set_number(event, FIELD_RX_BYTES, 9000000000 + noise(400000000));
		event = plan(schema_type(TYPE_FOOTPRINT), &host.ranks[i].main, now, now);
		event_set_number(event, FIELD_RESIDENT_BYTES, (8L << 30) + 4096 * noise(100));
		event_set_number(event, FIELD_ANONYMOUS_BYTES, (6L << 30) + 4096 * noise(100));
		event_set_number(event, FIELD_DESCRIPTORS, 200);
	}
}

static int compare_ends(const void *left, const void *right)
{
	const struct event *a = *(void *const *)left, *b = *(void *const *)right;

	return event_end(a) != event_end(b) ? COMPARE(event_end(a), event_end(b)) : COMPARE(a, b);
}

static bool is_alive_at(const struct event *event, int64_t time)
{
	return !event->thread || time <= host.ranks[event->thread->process->index].ends;
}

static void write_open(struct event event, int64_t now)
{
	if (event.ts >= now || !is_alive_at(&event, now) || event.type->kind == KIND_SAMPLE)
		return;
	event.flags |= EVENT_OPEN;
	event.dur = now - event.ts;
	event_unset(&event, FIELD_RET);
	event_unset(&event, FIELD_COMPLETED_NS);
	if (event_has(&event, FIELD_STARTED_NS))
		event_set_number(&event, FIELD_INCOMPLETE_NS, event.dur);
	trace_writer_add(host.writer, &event);
}

/* Writes what has ended by now, and then what is open. */
static void write_until(int64_t now)
{
	VEC(const struct event *) ended = { 0 };
	size_t kept = 0;

	vec_for_each(event, &host.planned) {
		if (event_end(event) <= now && is_alive_at(event, event_end(event)))
			*vec_add(&ended) = event;
	}
	vec_sort(&ended, compare_ends);
	vec_for_each(event, &ended)
		trace_writer_add(host.writer, *event);
	host.events += ended.count;
	vec_free(&ended);
	vec_for_each(event, &host.planned) {
		if (event_end(event) > now) {
			write_open(*event, now);
			host.planned.items[kept++] = *event;
		}
	}
	host.planned.count = kept;
}

/* Returns when the next step starts. */
static int64_t plan_steps(int64_t number, int64_t start)
{
	int64_t percent = 100 * start / host.length;
	bool is_late =
		percent >= 25 && (is_fault("straggler") || (is_fault("passing") && percent < 40));
	bool stops =
		percent >= 80 && (is_fault("hang") || is_fault("mismatch") || is_fault("kill"));

	for (struct rank *rank = host.ranks; rank < host.ranks + RANKS; rank++) {
		if (stops)
			plan_last_step(rank, start);
		else
			plan_step(rank, number, start, is_late ? DELAY : 0);
	}
	return stops ? NEVER : start + STEP + (is_late ? DELAY : 0);
}

static void plan_coverage(const struct rank *rank, const char *source, const char *state,
			  const char *group)
{
	struct event *event = plan(schema_type(TYPE_COVERAGE), &rank->main, 0, NEVER);

	event_set_text(event, FIELD_SOURCE, source);
	event_set_text(event, FIELD_STATE, state);
	event_set_text(event, FIELD_GROUP, group);
}

static void plan_thread_time(const struct thread *thread, int64_t now, int64_t running)
{
	struct event *event = plan(schema_type(TYPE_THREAD_TIME), thread, now - FLUSH, now);

	event_set_number(event, FIELD_RUNNING_NS, running + noise(running / 4));
	event_set_number(event, FIELD_RUNNABLE_NS, noise(MS));
}

static void add_rank(int local, int64_t number, int64_t hosts, int64_t culprit)
{
	struct rank *rank = &host.ranks[local];
	int32_t pid = 4100 + local, world_rank = (int32_t)number * RANKS + local;

	*rank = (struct rank){
		.process = { .index = local,
			     .pid = pid,
			     .rank = world_rank,
			     .local_rank = local,
			     .world_size = (int32_t)hosts * RANKS,
			     .comm = "python",
			     .command = "python train.py",
			     .job = "8841" },
		.main = { 2 * local, 0, &rank->process, pid, "python" },
		.autograd = { 2 * local + 1, 0, &rank->process, pid + 100, "pt_autograd_0" },
		.world = { "0", 0xc0ffee, world_rank, hosts * RANKS },
		.across_hosts = { "", 0xd0000000 + local, number, hosts },
		.in_host = { "", 0xe0000000 + number, local, RANKS },
		.is_culprit = world_rank == culprit,
		.ends = NEVER,
	};
	snprintf(rank->across_hosts.name, sizeof(rank->across_hosts.name), "%d", 1 + local);
	snprintf(rank->in_host.name, sizeof(rank->in_host.name), "%d", 1 + RANKS + (int)number);
	plan(schema_type(TYPE_ATTACH), &rank->main, 0, 0);
	plan_coverage(rank, "cuda-runtime", STATE_LIVE, NULL);
	plan_coverage(rank, "cuda-runtime", STATE_LEFT_OUT, GROUP_NAME_HOT);
	plan_coverage(rank, "nccl", STATE_LIVE, NULL);
	plan_coverage(rank, "torch", STATE_LIVE, NULL);
}

int main(int argc, char **argv)
{
	struct event_type *types[] = { &all_reduce, &runtime_sync, &driver_sync, &futex,
				       &read_call };
	struct capture_info info = { .clock_uncertainty = -1 };
	int64_t number, step = 0, next_step = MS, now = 0;
	char name[32];

	REQUIRE(argc == 6);
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		event_type_bind(types[i]);
	make_stacks();
	number = atoll(argv[1]);
	host.length = atoll(argv[3]) * NS_PER_S;
	host.fault = argv[4];
	host.random = (uint64_t)number * 0x9e3779b97f4a7c15U;
	snprintf(name, sizeof(name), "node%04d", (int)number);
	info.host = info.boot_id = name;
	info.wall_start = 1750000000 * NS_PER_S + noise(800 * MS) - 400 * MS;
	host.writer = trace_writer_new(STDOUT_FILENO, &info);
	for (int i = 0; i < RANKS; i++)
		add_rank(i, number, atoll(argv[2]), atoll(argv[5]));
	while (now < host.length) {
		now += FLUSH;
		while (next_step < now + STEP)
			next_step = plan_steps(step++, next_step);
		if (now / FLUSH % 2 == 0)
			plan_counters(now);
		for (int i = 0; i < RANKS && next_step < NEVER; i++) {
			plan_thread_time(&host.ranks[i].main, now, 160 * MS);
			plan_thread_time(&host.ranks[i].autograd, now, 60 * MS);
		}
		write_until(now);
		REQUIRE((now < host.length ? trace_writer_flush
					   : trace_writer_finish)(host.writer, now, NULL) == 0);
	}
	fprintf(stderr, "%" PRIu64 "\n", host.events);
	return 0;
}
