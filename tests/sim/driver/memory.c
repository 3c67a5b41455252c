/* The driver's allocations. Only a modelled GPU keeps track of them. */
#include "memory.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "common.h"
#include "device.h"
#include "faults.h"

struct block {
	CUdeviceptr start;
	size_t bytes;
	unsigned type;
	struct block *next;
};

static _Atomic CUdeviceptr next_address = 0x7e0000000000;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct block *blocks;
static _Atomic size_t device_bytes;

CUdeviceptr memory_reserve(size_t bytes)
{
	size_t units = (bytes + MEMORY_ALIGNMENT - 1) / MEMORY_ALIGNMENT;

	return atomic_fetch_add(&next_address, units * MEMORY_ALIGNMENT);
}

/* Needs the lock. */
static struct block **find(CUdeviceptr pointer)
{
	struct block **place = &blocks;

	while (*place && pointer - (*place)->start >= (*place)->bytes)
		place = &(*place)->next;
	return place;
}

unsigned memory_type(CUdeviceptr pointer)
{
	struct block *block;
	unsigned type;

	pthread_mutex_lock(&lock);
	block = *find(pointer);
	type = block ? block->type : 0;
	pthread_mutex_unlock(&lock);
	return type;
}

/* Only small copies touch it, so it costs the host next to nothing. */
static CUresult map(CUdeviceptr *pointer, size_t bytes, unsigned type)
{
	void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct block *block;

	*pointer = 0;
	if (start == MAP_FAILED)
		return bytes ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
	madvise(start, bytes, MADV_NOHUGEPAGE);
	*pointer = (CUdeviceptr)start;
	block = sim_allocate(sizeof(*block));
	pthread_mutex_lock(&lock);
	*block = (struct block){ *pointer, bytes, type, blocks };
	blocks = block;
	device_bytes += type == CU_MEMORYTYPE_DEVICE ? bytes : 0;
	pthread_mutex_unlock(&lock);
	return CUDA_SUCCESS;
}

/* As in CUDA, this waits for the device. */
static CUresult release(CUdeviceptr pointer)
{
	CUresult result = device_wait_for_all();
	struct block **place, *block;

	if (result || !sim_is_modelled())
		return result;
	pthread_mutex_lock(&lock);
	place = find(pointer);
	block = *place;
	if (block) {
		*place = block->next;
		device_bytes -= block->type == CU_MEMORYTYPE_DEVICE ? block->bytes : 0;
		munmap((void *)block->start, block->bytes);
		free(block);
	}
	pthread_mutex_unlock(&lock);
	return CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *pointer, size_t bytes)
{
	if (bytes + device_bytes > SIM_DEVICE_BYTES)
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (sim_is_modelled())
		return map(pointer, bytes, CU_MEMORYTYPE_DEVICE);
	*pointer = memory_reserve(bytes);
	return CUDA_SUCCESS;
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
	CUdeviceptr mapped;
	CUresult result;

	ENTER();
	if (!sim_is_modelled()) {
		*pointer = malloc(bytes);
		return *pointer ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
	}
	result = map(&mapped, bytes, CU_MEMORYTYPE_HOST);
	*pointer = (void *)mapped;
	return result;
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
	return release(pointer);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream)
{
	ENTER();
	return sim_is_modelled() ? release(pointer) : CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *pointer)
{
	ENTER();
	if (sim_is_modelled())
		return release((CUdeviceptr)pointer);
	free(pointer);
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
	ENTER();
	return sim_is_modelled() ? release(handle) : CUDA_SUCCESS;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total_bytes)
{
	ENTER();
	*free_bytes = SIM_DEVICE_BYTES - device_bytes;
	*total_bytes = SIM_DEVICE_BYTES;
	return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr pointer)
{
	if (attribute != CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
		return CUDA_ERROR_NOT_SUPPORTED;
	*(unsigned *)value = memory_type(pointer);
	return CUDA_SUCCESS;
}
