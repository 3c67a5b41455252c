/* Its very first CUDA call never returns. */
#include "cuda_runtime.h"
#include "sim.h"
#include "workload.h"

int main(void)
{
	void *memory;

	sim_hang("cuMemAlloc");
	announce("calling");
	return cudaMalloc(&memory, 1);
}
