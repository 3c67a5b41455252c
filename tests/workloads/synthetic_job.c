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
	FIELD(FIELD_RET, VALUE_ENUM, results), FIELD(FIELD_KERNEL, VALUE_TEXT),
	FIELD(FIELD_FUNCTION, VALUE_HEX),      FIELD(FIELD_GRID_X, VALUE_UINT),
	FIELD(FIELD_GRID_Y, VALUE_UINT),       FIELD(FIELD_GRID_Z, VALUE_UINT),
	FIELD(FIELD_BLOCK_X, VALUE_UINT),      FIELD(FIELD_BLOCK_Y, VALUE_UINT),
	FIELD(FIELD_BLOCK_Z, VALUE_UINT),      FIELD(FIELD_SHARED_BYTES, VALUE_UINT),
	FIELD(FIELD_STREAM, VALUE_HEX),
};
static const struct field copy_fields[] = {
	FIELD(FIELD_RET, VALUE_ENUM, results),
	FIELD(FIELD_DST, VALUE_HEX),
	FIELD(FIELD_SRC, VALUE_HEX),
	FIELD(FIELD_BYTES, VALUE_UINT),
	FIELD(FIELD_DIRECTION, VALUE_ENUM, directions),
	FIELD(FIELD_STREAM, VALUE_HEX),
};

static struct event_type launch_type = { KIND_CALL, "cudaLaunchKernel", "cuda-runtime",
					 CATEGORY_LAUNCH, EVENT_FIELDS(launch_fields) };
static struct event_type copy_type = { KIND_CALL, "cudaMemcpyAsync", "cuda-runtime", CATEGORY_COPY,
				       EVENT_FIELDS(copy_fields) };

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
	int64_t turn = number / 2 % KERNELS;

	job->random = job->random * 6364136223846793005U + 1442695040888963407U;
	event->thread = &rank->thread;
	event->ts = rank->now + 1500 + (int64_t)(job->random >> 56);
	event->dur = 2000 + (int64_t)(job->random >> 48 & 0xff);
	rank->now = event_end(event);
	if (event == &job->launch) {
		event_set_text(event, FIELD_KERNEL, job->kernels[turn]);
		event_set_number(event, FIELD_FUNCTION, 0x55d0c0000000 + turn * 0x140);
		event_set_number(event, FIELD_GRID_X, 1 + turn * 7 % 64);
	} else {
		event_set_number(event, FIELD_DST, 0x7f00a0000000 + turn * 4096);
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
		struct event range = { schema_type(TYPE_TORCH_STEP), .thread = &rank->thread,
				       .ts = rank->step_start, .dur = end - rank->step_start };

		event_set_number(&range, FIELD_STEP, step);
		trace_writer_add(job->writer, &range);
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
	event_type_bind(&launch_type);
	job->launch = (struct event){ &launch_type };
	event_set_number(&job->launch, FIELD_GRID_Y, 1);
	event_set_number(&job->launch, FIELD_GRID_Z, 1);
	event_set_number(&job->launch, FIELD_BLOCK_X, 128);
	event_set_number(&job->launch, FIELD_BLOCK_Y, 1);
	event_set_number(&job->launch, FIELD_BLOCK_Z, 1);
	event_type_bind(&copy_type);
	job->copy = (struct event){ &copy_type };
	event_set_number(&job->copy, FIELD_SRC, 0x55d0c0);
	event_set_number(&job->copy, FIELD_BYTES, 4096);
	event_set_number(&job->copy, FIELD_DIRECTION, directions[0].value);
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
