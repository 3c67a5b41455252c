/* A stand-in for libcudart, shared or linked into a program. It calls the driver. See sim.h. */
#include "cuda_runtime.h"

#include <stdlib.h>

#define MAX_KERNELS 256

static struct {
	const void *stub;
	const char *name;
	_Atomic(CUfunction) function;
} kernels[MAX_KERNELS];
static size_t kernel_count;

static _Thread_local cudaError_t last_error;
static _Thread_local int current_device;

void __cudaRegisterFunction(void **module, const char *stub, char *device_function,
			    const char *name, int thread_limit, void *thread, void *block,
			    dim3 *block_size, dim3 *grid_size, int *warp_size)
{
	if (kernel_count == MAX_KERNELS)
		abort();
	kernels[kernel_count].stub = stub;
	kernels[kernel_count++].name = name;
}

/* Loads lazily, as CUDA 12 does: the driver learns a kernel's name at its first launch. */
static CUfunction lookup(const void *stub)
{
	for (size_t i = 0; i < kernel_count; i++) {
		CUfunction function = kernels[i].function;

		if (kernels[i].stub != stub)
			continue;
		if (!function &&
		    cuModuleGetFunction(&function, NULL, kernels[i].name) == CUDA_SUCCESS)
			kernels[i].function = function;
		return function;
	}
	return (CUfunction)stub;
}

/* The errors in use have the same numbers in both APIs. */
static cudaError_t note(CUresult result)
{
	if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
		last_error = result;
	return result;
}

cudaError_t cudaSetDevice(int device)
{
	CUcontext context = NULL;

	current_device = device;
	cuDevicePrimaryCtxRetain(&context, device);
	return note(cuCtxSetCurrent(context));
}

cudaError_t cudaGetDevice(int *device)
{
	*device = current_device;
	return cudaSuccess;
}

cudaError_t cudaSetDeviceFlags(unsigned flags)
{
	return note(cuDevicePrimaryCtxSetFlags(current_device, flags));
}

cudaError_t cudaGetLastError(void)
{
	cudaError_t error = last_error;

	last_error = cudaSuccess;
	return error;
}

cudaError_t cudaDeviceSynchronize(void)
{
	return note(cuCtxSynchronize());
}

cudaError_t cudaProfilerStart(void)
{
	return note(cuProfilerStart());
}

cudaError_t cudaProfilerStop(void)
{
	return note(cuProfilerStop());
}

cudaError_t cudaLaunchKernel(CUDA_LAUNCH_PARAMETERS)
{
	return note(cuLaunchKernel(lookup(stub), grid.x, grid.y, grid.z, block.x, block.y, block.z,
				   shared_bytes, stream, parameters, NULL));
}

cudaError_t cudaLaunchKernel_ptsz(CUDA_LAUNCH_PARAMETERS)
{
	return note(cuLaunchKernel_ptsz(lookup(stub), grid.x, grid.y, grid.z, block.x, block.y,
					block.z, shared_bytes, stream, parameters, NULL));
}

cudaError_t cudaLaunchCooperativeKernel(CUDA_LAUNCH_PARAMETERS)
{
	return note(cuLaunchCooperativeKernel(lookup(stub), grid.x, grid.y, grid.z, block.x,
					      block.y, block.z, shared_bytes, stream, parameters));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *stub,
				void **parameters)
{
	dim3 grid = config->gridDim, block = config->blockDim;
	CUlaunchConfig driver_config = {
		grid.x,		grid.y, grid.z, block.x, block.y, block.z, config->dynamicSmemBytes,
		config->stream, NULL,	0
	};

	return note(cuLaunchKernelEx(&driver_config, lookup(stub), parameters, NULL));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream)
{
	return note(cuGraphLaunch(graph, stream));
}

cudaError_t cudaMalloc(void **pointer, size_t bytes)
{
	return note(cuMemAlloc((CUdeviceptr *)pointer, bytes));
}

cudaError_t cudaMallocManaged(void **pointer, size_t bytes, unsigned flags)
{
	return note(cuMemAllocManaged((CUdeviceptr *)pointer, bytes, flags));
}

cudaError_t cudaMallocAsync(void **pointer, size_t bytes, cudaStream_t stream)
{
	return note(cuMemAllocAsync((CUdeviceptr *)pointer, bytes, stream));
}

cudaError_t cudaMallocHost(void **pointer, size_t bytes)
{
	return note(cuMemHostAlloc(pointer, bytes, 0));
}

cudaError_t cudaFree(void *pointer)
{
	return note(cuMemFree((CUdeviceptr)pointer));
}

cudaError_t cudaFreeAsync(void *pointer, cudaStream_t stream)
{
	return note(cuMemFreeAsync((CUdeviceptr)pointer, stream));
}

cudaError_t cudaFreeHost(void *pointer)
{
	return note(cuMemFreeHost(pointer));
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t bytes, enum cudaMemcpyKind kind)
{
	return note(cuMemcpy((CUdeviceptr)dst, (CUdeviceptr)src, bytes));
}

cudaError_t cudaMemcpy_ptds(void *dst, const void *src, size_t bytes, enum cudaMemcpyKind kind)
{
	return note(cuMemcpy((CUdeviceptr)dst, (CUdeviceptr)src, bytes));
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t bytes, enum cudaMemcpyKind kind,
			    cudaStream_t stream)
{
	return note(cuMemcpyAsync((CUdeviceptr)dst, (CUdeviceptr)src, bytes, stream));
}

cudaError_t cudaMemsetAsync(void *pointer, int value, size_t bytes, cudaStream_t stream)
{
	return note(cuMemsetD8Async((CUdeviceptr)pointer, value, bytes, stream));
}

cudaError_t cudaStreamCreate(cudaStream_t *stream)
{
	return note(cuStreamCreate(stream, 0));
}

cudaError_t cudaStreamDestroy(cudaStream_t stream)
{
	return note(cuStreamDestroy(stream));
}

cudaError_t cudaStreamQuery(cudaStream_t stream)
{
	return note(cuStreamQuery(stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
	return note(cuStreamSynchronize(stream));
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags)
{
	return note(cuStreamWaitEvent(stream, event, flags));
}

cudaError_t cudaEventCreate(cudaEvent_t *event)
{
	return note(cuEventCreate(event, 0));
}

cudaError_t cudaEventDestroy(cudaEvent_t event)
{
	return note(cuEventDestroy(event));
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream)
{
	return note(cuEventRecord(event, stream));
}

cudaError_t cudaEventQuery(cudaEvent_t event)
{
	return note(cuEventQuery(event));
}

cudaError_t cudaEventSynchronize(cudaEvent_t event)
{
	return note(cuEventSynchronize(event));
}
