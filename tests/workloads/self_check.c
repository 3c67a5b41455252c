/*
 * Calls traced functions from several threads until it reads a line, checking every result, and
 * that its registers survive. Then it checks that no breakpoint is left in its code.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "cuda_runtime.h"
#include "sim.h"
#include "workload.h"

#define THREADS 3
#define CALLS_A_ROUND 20

static atomic_bool stopping;
static atomic_long rounds;

static uint64_t mix(uint64_t value)
{
	return (value ^ value >> 29) * 0xbf58476d1ce4e5b9ULL + 1;
}

static void count_up(void *counter)
{
	++*(atomic_long *)counter;
}

/* The sum stays in a register across the calls. */
static uint64_t mix_amid_calls(uint64_t sum, cudaStream_t stream, const int *pipe_ends)
{
	for (int i = 0; i < CALLS_A_ROUND; i++) {
		uint64_t sent = mix(sum), received = 0;
		void *memory = NULL;

		REQUIRE(cudaMalloc(&memory, SIM_DEVICE_BYTES + 1) == cudaErrorMemoryAllocation);
		REQUIRE(cudaMemcpyAsync(&received, &sent, 8, cudaMemcpyHostToDevice, stream) == 0);
		REQUIRE(write(pipe_ends[1], &sent, 8) == 8 &&
			read(pipe_ends[0], &received, 8) == 8);
		REQUIRE(received == sent);
		sum = mix(sum);
	}
	return sum;
}

static void *work(void *seed)
{
	uint64_t sum = (uintptr_t)seed, expected = sum;
	cudaStream_t stream;
	atomic_long ran = 0;
	int pipe_ends[2];

	REQUIRE(pipe(pipe_ends) == 0 && cudaStreamCreate(&stream) == cudaSuccess);
	for (long round = 1; !stopping; round++, rounds++) {
		sum = mix_amid_calls(sum, stream, pipe_ends);
		for (int i = 0; i < CALLS_A_ROUND; i++)
			expected = mix(expected);
		REQUIRE(sum == expected);
		/* This wait has a return probe pending when most tracers die. */
		REQUIRE(cuLaunchHostFunc(stream, count_up, &ran) == CUDA_SUCCESS);
		REQUIRE(cudaLaunchKernel(work, (dim3){ 1, 1, 1 }, (dim3){ 1, 1, 1 },
					 (void *[]){ &(uint64_t){ 20000000 } }, 0, stream) == 0);
		REQUIRE(cudaStreamSynchronize(stream) == cudaSuccess && ran == round);
	}
	return NULL;
}

int main(void)
{
	const void *probed[] = { cudaMalloc, cudaMemcpyAsync, cudaStreamSynchronize };
	uint8_t code[sizeof(probed) / sizeof(*probed)][32];
	pthread_t threads[THREADS];

	for (size_t i = 0; i < sizeof(code) / sizeof(*code); i++)
		memcpy(code[i], probed[i], sizeof(code[i]));
	REQUIRE(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync) == cudaSuccess);
	for (uintptr_t i = 0; i < THREADS; i++)
		REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
	pause_at("ready");
	stopping = 1;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	for (size_t i = 0; i < sizeof(code) / sizeof(*code); i++)
		REQUIRE(memcmp(code[i], probed[i], sizeof(code[i])) == 0);
	printf("checked %ld rounds\n", (long)rounds);
	return 0;
}
