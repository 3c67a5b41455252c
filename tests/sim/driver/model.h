/* How long things take when the GPU is modelled (see sim.h). None of it is measured here. */
#ifndef SIM_MODEL_H
#define SIM_MODEL_H

#include "work.h"

#pragma GCC visibility push(hidden)

/* A kernel's handle. Like a real one, it leads to no symbol and no name. */
CUfunction model_new_kernel(const char *name);
CUfunction model_copy_kernel(CUfunction kernel);

struct work model_kernel(CUfunction kernel, uint64_t blocks, void **parameters);
/* Needs the device's lock. */
uint64_t model_kernel_ns(double weight);
uint64_t model_copy_ns(size_t bytes);
void model_pay_for_launch(void);

#pragma GCC visibility pop
#endif
