/* The part of the CUDA runtime API that the C workloads use. It also fits the real libcudart.so. */
#ifndef SIM_CUDA_RUNTIME_H
#define SIM_CUDA_RUNTIME_H

#include "cuda.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef int cudaError_t;
typedef CUstream cudaStream_t;
typedef CUevent cudaEvent_t;
typedef CUgraphExec cudaGraphExec_t;

enum {
	cudaSuccess = 0,
	cudaErrorMemoryAllocation = 2,
	cudaErrorNotReady = 600,
	cudaErrorIllegalAddress = 700,
};

enum cudaMemcpyKind {
	cudaMemcpyHostToHost,
	cudaMemcpyHostToDevice,
	cudaMemcpyDeviceToHost,
	cudaMemcpyDeviceToDevice,
	cudaMemcpyDefault,
};

#define cudaDeviceScheduleBlockingSync CU_CTX_SCHED_BLOCKING_SYNC

typedef struct {
	unsigned x, y, z;
} dim3;

typedef struct {
	dim3 gridDim, blockDim;
	size_t dynamicSmemBytes;
	cudaStream_t stream;
	void *attrs;
	unsigned numAttrs;
} cudaLaunchConfig_t;

cudaError_t cudaSetDevice(int device);
cudaError_t cudaGetDevice(int *device);
cudaError_t cudaSetDeviceFlags(unsigned flags);
cudaError_t cudaGetLastError(void);
cudaError_t cudaDeviceSynchronize(void);
cudaError_t cudaProfilerStart(void);
cudaError_t cudaProfilerStop(void);

#define CUDA_LAUNCH_PARAMETERS                                                                     \
	const void *stub, dim3 grid, dim3 block, void **parameters, size_t shared_bytes,           \
		cudaStream_t stream
cudaError_t cudaLaunchKernel(CUDA_LAUNCH_PARAMETERS);
cudaError_t cudaLaunchKernel_ptsz(CUDA_LAUNCH_PARAMETERS);
cudaError_t cudaLaunchCooperativeKernel(CUDA_LAUNCH_PARAMETERS);
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *stub,
				void **parameters);
cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream);

cudaError_t cudaMalloc(void **pointer, size_t bytes);
cudaError_t cudaMallocManaged(void **pointer, size_t bytes, unsigned flags);
cudaError_t cudaMallocAsync(void **pointer, size_t bytes, cudaStream_t stream);
cudaError_t cudaMallocHost(void **pointer, size_t bytes);
cudaError_t cudaFree(void *pointer);
cudaError_t cudaFreeAsync(void *pointer, cudaStream_t stream);
cudaError_t cudaFreeHost(void *pointer);

cudaError_t cudaMemcpy(void *dst, const void *src, size_t bytes, enum cudaMemcpyKind kind);
cudaError_t cudaMemcpy_ptds(void *dst, const void *src, size_t bytes, enum cudaMemcpyKind kind);
cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t bytes, enum cudaMemcpyKind kind,
			    cudaStream_t stream);
cudaError_t cudaMemsetAsync(void *pointer, int value, size_t bytes, cudaStream_t stream);

cudaError_t cudaStreamCreate(cudaStream_t *stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaEventCreate(cudaEvent_t *event);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventQuery(cudaEvent_t event);
cudaError_t cudaEventSynchronize(cudaEvent_t event);

void __cudaRegisterFunction(void **module, const char *stub, char *device_function,
			    const char *name, int thread_limit, void *thread, void *block,
			    dim3 *block_size, dim3 *grid_size, int *warp_size);

/*
 * Defines a kernel as nvcc does: a host stub under the kernel's mangled name, registered before
 * main(). The stand-in launches unregistered functions too, but the driver never learns their name.
 */
#define SIM_KERNEL(name)                                                                           \
	void name(void) __asm__(#name);                                                            \
	void name(void)                                                                            \
	{                                                                                          \
		__asm__ volatile("" : : "r"(#name)); /* keeps the stubs from being merged */       \
	}                                                                                          \
	__attribute__((constructor)) static void register_##name(void)                             \
	{                                                                                          \
		__cudaRegisterFunction(NULL, (const char *)(name), (char *)#name, #name, -1, NULL, \
				       NULL, NULL, NULL, NULL);                                    \
	}

#ifdef __cplusplus
}
#endif
#endif
