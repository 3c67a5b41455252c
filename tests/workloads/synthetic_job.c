/*
 * Writes one host's trace of a made-up training job to stdout, at any size and as fast as the
 * writer goes.
 *
 *   synthetic_job HOST_NUMBER RANKS STEPS CALLS_PER_STEP CLOCK_SKEW_NS
 *
 * In each step, each rank makes CALLS_PER_STEP calls, launches and copies by turns, and gets one
 * step range. Every duration and pause has nanosecond noise of 8 bits.
 */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "trace/writer.h"
#include "workload.h"

#define WALL_START INT64_C(1750000000000000000)
#define FLUSH_PERIOD (500 * NS_PER_MS)
#define KERNELS 200

static const struct enum_name results[] = { { 0, "cudaSuccess" }, { 0 } };
static const struct enum_name directions[] = { { 1, "HostToDevice" }, { 0 } };

static const struct field launch_fields[] = {
	{ "ret", VALUE_ENUM, results }, { "kernel", VALUE_TEXT },  { "function", VALUE_HEX },
	{ "grid_x", VALUE_UINT },	{ "grid_y", VALUE_UINT },  { "grid_z", VALUE_UINT },
	{ "block_x", VALUE_UINT },	{ "block_y", VALUE_UINT }, { "block_z", VALUE_UINT },
	{ "shared_bytes", VALUE_UINT }, { "stream", VALUE_HEX },
};
static const struct field copy_fields[] = {
	{ "ret", VALUE_ENUM, results },
	{ "dst", VALUE_HEX },
	{ "src", VALUE_HEX },
	{ "bytes", VALUE_UINT },
	{ "direction", VALUE_ENUM, directions },
	{ "stream", VALUE_HEX },
};
static const struct field step_fields[] = { { "step", VALUE_INT } };

static const struct event_type launch_type = { KIND_CALL, "cudaLaunchKernel", "cuda-runtime",
					       "launch", EVENT_FIELDS(launch_fields) };
static const struct event_type copy_type = { KIND_CALL, "cudaMemcpyAsync", "cuda-runtime", "copy",
					     EVENT_FIELDS(copy_fields) };
static const struct event_type step_type = { KIND_RANGE, "step", "torch", "step",
					     EVENT_FIELDS(step_fields) };

struct rank {
	struct process process;
	struct thread thread;
	int64_t now, step_start;
};

struct job {
	struct trace_writer *writer;
	struct rank *ranks;
	int rank_count;
	uint64_t random;
	int64_t next_flush;
	struct event launch, copy;
	char kernels[KERNELS][160];
};

static void make_call(struct job *job, struct rank *rank, int64_t number)
{
	struct event *event = number % 2 ? &job->copy : &job->launch;
	uint64_t turn = (uint64_t)number / 2 % KERNELS;

	job->random = job->random * 6364136223846793005U + 1442695040888963407U;
	event->thread = &rank->thread;
	event->ts = rank->now + 1500 + (int64_t)(job->random >> 56);
	event->dur = 2000 + (int64_t)(job->random >> 48 & 0xff);
	rank->now = event_end(event);
	if (event == &job->launch) {
		event->values[1].text = job->kernels[turn];
		event->values[2].u = 0x55d0c0000000 + turn * 0x140;
		event->values[3].u = 1 + turn * 7 % 64;
	} else {
		event->values[1].u = 0x7f00a0000000 + turn * 4096;
	}
	trace_writer_add(job->writer, event);
}

static void run_step(struct job *job, int64_t step, int64_t calls)
{
	int64_t end = 0;

	for (int64_t number = 0; number < calls; number++) {
		for (int i = 0; i < job->rank_count; i++)
			make_call(job, &job->ranks[i], number);
		if (job->ranks[0].now >= job->next_flush) {
			REQUIRE(trace_writer_flush(job->writer, job->ranks[0].now, NULL) == 0);
			job->next_flush += FLUSH_PERIOD;
		}
	}
	for (int i = 0; i < job->rank_count; i++)
		end = MAX(end, job->ranks[i].now);
	for (struct rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++) {
		trace_writer_add(job->writer, &(struct event){ &step_type, .thread = &rank->thread,
							       .ts = rank->step_start,
							       .dur = end - rank->step_start,
							       .values[0].i = step });
		rank->now = rank->step_start = end;
	}
}

static void set_up(struct job *job, int host)
{
	job->ranks = xcalloc((size_t)job->rank_count, sizeof(*job->ranks));
	for (int i = 0; i < job->rank_count; i++) {
		struct rank *rank = &job->ranks[i];

		rank->process = (struct process){ .index = i,
						  .pid = 1000 + i,
						  .rank = host * job->rank_count + i,
						  .local_rank = i,
						  .world_size = -1,
						  .comm = "python",
						  .command = "python train.py",
						  .job = "job" };
		rank->thread = (struct thread){ i, 0, &rank->process, 1000 + i, "python" };
	}
	for (int i = 0; i < KERNELS; i++)
		snprintf(
			job->kernels[i], sizeof(job->kernels[i]),
			"void at::native::vectorized_elementwise_kernel<4, at::native::Functor%d<float>, "
			"std::array<char*, 3ul> >(int, std::array<char*, 3ul>)",
			i);
	job->launch = (struct event){ &launch_type,
				      .values = { [4] = { 1 }, { 1 }, { 128 }, { 1 }, { 1 } } };
	job->copy = (struct event){ &copy_type, .values = { [2] = { 0x55d0c0 }, { 4096 }, { 1 } } };
	job->random = (uint64_t)host;
}

int main(int argc, char **argv)
{
	static struct job job;
	struct capture_info info;
	char host[32];

	REQUIRE(argc == 6);
	snprintf(host, sizeof(host), "node%03d", atoi(argv[1]));
	info = (struct capture_info){ .host = host,
				      .boot_id = host,
				      .wall_start = WALL_START + atoll(argv[5]),
				      .clock_uncertainty = llabs(atoll(argv[5])) };
	job.rank_count = atoi(argv[2]);
	job.writer = trace_writer_new(STDOUT_FILENO, &info);
	set_up(&job, atoi(argv[1]));
	for (int64_t step = 0; step < atoll(argv[3]); step++)
		run_step(&job, step, atoll(argv[4]));
	REQUIRE(trace_writer_finish(job.writer, job.ranks[0].now, NULL) == 0);
	return 0;
}
