/*
 * One rank of a job on the stand-ins, named by RANK, WORLD_SIZE and SLURM_JOB_ID. It announces
 * "ready", then does what each line of its input says and announces that line's first word.
 *
 *   steps N     N ranges "step", each with a launch, an all-reduce of 4,000 bytes and a wait
 *   copies N    cudaMemcpyAsync of 1, 2, ... N bytes
 *   errors N    N allocations that fail
 *   flood       copies flat out until the next line
 *   syncs N     N waits, flat out
 *   tick        a copy every 20 ms until the next line
 *   spin        computes until the next line
 *   hang        waits for a kernel that never ends
 *   crash       a segmentation fault
 *   swell       takes memory until it is killed
 */
#include <string.h>

#include "cuda_runtime.h"
#include "nccl.h"
#include "sim.h"
#include "workload.h"

int nvtxRangePushA(const char *message);
int nvtxRangePop(void);

SIM_KERNEL(_Z5scalePfi)

static int number_in(const char *variable, int otherwise)
{
	const char *value = getenv(variable);

	return value ? atoi(value) : otherwise;
}

static void launch(uint64_t duration_ns)
{
	cudaLaunchKernel(_Z5scalePfi, (dim3){ 8, 1, 1 }, (dim3){ 128, 1, 1 },
			 (void *[]){ &duration_ns }, 0, NULL);
}

static void copy(size_t bytes)
{
	cudaMemcpyAsync((void *)0x1000, (void *)0x2000, bytes, cudaMemcpyHostToDevice, NULL);
}

static void steps(ncclComm_t *comm, long count)
{
	ncclUniqueId id = { "" };

	snprintf(id.internal, sizeof(id.internal), "%s", getenv("SLURM_JOB_ID"));
	if (!*comm)
		REQUIRE(ncclCommInitRank(comm, number_in("WORLD_SIZE", 1), id,
					 number_in("RANK", 0)) == 0);
	while (count--) {
		nvtxRangePushA("step");
		launch(30000000);
		REQUIRE(ncclAllReduce(NULL, NULL, 1000, ncclFloat32, ncclSum, *comm, NULL) == 0);
		cudaDeviceSynchronize();
		nvtxRangePop();
	}
}

static int has_input(void)
{
	return poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, 0) > 0;
}

static __attribute__((noinline)) void planted_crash(void)
{
	volatile int *volatile nowhere = NULL;

	*nowhere = 1; /* NOLINT(clang-analyzer-core.NullDereference) */
}

static void swell(void)
{
	static void *volatile block;

	while ((block = malloc(1 << 20)))
		memset(block, 1, 1 << 20);
}

static void obey(const char *word, long count, ncclComm_t *comm)
{
	void *memory;

	if (strcmp(word, "steps") == 0)
		steps(comm, count);
	for (long i = 1; strcmp(word, "copies") == 0 && i <= count; i++)
		copy(i);
	for (long i = 0; strcmp(word, "errors") == 0 && i < count; i++)
		REQUIRE(cudaMalloc(&memory, 2 * SIM_DEVICE_BYTES) != 0);
	for (long i = 0; strcmp(word, "syncs") == 0 && i < count; i++)
		cudaDeviceSynchronize();
	while (strcmp(word, "flood") == 0 && !has_input()) {
		for (int i = 0; i < 100; i++)
			copy(0);
	}
	while (strcmp(word, "tick") == 0 && !line_is_waiting())
		copy(0);
	while (strcmp(word, "spin") == 0 && !has_input()) {
		for (long long until = now_ns() + 1000000; now_ns() < until;)
			;
	}
	if (strcmp(word, "hang") == 0) {
		launch(SIM_FOREVER);
		cudaDeviceSynchronize();
	}
	if (strcmp(word, "crash") == 0)
		planted_crash();
	if (strcmp(word, "swell") == 0)
		swell();
}

int main(void)
{
	ncclComm_t comm = NULL;
	char line[64];

	setvbuf(stdin, NULL, _IONBF, 0);
	cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync);
	announce("ready");
	while (fgets(line, sizeof(line), stdin)) {
		char *rest = line, *word = strsep(&rest, " \n");

		obey(word, rest ? atol(rest) : 0, &comm);
		announce(word);
	}
	return 0;
}
