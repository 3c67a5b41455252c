#include "model.h"

#include <string.h>

#include "common.h"
#include "memory.h"

#define LAUNCH_NS 6000
#define COPY_NS 2000
#define COPY_BYTES_PER_NS 200
#define CYCLES_PER_NS 1.41
#define JITTER 0.03

/*
 * A handle is an aligned address plus its kernel's kind, which is a hash of the name. So every
 * rank gives a kernel the same length. Kind 0 is torch.cuda._sleep(), which is told its cycles.
 */
#define KIND_STEP 8
#define KINDS (MEMORY_ALIGNMENT / KIND_STEP)
#define SLEEP_KIND 0

/* Most kernels are short and a few are long. The mean is 1. */
static const double weights[] = { 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6,
				  0.7, 0.8,  1.0, 1.2,	1.5, 1.9, 2.6, 3.8 };

static bool modelled;
static _Atomic double mean_ns;
static _Atomic uint64_t jitter_state;

__attribute__((constructor)) static void read_environment(void)
{
	const char *mean_us = getenv("SIM_KERNEL_US");

	modelled = mean_us;
	if (mean_us)
		sim_set_kernel_us(strtod(mean_us, NULL), 0);
}

bool sim_is_modelled(void)
{
	return modelled;
}

void sim_set_kernel_us(double mean_us, uint64_t seed)
{
	mean_ns = mean_us * 1000;
	jitter_state = seed;
}

static CUfunction handle_of_kind(uint64_t kind)
{
	return (CUfunction)(memory_reserve(1) + kind * KIND_STEP);
}

static uint64_t kind_of(CUfunction kernel)
{
	return (uintptr_t)kernel / KIND_STEP % KINDS;
}

CUfunction model_new_kernel(const char *name)
{
	uint64_t hash = 0;

	if (strstr(name, "spin_kernel"))
		return handle_of_kind(SLEEP_KIND);
	for (; *name; name++)
		hash = sim_mix(hash, (uint8_t)*name);
	return handle_of_kind(1 + hash % (KINDS - 1));
}

CUfunction model_copy_kernel(CUfunction kernel)
{
	return handle_of_kind(kind_of(kernel));
}

struct work model_kernel(CUfunction kernel, uint64_t blocks, void **parameters)
{
	uint64_t hash = sim_mix(sim_mix(0, kind_of(kernel)), blocks);
	struct work work = { .type = WORK_KERNEL };

	if (kind_of(kernel) == SLEEP_KIND && parameters)
		work.duration_ns = *(int64_t *)parameters[0] / CYCLES_PER_NS;
	else
		work.kernel.weight = weights[hash % (sizeof(weights) / sizeof(*weights))];
	return work;
}

uint64_t model_kernel_ns(double weight)
{
	double uniform;

	jitter_state = sim_mix(jitter_state, 1);
	uniform = (double)jitter_state / (double)UINT64_MAX;
	return mean_ns * weight * (1 + JITTER * (2 * uniform - 1));
}

uint64_t model_copy_ns(size_t bytes)
{
	return COPY_NS + bytes / COPY_BYTES_PER_NS;
}

void model_pay_for_launch(void)
{
	if (!modelled)
		return;
	for (uint64_t end = sim_now() + LAUNCH_NS; sim_now() < end;)
		continue;
}
