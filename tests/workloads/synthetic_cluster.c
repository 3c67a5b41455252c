/*
 * Writes to stdout one host's trace of a made-up job with 8 ranks on each host, and to stderr how
 * many events that is.
 *
 *   synthetic_cluster HOST HOSTS STEPS LAUNCHES_PER_STEP STRAGGLER
 *
 * From a quarter of the way on, the straggler loses 30 ms of each step to a process named "backup".
 * Each step has ten samples of a rank, in 1,000 distinct stacks. Each host's clock is off by up to
 * 400 ms, which is several steps, and does not say so.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "synthetic_events.h"
#include "trace/writer.h"
#include "workload.h"

#define RANKS 8
#define WORK (60 * NS_PER_MS)
#define DELAY (30 * NS_PER_MS)
#define STEP (100 * NS_PER_MS)
#define SAMPLES 10
#define STACKS 1000
#define DEPTH 24
#define LAYER "/opt/site-packages/torch/nn/modules/module.py"

static const struct field launch_fields[] = {
	FIELD(FIELD_RET, VALUE_INT),	 FIELD(FIELD_KERNEL, VALUE_TEXT),
	FIELD(FIELD_GRID_X, VALUE_UINT), FIELD(FIELD_BLOCK_X, VALUE_UINT),
	FIELD(FIELD_STREAM, VALUE_HEX),
};
static const struct field collective_fields[] = {
	FIELD(FIELD_COMM, VALUE_HEX),	     FIELD(FIELD_COMM_RANK, VALUE_INT),
	FIELD(FIELD_COMM_SIZE, VALUE_INT),   FIELD(FIELD_SEQ, VALUE_UINT),
	FIELD(FIELD_SEQ_ORIGIN, VALUE_TEXT), FIELD(FIELD_COUNT, VALUE_UINT),
	FIELD(FIELD_DTYPE, VALUE_TEXT),
};

static struct event_type launch = { KIND_CALL, "cudaLaunchKernel", "cuda-runtime", CATEGORY_LAUNCH,
				    EVENT_FIELDS(launch_fields) };
static struct event_type collective = { KIND_CALL, "ncclAllReduce", "nccl", CATEGORY_COLLECTIVE,
					EVENT_FIELDS(collective_fields) };
static const struct event_type synchronize = { KIND_CALL, "cudaStreamSynchronize", "cuda-runtime",
					       CATEGORY_SYNC };

struct host {
	struct trace_writer *writer;
	struct process processes[RANKS];
	struct thread threads[RANKS];
	int64_t steps, launches, straggler, now;
	uint64_t random, events;
};

static int64_t noise(struct host *host, int64_t limit)
{
	return random_below(&host->random, limit);
}

static void add(struct host *host, const struct event *event)
{
	trace_writer_add(host->writer, event);
	host->events++;
}

static void add_counters(struct host *host, bool slowed)
{
	static const char *const names[RANKS] = { "0", "1", "2", "3", "4", "5", "6", "7" };
	struct event port = span(schema_type(TYPE_RDMA_PORT), NULL, MAX(host->now - 5 * STEP, 0),
				 MIN(host->now, 5 * STEP));
	struct event gpu = span(schema_type(TYPE_GPU), NULL, host->now, 0);

	event_set_text(&port, FIELD_DEVICE, "mlx5_0/1");
	event_set_number(&port, FIELD_TX_BYTES,
			 (slowed ? 9000 : 11700) * 1000000LL + noise(host, 400000000));
	add(host, &port);
	for (int i = 0; i < RANKS; i++) {
		bool idles = slowed && host->processes[i].rank == host->straggler;

		event_set_text(&gpu, FIELD_DEVICE, names[i]);
		event_set_number(&gpu, FIELD_UTILIZATION, (idles ? 66 : 94) + noise(host, 4));
		event_set_number(&gpu, FIELD_TEMPERATURE, 62 + i + noise(host, 3));
		add(host, &gpu);
	}
}

static void add_preemption(struct host *host, const struct thread *thread)
{
	struct event event = span(schema_type(TYPE_RUNNABLE), thread, host->now, DELAY);

	event_set_number(&event, FIELD_PREEMPTED_BY_PID, 977);
	event_set_text(&event, FIELD_PREEMPTED_BY_COMM, "backup");
	add(host, &event);
}

static void add_launch(struct host *host, const struct thread *thread, int64_t at, int64_t number)
{
	static const char *const kernels[] = { "sm90_xmma_gemm_bf16", "layer_norm_kernel",
					       "softmax_warp_forward" };
	struct event event = { &launch, .thread = thread, .ts = at - 5000 + noise(host, 256) };

	event.dur = 3000 + noise(host, 256);
	event_set_text(&event, FIELD_KERNEL, kernels[number % 3]);
	event_set_number(&event, FIELD_GRID_X, 1 + number % 64);
	event_set_number(&event, FIELD_BLOCK_X, 128);
	add(host, &event);
}

static void add_collective(struct host *host, const struct thread *thread, int64_t at, int64_t seq)
{
	struct event event = span(&collective, thread, at, 9000);

	event_set_number(&event, FIELD_COMM, 0xc0ffee);
	event_set_number(&event, FIELD_COMM_RANK, thread->process->rank);
	event_set_number(&event, FIELD_COMM_SIZE, thread->process->world_size);
	event_set_number(&event, FIELD_SEQ, seq);
	event_set_text(&event, FIELD_SEQ_ORIGIN, SEQ_FROM_CREATE);
	event_set_number(&event, FIELD_COUNT, 1 << 26);
	event_set_text(&event, FIELD_DTYPE, "bfloat16");
	add(host, &event);
}

static void add_sample(struct host *host, const struct thread *thread, int64_t at)
{
	static struct frame frames[STACKS][DEPTH];
	int64_t number = noise(host, STACKS);
	struct stack stack = { frames[number], DEPTH };
	struct event event = span(schema_type(TYPE_WALL_SAMPLE), thread, at, 0);

	for (int i = 0; i < DEPTH && !frames[number][DEPTH - 1].function; i++)
		frames[number][i] = (struct frame){ .function = "forward",
						    .file = i < DEPTH / 2 ? LAYER : "/srv/model.py",
						    .line = 1 + (number >> i / 4),
						    .python = true };
	event.stack = &stack;
	event_set_number(&event, FIELD_PERIOD_NS, STEP / SAMPLES);
	event_set_number(&event, FIELD_STATE, THREAD_RUNNING);
	add(host, &event);
}

static void run_step(struct host *host, int64_t step)
{
	int64_t delay = step >= host->steps / 4 ? DELAY : 0, end = host->now + STEP + delay;
	int64_t at[RANKS], pace[RANKS];

	for (int i = 0; i < RANKS; i++) {
		at[i] = host->now;
		pace[i] = (WORK + noise(host, 4 * NS_PER_MS)) / host->launches;
		if (!delay || host->processes[i].rank != host->straggler)
			continue;
		add_preemption(host, &host->threads[i]);
		at[i] += delay;
	}
	for (int64_t number = 0; number < host->launches; number++) {
		for (int i = 0; i < RANKS; i++) {
			at[i] += pace[i];
			add_launch(host, &host->threads[i], at[i], number);
		}
	}
	for (int i = 0; i < RANKS * SAMPLES; i++)
		add_sample(host, &host->threads[i % RANKS],
			   host->now + i / RANKS * (STEP / SAMPLES));
	for (int i = 0; i < RANKS; i++)
		add_collective(host, &host->threads[i], at[i], step + 1);
	for (int i = 0; i < RANKS; i++) {
		struct event range = span(schema_type(TYPE_TORCH_STEP), &host->threads[i],
					  host->now, end - host->now);

		add(host, &(struct event){ &synchronize, .thread = &host->threads[i],
					   .ts = at[i] + 10000, .dur = end - at[i] - 10000 });
		event_set_number(&range, FIELD_STEP, step);
		add(host, &range);
	}
	host->now = end;
	if (step % 5 == 4) {
		add_counters(host, delay);
		REQUIRE(trace_writer_flush(host->writer, end, NULL) == 0);
	}
}

int main(int argc, char **argv)
{
	static struct host host;
	struct capture_info info = { .clock_uncertainty = -1 };
	char name[32];
	int number;

	REQUIRE(argc == 6);
	event_type_bind(&launch);
	event_type_bind(&collective);
	number = atoi(argv[1]);
	host = (struct host){ .steps = atoll(argv[3]),
			      .launches = atoll(argv[4]),
			      .straggler = atoll(argv[5]),
			      .random = (uint64_t)number * 0x9e3779b97f4a7c15U };
	snprintf(name, sizeof(name), "node%03d", number);
	info.host = info.boot_id = name;
	info.wall_start = 1750000000 * NS_PER_S + noise(&host, 800 * NS_PER_MS) - 400 * NS_PER_MS;
	host.writer = trace_writer_new(STDOUT_FILENO, &info);
	for (int i = 0; i < RANKS; i++) {
		host.processes[i] = (struct process){ .index = i,
						      .pid = 4100 + i,
						      .rank = number * RANKS + i,
						      .local_rank = i,
						      .world_size = atoi(argv[2]) * RANKS,
						      .comm = "python",
						      .command = "python train.py",
						      .job = "8841" };
		host.threads[i] = (struct thread){ i, 0, &host.processes[i], 4100 + i, "python" };
	}
	for (int64_t step = 0; step < host.steps; step++)
		run_step(&host, step);
	REQUIRE(trace_writer_finish(host.writer, host.now, NULL) == 0);
	fprintf(stderr, "%" PRIu64 "\n", host.events);
	return 0;
}
