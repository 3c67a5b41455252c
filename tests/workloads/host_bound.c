/*
 * A job whose steps are all host time: 10,000 launches through the runtime, with 15 µs of the
 * framework's work before each. Runs as many steps as its argument says, between two pauses.
 */
#include "cuda_runtime.h"
#include "workload.h"

#define LAUNCHES_PER_STEP 10000
#define WORK_NS 15000

SIM_KERNEL(_Z3addPfS_)

int main(int argc, char **argv)
{
	long long start;
	long launches;

	REQUIRE(argc == 2);
	launches = atol(argv[1]) * LAUNCHES_PER_STEP;
	pause_at("ready");
	start = now_ns();
	for (long i = 0; i < launches; i++) {
		for (long long until = now_ns() + WORK_NS; now_ns() < until;)
			;
		cudaLaunchKernel(_Z3addPfS_, (dim3){ 1 + i % 64, 1, 1 }, (dim3){ 128, 1, 1 }, NULL,
				 0, NULL);
	}
	printf("made %ld in %lld\n", launches, now_ns() - start);
	pause_at("done");
	return 0;
}
