/*
 * Writes to stdout one host's trace of a made-up job with 8 ranks on each host, and to stderr how
 * many events that is.
 *
 *   synthetic_cluster HOST HOSTS STEPS LAUNCHES_PER_STEP STRAGGLER
 *
 * From a quarter of the way on, the straggler loses 30 ms of each step to a process named "backup".
 * Each host's clock is off by up to 400 ms, which is several steps, and does not say so.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/memory.h"
#include "trace/writer.h"
#include "workload.h"

#define RANKS 8
#define WORK (60 * NS_PER_MS)
#define DELAY (30 * NS_PER_MS)
#define STEP (100 * NS_PER_MS)

static const struct field launch_fields[] = { { "ret", VALUE_INT },
					      { "kernel", VALUE_TEXT },
					      { "grid_x", VALUE_UINT },
					      { "block_x", VALUE_UINT },
					      { "stream", VALUE_HEX } };
static const struct field collective_fields[] = {
	{ "comm", VALUE_HEX },	{ "comm_rank", VALUE_INT },   { "comm_size", VALUE_INT },
	{ "seq", VALUE_UINT },	{ "seq_origin", VALUE_TEXT }, { "count", VALUE_UINT },
	{ "dtype", VALUE_TEXT }
};
static const struct field runnable_fields[] = { { "preempted_by_pid", VALUE_INT },
						{ "preempted_by_comm", VALUE_TEXT } };
static const struct field step_fields[] = { { "step", VALUE_INT } };
static const struct field port_fields[] = { { "device", VALUE_TEXT }, { "tx_bytes", VALUE_UINT } };
static const struct field gpu_fields[] = { { "device", VALUE_TEXT },
					   { "utilization", VALUE_INT },
					   { "temperature", VALUE_INT } };

static const struct event_type launch = { KIND_CALL, "cudaLaunchKernel", "cuda-runtime", "launch",
					  EVENT_FIELDS(launch_fields) };
static const struct event_type collective = { KIND_CALL, "ncclAllReduce", "nccl", "collective",
					      EVENT_FIELDS(collective_fields) };
static const struct event_type synchronize = { KIND_CALL, "cudaStreamSynchronize", "cuda-runtime",
					       "sync" };
static const struct event_type runnable = { KIND_SCHED, "runnable", "sched", "",
					    EVENT_FIELDS(runnable_fields) };
static const struct event_type step_range = { KIND_RANGE, "step", "torch", "step",
					      EVENT_FIELDS(step_fields) };
static const struct event_type port = { KIND_COUNTER, "rdma_port", "nic", "",
					EVENT_FIELDS(port_fields) };
static const struct event_type gpu = { KIND_COUNTER, "gpu", "gpu", "", EVENT_FIELDS(gpu_fields) };

struct host {
	struct trace_writer *writer;
	struct process processes[RANKS];
	struct thread threads[RANKS];
	int64_t steps, launches, straggler, now;
	uint64_t random, events;
};

static int64_t noise(struct host *host, int64_t limit)
{
	host->random = host->random * 6364136223846793005U + 1442695040888963407U;
	return (int64_t)(host->random >> 33) % limit;
}

static void add(struct host *host, const struct event *event)
{
	trace_writer_add(host->writer, event);
	host->events++;
}

static void add_counters(struct host *host, bool slowed)
{
	static const char *const names[RANKS] = { "0", "1", "2", "3", "4", "5", "6", "7" };

	add(host, &(struct event){ &port, .ts = MAX(host->now - 5 * STEP, 0),
				   .dur = MIN(host->now, 5 * STEP),
				   .values = { { .text = "mlx5_0/1" },
					       { (slowed ? 9000 : 11700) * 1000000LL +
						 noise(host, 400000000) } } });
	for (int i = 0; i < RANKS; i++)
		add(host,
		    &(struct event){
			    &gpu, .ts = host->now,
			    .values = {
				    { .text = names[i] },
				    { (slowed && host->processes[i].rank == host->straggler ? 66
											    : 94) +
				      noise(host, 4) },
				    { 62 + i + noise(host, 3) } } });
}

static void run_step(struct host *host, int64_t step)
{
	static const char *const kernels[] = { "sm90_xmma_gemm_bf16", "layer_norm_kernel",
					       "softmax_warp_forward" };
	int64_t delay = step >= host->steps / 4 ? DELAY : 0, end = host->now + STEP + delay;
	int64_t at[RANKS], pace[RANKS];

	for (int i = 0; i < RANKS; i++) {
		at[i] = host->now;
		pace[i] = (WORK + noise(host, 4 * NS_PER_MS)) / host->launches;
		if (!delay || host->processes[i].rank != host->straggler)
			continue;
		add(host,
		    &(struct event){ &runnable, .thread = &host->threads[i], .ts = at[i],
				     .dur = delay, .values = { { 977 }, { .text = "backup" } } });
		at[i] += delay;
	}
	for (int64_t number = 0; number < host->launches; number++) {
		for (int i = 0; i < RANKS; i++) {
			at[i] += pace[i];
			add(host, &(struct event){ &launch, .thread = &host->threads[i],
						   .ts = at[i] - 5000 + noise(host, 256),
						   .dur = 3000 + noise(host, 256),
						   .values = { { 0 },
							       { .text = kernels[number % 3] },
							       { 1 + number % 64 },
							       { 128 } } });
		}
	}
	for (int i = 0; i < RANKS; i++)
		add(host, &(struct event){ &collective, .thread = &host->threads[i], .ts = at[i],
					   .dur = 9000,
					   .values = { { 0xc0ffee },
						       { host->processes[i].rank },
						       { host->processes[i].world_size },
						       { step + 1 },
						       { .text = "create" },
						       { 1 << 26 },
						       { .text = "bfloat16" } } });
	for (int i = 0; i < RANKS; i++) {
		add(host, &(struct event){ &synchronize, .thread = &host->threads[i],
					   .ts = at[i] + 10000, .dur = end - at[i] - 10000 });
		add(host,
		    &(struct event){ &step_range, .thread = &host->threads[i], .ts = host->now,
				     .dur = end - host->now, .values[0].i = step });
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
