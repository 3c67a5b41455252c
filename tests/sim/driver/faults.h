/* The faults that a workload has planted through sim.h. Any thread may call these. */
#ifndef SIM_FAULTS_H
#define SIM_FAULTS_H

#include "cuda.h"

#define FAULT_HANG (-1)

/* Opens a driver function: returns from it with a planted or sticky error, if there is one. */
#define ENTER()                                                                                    \
	do {                                                                                       \
		CUresult planted = faults_result(__func__);                                        \
		if (planted)                                                                       \
			return planted;                                                            \
	} while (0)

#pragma GCC visibility push(hidden)

CUresult faults_result(const char *symbol);
/* The same for a function that still works on a broken device. */
CUresult faults_planted_result(const char *symbol);

/* An error, FAULT_HANG or CUDA_SUCCESS. Only one kernel gets it. */
CUresult faults_take_kernel_fault(void);

/* From that time on nothing starts, and calls fail. */
void faults_break_device(CUresult error, uint64_t time);
/* SIM_FOREVER for a sound device. */
uint64_t faults_broken_at(void);
CUresult faults_sticky_error(void);

#pragma GCC visibility pop
#endif
