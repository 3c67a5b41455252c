/*
 * Launches as fast as it can, between two pauses, and prints how long that took.
 *
 *   calls N            N launches through the driver
 *   flood SECONDS      two threads launch through the driver for that long
 */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "cuda.h"
#include "workload.h"

#define BATCH 1000

static long long deadline;
static atomic_long made;

/* The arguments cycle as a training step's do: a few dozen kernels, each with its own shape. */
static void launch(long count)
{
	for (long i = 0; i < count; i++) {
		long kernel = i % 64;

		cuLaunchKernel((CUfunction)(0x7e0000001000 + kernel * 512), 1 + kernel, 1, 1,
			       32 << kernel % 4, 1, 1, kernel % 3 * 1024, NULL, NULL, NULL);
	}
	made += count;
}

static void *flood(void *unused)
{
	while (now_ns() < deadline)
		launch(BATCH);
	return NULL;
}

int main(int argc, char **argv)
{
	long long start;
	pthread_t other;

	REQUIRE(argc == 3);
	pause_at("ready");
	start = now_ns();
	if (strcmp(argv[1], "flood") == 0) {
		deadline = start + (long long)(atof(argv[2]) * 1e9);
		REQUIRE(pthread_create(&other, NULL, flood, NULL) == 0);
		flood(NULL);
		pthread_join(other, NULL);
	} else {
		launch(atol(argv[2]));
	}
	printf("made %ld in %lld\n", made, now_ns() - start);
	pause_at("done");
	return 0;
}
