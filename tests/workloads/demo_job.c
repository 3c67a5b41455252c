/*
 * The job that scripts/demo records: four ranks that each load a batch, copy it to the GPU, run
 * kernels and reduce their gradients. One of them is late, because its batches come from a slow
 * file. It needs libcuda.so.1, NVIDIA's or the stand-in, and the NCCL stand-in, which works on
 * either.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cuda.h"
#include "nccl.h"
#include "workload.h"

#define RANKS 4
#define STEPS 50
#define LAYERS 12
#define BATCH_BYTES (1 << 20)
#define SLOW_RANK 2
#define SLOW_READ_US 12000

#define CUDA(call) REQUIRE((call) == CUDA_SUCCESS)

/* A kernel that is busy for as many nanoseconds as its parameter says. */
#define PTX_KERNEL(name)                                                                           \
	".visible .entry " name "(.param .u64 duration) {\n"                                       \
	"  .reg .u64 end, now; .reg .pred busy;\n"                                                 \
	"  ld.param.u64 end, [duration]; mov.u64 now, %globaltimer; add.u64 end, end, now;\n"      \
	"again: mov.u64 now, %globaltimer; setp.lt.u64 busy, now, end; @busy bra again;\n"         \
	"  ret;\n}\n"

#define FORWARD "_ZN5model7forwardEm"
#define BACKWARD "_ZN5model8backwardEm"
#define UPDATE "_ZN4adam6updateEm"

static const char ptx[] = ".version 6.0\n.target sm_70\n.address_size 64\n" PTX_KERNEL(FORWARD)
	PTX_KERNEL(BACKWARD) PTX_KERNEL(UPDATE);

struct rank {
	ncclComm_t comm;
	CUstream stream;
	CUfunction forward, backward, update;
	CUdeviceptr device_batch;
	void *host_batch;
	int data, requests;
};

static int count_gpus(void)
{
	int count = 0;

	return cuInit(0) == CUDA_SUCCESS && cuDeviceGetCount(&count) == CUDA_SUCCESS ? count : 0;
}

/* A named pipe beside the program stands for slow storage: it takes time to answer each request. */
static int open_slow_shard(const char *program, int *requests)
{
	char path[4096];
	int shard;

	snprintf(path, sizeof(path), "%s-shard-%d.bin", program, SLOW_RANK);
	mkfifo(path, 0600);
	shard = open(path, O_RDWR);
	*requests = eventfd(0, 0);
	if (fork())
		return shard;
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	for (eventfd_t asked; eventfd_read(*requests, &asked) == 0;) {
		usleep(SLOW_READ_US);
		REQUIRE(write(shard, path, sizeof(path)) > 0);
	}
	_exit(0);
}

static void set_up(struct rank *rank, int number)
{
	int gpus = count_gpus();
	ncclUniqueId id = { 0 };
	CUcontext context;
	CUmodule module;

	REQUIRE(gpus > 0);
	/* Four spinning ranks would crowd a small machine. */
	CUDA(cuDevicePrimaryCtxSetFlags(number % gpus, CU_CTX_SCHED_BLOCKING_SYNC));
	CUDA(cuDevicePrimaryCtxRetain(&context, number % gpus));
	CUDA(cuCtxSetCurrent(context));
	CUDA(cuModuleLoadData(&module, ptx));
	CUDA(cuModuleGetFunction(&rank->forward, module, FORWARD));
	CUDA(cuModuleGetFunction(&rank->backward, module, BACKWARD));
	CUDA(cuModuleGetFunction(&rank->update, module, UPDATE));
	CUDA(cuStreamCreate(&rank->stream, 0));
	CUDA(cuMemAlloc(&rank->device_batch, BATCH_BYTES));
	CUDA(cuMemHostAlloc(&rank->host_batch, BATCH_BYTES, 0));
	snprintf(id.internal, sizeof(id.internal), "demo-%d", (int)getppid());
	REQUIRE(ncclCommInitRank(&rank->comm, RANKS, id, number) == ncclSuccess);
}

static void launch(const struct rank *rank, CUfunction kernel, uint64_t duration_ns)
{
	CUDA(cuLaunchKernel(kernel, 8, 1, 1, 128, 1, 1, 0, rank->stream, (void *[]){ &duration_ns },
			    NULL));
}

static void step(const struct rank *rank)
{
	if (rank->requests)
		eventfd_write(rank->requests, 1);
	REQUIRE(read(rank->data, rank->host_batch, BATCH_BYTES) > 0);
	CUDA(cuMemcpyHtoDAsync(rank->device_batch, rank->host_batch, BATCH_BYTES, rank->stream));
	for (int layer = 0; layer < LAYERS; layer++)
		launch(rank, rank->forward, 500000);
	for (int layer = 0; layer < LAYERS; layer++)
		launch(rank, rank->backward, 1000000);
	REQUIRE(ncclAllReduce(NULL, NULL, BATCH_BYTES, ncclFloat32, ncclSum, rank->comm,
			      rank->stream) == ncclSuccess);
	launch(rank, rank->update, 2000000);
	CUDA(cuStreamSynchronize(rank->stream));
}

static int train(const char *program, int number)
{
	struct rank rank = { 0 };

	rank.data = number == SLOW_RANK ? open_slow_shard(program, &rank.requests)
					: open("/dev/zero", O_RDONLY);
	REQUIRE(rank.data >= 0);
	set_up(&rank, number);
	for (int i = 0; i < STEPS; i++)
		step(&rank);
	REQUIRE(ncclCommDestroy(rank.comm) == ncclSuccess);
	CUDA(cuMemFree(rank.device_batch));
	CUDA(cuMemFreeHost(rank.host_batch));
	return 0;
}

/* Starts the ranks with the variables that torchrun sets. When one fails, they all end. */
static int launch_ranks(char *program)
{
	int status;

	set_number("WORLD_SIZE", RANKS);
	for (int number = 0; number < RANKS; number++) {
		pid_t child = fork();

		REQUIRE(child >= 0);
		if (child)
			continue;
		set_number("RANK", number);
		set_number("LOCAL_RANK", number);
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		REQUIRE(execv(program, (char *[]){ program, "--rank", getenv("RANK"), NULL }) == 0);
	}
	while (wait(&status) > 0)
		REQUIRE(status == 0);
	printf("trained %d steps on %d ranks\n", STEPS, RANKS);
	return 0;
}

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], "--find-gpu") == 0)
		return count_gpus() == 0;
	if (argc == 3 && strcmp(argv[1], "--rank") == 0)
		return train(argv[0], atoi(argv[2]));
	return launch_ranks(argv[0]);
}
