/* Small helpers that the stand-in libraries share. */
#ifndef SIM_COMMON_H
#define SIM_COMMON_H

#include <stdint.h>
#include <stdlib.h>
#include <time.h>

#define SIM_NS_PER_S 1000000000ULL

static inline uint64_t sim_now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SIM_NS_PER_S + time.tv_nsec;
}

static inline void sim_sleep_until(uint64_t ns)
{
	struct timespec time = { ns / SIM_NS_PER_S, ns % SIM_NS_PER_S };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

static inline uint64_t sim_later(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

static inline uint64_t sim_earlier(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t sim_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value ^ 0x2545f4914f6cdd1d) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

/* Zeroed memory, or the end of the process. */
static inline void *sim_allocate(size_t size)
{
	void *memory = calloc(1, size);

	if (!memory)
		abort();
	return memory;
}

#endif
