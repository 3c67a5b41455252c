/* The runtime's kernels: their registration, as nvcc's code does it, and their launches. */
#include "common.h"
#include "state.h"

#define SLOT_BITS 17 /* PyTorch registers tens of thousands of kernels */
#define SLOTS (1 << SLOT_BITS)
#define MAX_NESTED_LAUNCHES 8

/* The start of cudaFuncAttributes. */
struct function_attributes {
	size_t shared_bytes, constant_bytes, local_bytes;
	int max_threads_per_block, registers, ptx_version, binary_version;
	int others[26];
};

static struct kernel {
	const void *stub;
	const char *name;
	_Atomic(CUfunction) function;
} kernels[SLOTS];

static _Thread_local cudaLaunchConfig_t pushed[MAX_NESTED_LAUNCHES];
static _Thread_local int pushed_count;

static struct kernel *slot(const void *stub)
{
	size_t i = sim_mix(0, (uintptr_t)stub) >> (64 - SLOT_BITS);

	while (kernels[i].stub && kernels[i].stub != stub)
		i = (i + 1) % SLOTS;
	return &kernels[i];
}

/*
 * Takes a host stub, or a handle from __cudaGetKernel(). It loads lazily, as CUDA 12 does: the
 * driver learns a kernel's name at its first launch.
 */
static CUfunction lookup(const void *stub)
{
	struct kernel *kernel = slot(stub);
	CUfunction function = kernel->function;

	if (!kernel->stub)
		return (CUfunction)stub;
	if (!function && cuModuleGetFunction(&function, NULL, kernel->name) == CUDA_SUCCESS)
		kernel->function = function;
	return function;
}

void **__cudaRegisterFatBinary(void *binary)
{
	static void *module;

	return &module;
}

void __cudaRegisterFunction(void **module, const char *stub, char *device_function,
			    const char *name, int thread_limit, void *thread, void *block,
			    dim3 *block_size, dim3 *grid_size, int *warp_size)
{
	struct kernel *kernel = slot(stub);

	kernel->stub = stub;
	kernel->name = name;
}

/* No device code is loaded, so these have nothing to do. */
void __cudaRegisterVar(void **module, char *host_variable)
{
}

void __cudaRegisterFatBinaryEnd(void **module)
{
}

void __cudaUnregisterFatBinary(void **module)
{
}

cudaError_t __cudaGetKernel(CUfunction *kernel, const void *stub)
{
	*kernel = lookup(stub);
	return cudaSuccess;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
				     cudaStream_t stream)
{
	if (pushed_count == MAX_NESTED_LAUNCHES)
		abort();
	pushed[pushed_count++] = (cudaLaunchConfig_t){ grid, block, shared_bytes, stream, NULL, 0 };
	return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes,
				       cudaStream_t *stream)
{
	const cudaLaunchConfig_t *top = &pushed[--pushed_count];

	*grid = top->gridDim;
	*block = top->blockDim;
	*shared_bytes = top->dynamicSmemBytes;
	*stream = top->stream;
	return cudaSuccess;
}

#ifdef __x86_64__
#define JUMP_TO_LAUNCH "jmp cudaLaunchKernel@PLT"
#else
#define JUMP_TO_LAUNCH "b cudaLaunchKernel"
#endif

/* Only a jump, as in the real one, so that the launch returns straight to nvcc's code. */
__asm__(".pushsection .text.__cudaLaunchKernel, \"ax\"\n"
	".globl __cudaLaunchKernel\n"
	".type __cudaLaunchKernel, %function\n"
	"__cudaLaunchKernel: " JUMP_TO_LAUNCH "\n"
	".size __cudaLaunchKernel, . - __cudaLaunchKernel\n"
	".popsection");

cudaError_t cudaLaunchKernel(CUDA_LAUNCH_PARAMETERS)
{
	return runtime_note(cuLaunchKernel(lookup(stub), grid.x, grid.y, grid.z, block.x, block.y,
					   block.z, shared_bytes, stream, parameters, NULL));
}

cudaError_t cudaLaunchKernel_ptsz(CUDA_LAUNCH_PARAMETERS)
{
	return runtime_note(cuLaunchKernel_ptsz(lookup(stub), grid.x, grid.y, grid.z, block.x,
						block.y, block.z, shared_bytes, stream, parameters,
						NULL));
}

cudaError_t cudaLaunchCooperativeKernel(CUDA_LAUNCH_PARAMETERS)
{
	return runtime_note(cuLaunchCooperativeKernel(lookup(stub), grid.x, grid.y, grid.z, block.x,
						      block.y, block.z, shared_bytes, stream,
						      parameters));
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *stub,
				void **parameters)
{
	dim3 grid = config->gridDim, block = config->blockDim;
	CUlaunchConfig driver_config = {
		grid.x,		grid.y, grid.z, block.x, block.y, block.z, config->dynamicSmemBytes,
		config->stream, NULL,	0
	};

	return runtime_note(cuLaunchKernelEx(&driver_config, lookup(stub), parameters, NULL));
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, CUhostFn function, void *data)
{
	return runtime_note(cuLaunchHostFunc(stream, function, data));
}

cudaError_t cudaFuncGetAttributes(struct function_attributes *attributes, const void *stub)
{
	*attributes = (struct function_attributes){
		.max_threads_per_block = 1024,
		.registers = 32,
		.ptx_version = 80,
		.binary_version = 80,
	};
	return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *stub, int attribute, int value)
{
	return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks, const void *stub,
								   int block_size,
								   size_t shared_bytes,
								   unsigned flags)
{
	*blocks = 2;
	return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *stub,
							  int block_size, size_t shared_bytes)
{
	*blocks = 2;
	return cudaSuccess;
}
