/*
 * The stand-in for libcudart is shared or linked into a program, and calls the driver. This is
 * what it keeps for each thread.
 */
#ifndef SIM_RUNTIME_STATE_H
#define SIM_RUNTIME_STATE_H

#include "cuda_runtime.h"

#pragma GCC visibility push(hidden)

extern _Thread_local int runtime_device;

/* Keeps a failure for cudaGetLastError(). The errors in use have the same numbers in both APIs. */
cudaError_t runtime_note(CUresult result);

#pragma GCC visibility pop
#endif
