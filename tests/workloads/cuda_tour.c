/* Makes each kind of CUDA call once, with known arguments. Prints the handles that it was given. */
#include <string.h>

#include "cuda_runtime.h"
#include "sim.h"
#include "workload.h"

#define SHOW(handle) printf(#handle " %#llx\n", (unsigned long long)(handle))
#define GRID ((dim3){ 2, 3, 4 })
#define BLOCK ((dim3){ 5, 6, 7 })

SIM_KERNEL(_Z4gemmIfEvPT_i)

static void tour_runtime(void)
{
	void *device, *host, *managed, *pooled;
	cudaStream_t stream;
	cudaEvent_t event;
	int number;

	cudaSetDevice(3);
	cudaStreamCreate(&stream);
	cudaEventCreate(&event);
	cudaMalloc(&device, 5ULL << 30);
	cudaMallocHost(&host, 4097);
	cudaMallocManaged(&managed, 4098, 1);
	cudaMallocAsync(&pooled, 4099, stream);
	cudaMemcpy(host, device, 11, cudaMemcpyDeviceToHost);
	cudaMemcpyAsync(device, host, 12, cudaMemcpyHostToDevice, stream);
	cudaMemsetAsync(device, 0x5a, 13, stream);
	cudaLaunchKernel(_Z4gemmIfEvPT_i, GRID, BLOCK, NULL, 4096, stream);
	cudaLaunchCooperativeKernel(_Z4gemmIfEvPT_i, GRID, BLOCK, NULL, 4096, stream);
	cudaLaunchKernelExC(&(cudaLaunchConfig_t){ GRID, BLOCK, 4096, stream, NULL, 0 },
			    _Z4gemmIfEvPT_i, NULL);
	cudaGraphLaunch((cudaGraphExec_t)0x6000, stream);
	cudaEventRecord(event, stream);
	cudaStreamWaitEvent(stream, event, 0);
	cudaGetDevice(&number);
	cudaGetLastError();
	cudaEventQuery(event);
	cudaEventSynchronize(event);
	cudaStreamSynchronize(stream);
	cudaDeviceSynchronize();
	cudaFreeAsync(pooled, stream);
	cudaFree(device);
	SHOW(stream), SHOW(event), SHOW(device), SHOW(host), SHOW(managed), SHOW(pooled);
	cudaFreeHost(host);
	cudaEventDestroy(event);
	cudaStreamDestroy(stream);
}

static void tour_driver(void)
{
	CUmemGenericAllocationHandle handle;
	CUfunction function, from_kernel;
	CUdeviceptr device;
	CUcontext context;
	CUmodule module;
	CUkernel kernel;
	CUstream stream;

	cuInit(0);
	cuDevicePrimaryCtxRetain(&context, 3);
	cuCtxSetCurrent(context);
	cuStreamCreate(&stream, 1);
	cuModuleLoadData(&module, "");
	cuModuleGetFunction(&function, module, "_ZN2at6native6reduceEPfi");
	cuLibraryGetKernel(&kernel, NULL, "triton_fused_add_0");
	cuKernelGetFunction(&from_kernel, kernel);
	cuLaunchKernel(function, 2, 3, 4, 5, 6, 7, 4096, stream, NULL, NULL);
	cuLaunchCooperativeKernel((CUfunction)kernel, 2, 3, 4, 5, 6, 7, 4096, stream, NULL);
	cuLaunchKernelEx(&(CUlaunchConfig){ 2, 3, 4, 5, 6, 7, 4096, stream, NULL, 0 }, from_kernel,
			 NULL, NULL);
	cuMemAlloc(&device, 5ULL << 30);
	cuMemCreate(&handle, 2 << 20, (char[64]){ 0 }, 0);
	cuMemcpyHtoDAsync(device, (void *)0x7000, 21, stream);
	cuMemcpyDtoHAsync((void *)0x7000, device, 22, stream);
	cuMemcpyDtoDAsync(device, device, 23, stream);
	cuMemRelease(handle);
	cuMemFree(device);
	SHOW(stream), SHOW(device), SHOW(handle);
}

static void tour_variants(void)
{
	cudaMemcpy(NULL, NULL, 1, cudaMemcpyDefault);
	cudaMemcpy_ptds(NULL, NULL, 2, cudaMemcpyDefault);
	cuMemcpyHtoD(0, NULL, 3);
	cuMemcpyHtoD_v2_ptds(0, NULL, 4);
	cudaLaunchKernel_ptsz(_Z4gemmIfEvPT_i, GRID, BLOCK, NULL, 0, NULL);
}

static void tour_errors(void)
{
	void *pointer = (void *)0xdead;

	cudaMalloc(&pointer, SIM_DEVICE_BYTES + 1);
	sim_fail("cuStreamSynchronize", CUDA_ERROR_ILLEGAL_ADDRESS, 1);
	cudaStreamSynchronize(NULL);
	cudaStreamSynchronize(NULL);
}

/* Brackets a wait for a 50 ms kernel between two readings of the clock. */
static void tour_wait(void)
{
	uint64_t duration_ns = 50000000;
	long long elapsed = now_ns();

	cudaLaunchKernel(_Z4gemmIfEvPT_i, GRID, BLOCK, (void *[]){ &duration_ns }, 0, NULL);
	cudaDeviceSynchronize();
	elapsed = now_ns() - elapsed;
	SHOW(elapsed);
}

/* What tests/gpu/torch_step.py does: launches before, within and after a profiler range. */
static void tour_profiler(void)
{
	cudaLaunchKernel(_Z4gemmIfEvPT_i, GRID, BLOCK, NULL, 0, NULL);
	cudaProfilerStart();
	cudaLaunchKernel(_Z4gemmIfEvPT_i, GRID, BLOCK, NULL, 0, NULL);
	tour_driver();
	cudaProfilerStop();
	cudaLaunchKernel(_Z4gemmIfEvPT_i, GRID, BLOCK, NULL, 0, NULL);
}

/* Names come from the job, so they may hold anything. Real ones reach 2,301 bytes. */
static void tour_names(int count, char **names)
{
	CUfunction function;

	for (int i = 0; i < count; i++) {
		cuModuleGetFunction(&function, NULL, names[i]);
		cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} tours[] = {
		{ "runtime", tour_runtime },   { "driver", tour_driver },
		{ "variants", tour_variants }, { "errors", tour_errors },
		{ "wait", tour_wait },	       { "profiler", tour_profiler },
	};

	REQUIRE(argc >= 2);
	for (size_t i = 0; i < sizeof(tours) / sizeof(*tours); i++)
		if (strcmp(argv[1], tours[i].name) == 0)
			tours[i].run();
	tour_names(argc - 2, argv + 2);
	return 0;
}
