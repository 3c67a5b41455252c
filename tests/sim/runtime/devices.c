/* The runtime's devices. */
#include <dlfcn.h>

#include "sim.h"
#include "state.h"

#define DEVICES 8

/* cudaDeviceProp of CUDA 13, with the fields that PyTorch needs. */
struct device_properties {
	char name[256], unused_identity[32];
	size_t memory_bytes, shared_bytes_per_block;
	int registers_per_block, warp_size;
	size_t unused_pitch;
	int max_threads_per_block, max_block[3], max_grid[3];
	size_t unused_constant_bytes;
	int major, minor, unused_alignments[4], multiprocessors;
	int unused_textures[45], pci_bus, unused_pci[4], unified_addressing, unused_bus_width;
	int l2_bytes, unused_persisting_bytes, max_threads_per_multiprocessor, has_priorities;
	int unused_caches[3];
	size_t shared_bytes_per_multiprocessor;
	int registers_per_multiprocessor, unused_features[9];
	size_t shared_bytes_per_block_optin;
	int unused_access[2], max_blocks_per_multiprocessor, unused_rest[79];
};

_Static_assert(sizeof(struct device_properties) == 1008, "the size of cudaDeviceProp");

_Thread_local int runtime_device;

cudaError_t cudaSetDevice(int device)
{
	static _Thread_local CUcontext contexts[DEVICES];
	CUcontext *context = &contexts[(unsigned)device % DEVICES];

	runtime_device = device;
	if (!*context)
		cuDevicePrimaryCtxRetain(context, device);
	return runtime_note(cuCtxSetCurrent(*context));
}

cudaError_t cudaGetDevice(int *device)
{
	*device = runtime_device;
	return cudaSuccess;
}

cudaError_t cudaSetDeviceFlags(unsigned flags)
{
	return runtime_note(cuDevicePrimaryCtxSetFlags(runtime_device, flags));
}

cudaError_t cudaDeviceSynchronize(void)
{
	return runtime_note(cuCtxSynchronize());
}

cudaError_t cudaProfilerStart(void)
{
	return runtime_note(cuProfilerStart());
}

cudaError_t cudaProfilerStop(void)
{
	return runtime_note(cuProfilerStop());
}

cudaError_t cudaGetDeviceCount(int *count)
{
	return runtime_note(cuDeviceGetCount(count));
}

cudaError_t cudaDeviceGetAttribute(int *value, int attribute, int device)
{
	return runtime_note(cuDeviceGetAttribute(value, attribute, device));
}

cudaError_t cudaGetDeviceProperties(struct device_properties *properties, int device)
{
	*properties = (struct device_properties){
		.name = "Stand-in A100",
		.memory_bytes = SIM_DEVICE_BYTES,
		.shared_bytes_per_block = 49152,
		.registers_per_block = 65536,
		.warp_size = 32,
		.max_threads_per_block = 1024,
		.max_block = { 1024, 1024, 64 },
		.max_grid = { INT32_MAX, 65535, 65535 },
		.major = 8,
		.multiprocessors = 108,
		.pci_bus = device,
		.unified_addressing = 1,
		.l2_bytes = 40 << 20,
		.max_threads_per_multiprocessor = 2048,
		.has_priorities = 1,
		.shared_bytes_per_multiprocessor = 167936,
		.registers_per_multiprocessor = 65536,
		.shared_bytes_per_block_optin = 166912,
		.max_blocks_per_multiprocessor = 32,
	};
	return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
	*can = 0;
	return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version)
{
	return runtime_note(cuDriverGetVersion(version));
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
	*version = CUDA_VERSION;
	return cudaSuccess;
}

static CUresult unsupported(void)
{
	return CUDA_ERROR_NOT_SUPPORTED;
}

/* PyTorch demands dozens of functions here, and calls few of them. */
cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
					     unsigned long long flags, int *status)
{
	*function = dlsym(RTLD_DEFAULT, name);
	if (!*function)
		*function = (void *)unsupported;
	if (status)
		*status = 0;
	return cudaSuccess;
}
