/*
 * A job whose steps are all host time: 10,000 launches through the runtime, with 15 µs of the
 * framework's work before each. Runs as many steps as its argument says, between two pauses.
 * With a second argument it does so twice.
 */
#include "cuda_runtime.h"
#include "workload.h"

#define LAUNCHES_PER_STEP 10000
#define WORK_NS 15000

SIM_KERNEL(_Z3addPfS_)

static void launch(long launches)
{
	long long start = now_ns();

	for (long i = 0; i < launches; i++) {
		for (long long until = now_ns() + WORK_NS; now_ns() < until;)
			;
		cudaLaunchKernel(_Z3addPfS_, (dim3){ 1 + i % 64, 1, 1 }, (dim3){ 128, 1, 1 }, NULL,
				 0, NULL);
	}
	printf("made %ld in %lld\n", launches, now_ns() - start);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2 || argc == 3);
	pause_at("ready");
	for (int round = 1; round < argc; round++)
		launch(atol(argv[1]) * LAUNCHES_PER_STEP);
	pause_at("done");
	return 0;
}
