/* A stand-in for libcuda.so.1. See sim.h. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "device.h"
#include "sim.h"

#define HANG (-1)
#define ALIGNMENT 512

/* Opens every function: returns from it with a planted error, if there is one. */
#define ENTER()                                                                                    \
	do {                                                                                       \
		CUresult planted = planted_result(__func__);                                       \
		if (planted)                                                                       \
			return planted;                                                            \
	} while (0)

static struct {
	_Atomic(const char *) function;
	CUresult error;
	atomic_int times;
} fault;

static _Atomic CUdeviceptr next_address = 0x7e0000000000;

void sim_fail(const char *function, int error, int times)
{
	fault.error = error;
	fault.times = times;
	fault.function = function;
}

void sim_hang(const char *function)
{
	sim_fail(function, HANG, INT32_MAX);
}

static CUresult planted_result(const char *symbol)
{
	const char *function = fault.function;

	if (!function || strlen(function) != strcspn(symbol, "_") ||
	    strncmp(symbol, function, strlen(function)) != 0 || fault.times-- <= 0)
		return CUDA_SUCCESS;
	while (fault.error == HANG)
		device_relax();
	return fault.error;
}

/* Handles come from here too: like real ones, they lead to no symbol and no name. */
static CUdeviceptr reserve(size_t bytes)
{
	return atomic_fetch_add(&next_address, (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
}

static CUresult allocate(CUdeviceptr *pointer, size_t bytes)
{
	if (bytes > SIM_DEVICE_BYTES)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*pointer = reserve(bytes);
	return CUDA_SUCCESS;
}

static CUresult launch(CUstream stream, void **parameters)
{
	device_run_kernel(stream, parameters ? *(uint64_t *)parameters[0] : 0);
	return CUDA_SUCCESS;
}

static CUresult wait_for_stream(CUstream stream)
{
	while (!device_stream_done(stream))
		device_relax();
	return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
	return planted_result(__func__);
}

CUresult cuDriverGetVersion(int *version)
{
	ENTER();
	*version = 13000;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	ENTER();
	*count = 8;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags)
{
	ENTER();
	device_set_blocking(flags & CU_CTX_SCHED_BLOCKING_SYNC);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	ENTER();
	*context = (CUcontext)reserve(1);
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	return planted_result(__func__);
}

CUresult cuCtxSynchronize(void)
{
	ENTER();
	while (!device_done())
		device_relax();
	return CUDA_SUCCESS;
}

CUresult cuProfilerStart(void)
{
	return planted_result(__func__);
}

CUresult cuProfilerStop(void)
{
	return planted_result(__func__);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	ENTER();
	*module = (CUmodule)reserve(1);
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	ENTER();
	*function = (CUfunction)reserve(1);
	return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library, const char *name)
{
	ENTER();
	*kernel = (CUkernel)reserve(1);
	return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel)
{
	ENTER();
	*function = (CUfunction)reserve(1);
	return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CU_LAUNCH_PARAMETERS, void **extra)
{
	ENTER();
	return launch(stream, parameters);
}

CUresult cuLaunchKernel_ptsz(CU_LAUNCH_PARAMETERS, void **extra)
{
	ENTER();
	return launch(stream, parameters);
}

CUresult cuLaunchCooperativeKernel(CU_LAUNCH_PARAMETERS)
{
	ENTER();
	return launch(stream, parameters);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **parameters,
			  void **extra)
{
	ENTER();
	return launch(config->hStream, parameters);
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data)
{
	ENTER();
	device_run_function(stream, function, data);
	return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream)
{
	return planted_result(__func__);
}

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t bytes)
{
	ENTER();
	return allocate(pointer, bytes);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags)
{
	ENTER();
	return allocate(pointer, bytes);
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream)
{
	ENTER();
	return allocate(pointer, bytes);
}

CUresult cuMemHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
	ENTER();
	*pointer = malloc(bytes);
	return *pointer ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes, const void *properties,
		     unsigned long long flags)
{
	ENTER();
	return allocate(handle, bytes);
}

CUresult cuMemFree(CUdeviceptr pointer)
{
	ENTER();
	while (!device_done())
		device_relax();
	return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream)
{
	return planted_result(__func__);
}

CUresult cuMemFreeHost(void *pointer)
{
	ENTER();
	free(pointer);
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
	return planted_result(__func__);
}

CUresult cuMemcpy(CUdeviceptr dst, CUdeviceptr src, size_t bytes)
{
	ENTER();
	return wait_for_stream(NULL);
}

CUresult cuMemcpyHtoD(CUdeviceptr dst, const void *src, size_t bytes)
{
	ENTER();
	return wait_for_stream(NULL);
}

CUresult cuMemcpyHtoD_v2_ptds(CUdeviceptr dst, const void *src, size_t bytes)
{
	ENTER();
	return wait_for_stream(NULL);
}

CUresult cuMemcpyDtoH(void *dst, CUdeviceptr src, size_t bytes)
{
	ENTER();
	return wait_for_stream(NULL);
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream stream)
{
	return planted_result(__func__);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dst, const void *src, size_t bytes, CUstream stream)
{
	return planted_result(__func__);
}

CUresult cuMemcpyDtoHAsync(void *dst, CUdeviceptr src, size_t bytes, CUstream stream)
{
	return planted_result(__func__);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dst, CUdeviceptr src, size_t bytes, CUstream stream)
{
	return planted_result(__func__);
}

CUresult cuMemsetD8Async(CUdeviceptr pointer, unsigned char value, size_t count, CUstream stream)
{
	return planted_result(__func__);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
	ENTER();
	*stream = device_new_stream();
	return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
	return planted_result(__func__);
}

CUresult cuStreamQuery(CUstream stream)
{
	ENTER();
	return device_stream_done(stream) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream)
{
	ENTER();
	return wait_for_stream(stream);
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
	ENTER();
	device_await_event(stream, event);
	return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
	ENTER();
	*event = device_new_event();
	return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
	return planted_result(__func__);
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
	ENTER();
	device_record_event(stream, event);
	return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
	ENTER();
	return device_event_done(event) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event)
{
	ENTER();
	while (!device_event_done(event))
		device_relax();
	return CUDA_SUCCESS;
}
