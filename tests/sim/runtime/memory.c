/* The runtime's allocations and copies. */
#include "state.h"

/* cudaPointerAttributes. The types of memory have the same numbers in both APIs. */
struct pointer_attributes {
	unsigned type;
	int device;
	const void *device_pointer, *host_pointer;
};

cudaError_t cudaMalloc(void **pointer, size_t bytes)
{
	return runtime_note(cuMemAlloc((CUdeviceptr *)pointer, bytes));
}

cudaError_t cudaMallocManaged(void **pointer, size_t bytes, unsigned flags)
{
	return runtime_note(cuMemAllocManaged((CUdeviceptr *)pointer, bytes, flags));
}

cudaError_t cudaMallocAsync(void **pointer, size_t bytes, cudaStream_t stream)
{
	return runtime_note(cuMemAllocAsync((CUdeviceptr *)pointer, bytes, stream));
}

cudaError_t cudaMallocHost(void **pointer, size_t bytes)
{
	return runtime_note(cuMemHostAlloc(pointer, bytes, 0));
}

cudaError_t cudaFree(void *pointer)
{
	return runtime_note(cuMemFree((CUdeviceptr)pointer));
}

cudaError_t cudaFreeAsync(void *pointer, cudaStream_t stream)
{
	return runtime_note(cuMemFreeAsync((CUdeviceptr)pointer, stream));
}

cudaError_t cudaFreeHost(void *pointer)
{
	return runtime_note(cuMemFreeHost(pointer));
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t bytes, enum cudaMemcpyKind kind)
{
	return runtime_note(cuMemcpy((CUdeviceptr)dst, (CUdeviceptr)src, bytes));
}

cudaError_t cudaMemcpy_ptds(void *dst, const void *src, size_t bytes, enum cudaMemcpyKind kind)
{
	return runtime_note(cuMemcpy((CUdeviceptr)dst, (CUdeviceptr)src, bytes));
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t bytes, enum cudaMemcpyKind kind,
			    cudaStream_t stream)
{
	return runtime_note(cuMemcpyAsync((CUdeviceptr)dst, (CUdeviceptr)src, bytes, stream));
}

cudaError_t cudaMemsetAsync(void *pointer, int value, size_t bytes, cudaStream_t stream)
{
	return runtime_note(cuMemsetD8Async((CUdeviceptr)pointer, value, bytes, stream));
}

cudaError_t cudaHostAlloc(void **pointer, size_t bytes, unsigned flags)
{
	return runtime_note(cuMemHostAlloc(pointer, bytes, flags));
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
	return runtime_note(cuMemGetInfo(free_bytes, total_bytes));
}

cudaError_t cudaPointerGetAttributes(struct pointer_attributes *attributes, const void *pointer)
{
	*attributes = (struct pointer_attributes){ 0, runtime_device, pointer, pointer };
	return runtime_note(cuPointerGetAttribute(
		&attributes->type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, (CUdeviceptr)pointer));
}
