/* Launches one kernel ten times and waits for it. It takes no arguments. */
#include "cuda_runtime.h"
#include "sim.h"
#include "workload.h"

SIM_KERNEL(_Z2mmv)

int main(void)
{
	uint64_t duration_ns = 0;
	dim3 one = { 1, 1, 1 };

	for (int i = 0; i < 10; i++)
		REQUIRE(!cudaLaunchKernel(_Z2mmv, one, one, (void *[]){ &duration_ns }, 0, NULL));
	return cudaDeviceSynchronize();
}
