/*
 * Controls of the CUDA stand-ins, which let a workload plant a known truth.
 *
 * The stand-ins have the real signatures, asynchronous streams and spinning waits, and compute
 * nothing. They have two modes.
 *
 * For a C workload, a launch costs nothing. If it has parameters, the first is a uint64_t: the
 * nanoseconds for which the kernel occupies its stream. Device memory is address space that must
 * not be touched, and copies and collectives move no data and take no time.
 *
 * With $SIM_KERNEL_US set, they model a GPU for a program that knows nothing of them, such as
 * PyTorch. Kernels then last about that long on average, and a launch costs the host 6 µs. Memory
 * runs out, copies and collectives take time, and small ones carry their data.
 */
#ifndef SIM_H
#define SIM_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The duration, and so the end, of a kernel that never ends. */
#define SIM_FOREVER UINT64_MAX
/* A time that depends on something that has not happened yet. */
#define SIM_UNKNOWN (UINT64_MAX - 1)
/* A larger allocation is out of memory. */
#define SIM_DEVICE_BYTES (80ULL << 30)

/*
 * `function` is a driver function's name without suffixes, such as "cuMemAlloc", and must stay
 * valid. Runtime functions inherit the faults of the driver functions that they call.
 */
void sim_fail(const char *function, int error, int times);
void sim_hang(const char *function);

/* These take the next kernel that is launched or replayed. The error is sticky, as in CUDA. */
void sim_hang_next_kernel(void);
void sim_fail_next_kernel(int error);
/* In libnccl: this rank starts its next operation, which then ends on no rank. */
void sim_hang_next_collective(void);

bool sim_is_modelled(void);
/* Changes the mean length of the modelled kernels. The seed decides only their jitter. */
void sim_set_kernel_us(double mean_us, uint64_t seed);

/*
 * Work whose end depends on others, such as a collective. Both functions run under the device's
 * lock. Times are nanoseconds on the monotonic clock.
 */
struct sim_task {
	/* Called for the launch, or for each replay of a captured launch. Returns a run. */
	void *(*queue)(void *plan, bool replayed);
	/* Asked once the start is known, and after each sim_advance() while it says SIM_UNKNOWN. */
	uint64_t (*end)(void *run, uint64_t start);
	void *plan;
};

/* Makes that task of this thread's next launch. */
void sim_attach(const struct sim_task *task);
void sim_advance(void);

#ifdef __cplusplus
}
#endif
#endif
