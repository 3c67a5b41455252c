/* Addresses and allocations of the driver stand-in. Any thread may call these. */
#ifndef SIM_MEMORY_H
#define SIM_MEMORY_H

#include "cuda.h"

#define MEMORY_ALIGNMENT 512

#pragma GCC visibility push(hidden)

/* Address space that must not be touched. Handles come from here too. */
CUdeviceptr memory_reserve(size_t bytes);
/* Of a modelled GPU: a CU_MEMORYTYPE, or 0 for pageable memory. */
unsigned memory_type(CUdeviceptr pointer);

#pragma GCC visibility pop
#endif
