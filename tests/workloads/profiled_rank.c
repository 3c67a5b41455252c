/*
 * A rank that allocates 1 byte, then 2 to 101 within a cudaProfilerApi range, and waits to be
 * killed. An odd rank is still inside its range then.
 */
#include "cuda_runtime.h"
#include "workload.h"

int main(void)
{
	const char *rank = getenv("RANK");
	void *memory;

	REQUIRE(rank && cudaMalloc(&memory, 1) == cudaSuccess);
	cudaProfilerStart();
	for (size_t bytes = 2; bytes <= 101; bytes++)
		REQUIRE(cudaMalloc(&memory, bytes) == cudaSuccess);
	if (rank && atoi(rank) % 2 == 0)
		cudaProfilerStop();
	announce("waiting");
	pause();
	return 1;
}
