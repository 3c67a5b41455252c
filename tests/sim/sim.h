/*
 * Controls of the CUDA stand-ins, which let a workload plant a known truth.
 *
 * The stand-ins have the real signatures, asynchronous streams and spinning waits, and compute
 * nothing. Device memory is address space that must not be touched, and copies move no data.
 * If a launch has parameters, the first is a uint64_t: the nanoseconds for which the kernel
 * occupies its stream. cuLaunchHostFunc() puts any other work on a stream.
 */
#ifndef SIM_H
#define SIM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The duration of a kernel that never ends. */
#define SIM_FOREVER UINT64_MAX
/* A larger allocation is out of memory. */
#define SIM_DEVICE_BYTES (80ULL << 30)

/*
 * `function` is a driver function's name without suffixes, such as "cuMemAlloc", and must stay
 * valid. Runtime functions inherit the faults of the driver functions that they call.
 */
void sim_fail(const char *function, int error, int times);
void sim_hang(const char *function);

#ifdef __cplusplus
}
#endif
#endif
