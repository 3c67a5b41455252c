/* The driver's devices and contexts. */
#include <stdatomic.h>

#include "device.h"
#include "faults.h"
#include "memory.h"

#define DEVICES 8

static _Atomic(CUcontext) primary_contexts[DEVICES], last_retained;
static _Thread_local CUcontext current;

/* An A100: PyTorch then prefers its own attention kernels to cuDNN's, which has no stand-in. */
static const int attributes[] = {
	[CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
	[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = 49152,
	[CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
	[CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1410000,
	[CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 108,
	[CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 8,
	[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = 167936,
	[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 166912,
};

CUresult cuInit(unsigned flags)
{
	return faults_planted_result(__func__);
}

CUresult cuDriverGetVersion(int *version)
{
	*version = CUDA_VERSION;
	return faults_planted_result(__func__);
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
	switch (error) {
	case CUDA_SUCCESS:
		*text = "no error";
		break;
	case CUDA_ERROR_OUT_OF_MEMORY:
		*text = "out of memory";
		break;
	case CUDA_ERROR_ECC_UNCORRECTABLE:
		*text = "uncorrectable ECC error encountered";
		break;
	case CUDA_ERROR_ILLEGAL_ADDRESS:
		*text = "an illegal memory access was encountered";
		break;
	case CUDA_ERROR_NOT_SUPPORTED:
		*text = "operation not supported";
		break;
	default:
		*text = "an error of the stand-in";
	}
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	*count = DEVICES;
	return faults_planted_result(__func__);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	*device = ordinal;
	return faults_planted_result(__func__);
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device)
{
	bool listed = (size_t)attribute < sizeof(attributes) / sizeof(*attributes);

	*value = listed ? attributes[attribute] : 0;
	return faults_planted_result(__func__);
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags)
{
	ENTER();
	device_set_blocking(flags & CU_CTX_SCHED_BLOCKING_SYNC);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	_Atomic(CUcontext) *primary = &primary_contexts[(unsigned)device % DEVICES];
	CUcontext none = NULL;

	atomic_compare_exchange_strong(primary, &none, (CUcontext)memory_reserve(1));
	*context = *primary;
	last_retained = *context;
	return faults_planted_result(__func__);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
	*flags = 0;
	*active = primary_contexts[(unsigned)device % DEVICES] != NULL;
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	current = context;
	return faults_planted_result(__func__);
}

/* The real runtime gives a thread a context at its first call, which the stand-in does not. */
CUresult cuCtxGetCurrent(CUcontext *context)
{
	*context = current ? current : last_retained;
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	ENTER();
	return device_wait_for_all();
}

CUresult cuProfilerStart(void)
{
	return faults_result(__func__);
}

CUresult cuProfilerStop(void)
{
	return faults_result(__func__);
}
