/*
 * The CUDA driver. A symbol without the _v2 that its row has is the 32-bit interface of CUDA 3.1,
 * which nothing built since calls.
 */
#include "sources/cuda/cuda.h"
#include "sources/sources.h"

/* clang-format off */
#define KERNEL     PTR("function"), UINT("grid_x"), UINT("grid_y"), UINT("grid_z"), \
		   UINT("block_x"), UINT("block_y"), UINT("block_z"), UINT("shared_bytes"), STREAM
#define COPY       PTR("dst"), PTR("src"), BYTES
#define COPY_2D    SKIP, BYTES_AT(112), BYTES_AT(120)
#define COPY_3D    SKIP, BYTES_AT(176), BYTES_AT(184), BYTES_AT(192)
#define COPY_PEER  PTR("dst"), SKIP, PTR("src"), SKIP, BYTES
#define BATCH      SKIP, SKIP, SKIP, SIZE("count"), SKIP, SKIP, SKIP
#define FILL(size) PTR("ptr"), NARROW("value", size), BYTES, CONSTANT("bytes", size)
#define CONTEXT    PTR("context")
#define DEVICE     INT("device")

static const struct api_function functions[] = {
	LAUNCH("cuLaunchKernel", KERNEL),
	LAUNCH("cuLaunchCooperativeKernel", KERNEL),
	LAUNCH("cuLaunchKernelEx", LAUNCH_CONFIG(4), PTR("function")),
	HANDLE("cuModuleGetFunction", CUDA_NAMES, PTR("module"), TEXT("symbol")),
	HANDLE("cuLibraryGetKernel", CUDA_NAMES, PTR("module"), TEXT("symbol")),
	HANDLE("cuKernelGetFunction", CUDA_ALIASES, PTR(".same")),
	RARE("cuModuleLoad",           "module", OUT_PTR("module"), TEXT("path")),
	RARE("cuModuleLoadData",       "module", OUT_PTR("module")),
	RARE("cuModuleLoadDataEx",     "module", OUT_PTR("module")),
	RARE("cuModuleLoadFatBinary",  "module", OUT_PTR("module")),
	RARE("cuModuleUnload",         "module", PTR("module")),
	RARE("cuLibraryLoadData",      "module", OUT_PTR("module")),
	RARE("cuLibraryLoadFromFile",  "module", OUT_PTR("module"), TEXT("path")),
	RARE("cuLibraryUnload",        "module", PTR("module")),
	RARE("cuLinkComplete",         "module", NOTHING),

	HOT("cuGraphLaunch",           "graph", PTR("graph"), STREAM),
	RARE("cuGraphUpload",          "graph", PTR("graph"), STREAM),
	RARE("cuGraphInstantiate_v2",  "graph", OUT_PTR("graph"), PTR("template")),
	RARE("cuGraphInstantiateWithFlags", "graph", OUT_PTR("graph"), PTR("template")),
	RARE("cuGraphExecDestroy",     "graph", PTR("graph")),
	RARE("cuStreamBeginCapture_v2", "graph", STREAM),
	RARE("cuStreamEndCapture",     "graph", STREAM, OUT_PTR("template")),

	WAIT("cuMemcpy",               "copy", COPY, GOES(EITHER_WAY)),
	HOT("cuMemcpyAsync",           "copy", COPY, STREAM, GOES(EITHER_WAY)),
	WAIT("cuMemcpyHtoD_v2",        "copy", COPY, GOES(HOST_TO_DEVICE)),
	HOT("cuMemcpyHtoDAsync_v2",    "copy", COPY, STREAM, GOES(HOST_TO_DEVICE)),
	WAIT("cuMemcpyDtoH_v2",        "copy", COPY, GOES(DEVICE_TO_HOST)),
	HOT("cuMemcpyDtoHAsync_v2",    "copy", COPY, STREAM, GOES(DEVICE_TO_HOST)),
	WAIT("cuMemcpyDtoD_v2",        "copy", COPY, GOES(DEVICE_TO_DEVICE)),
	HOT("cuMemcpyDtoDAsync_v2",    "copy", COPY, STREAM, GOES(DEVICE_TO_DEVICE)),
	WAIT("cuMemcpyPeer",           "copy", COPY_PEER, GOES(DEVICE_TO_DEVICE)),
	HOT("cuMemcpyPeerAsync",       "copy", COPY_PEER, STREAM, GOES(DEVICE_TO_DEVICE)),
	WAIT("cuMemcpy2D_v2",          "copy", COPY_2D),
	WAIT("cuMemcpy2DUnaligned_v2", "copy", COPY_2D),
	HOT("cuMemcpy2DAsync_v2",      "copy", COPY_2D, STREAM),
	WAIT("cuMemcpy3D_v2",          "copy", COPY_3D),
	HOT("cuMemcpy3DAsync_v2",      "copy", COPY_3D, STREAM),
	HOT("cuMemcpyBatchAsync",      "copy", BATCH, SKIP, STREAM),
	HOT("cuMemcpyBatchAsync_v2",   "copy", BATCH, STREAM),

	HOT("cuMemsetD8_v2",           "memset", FILL(1)),
	HOT("cuMemsetD16_v2",          "memset", FILL(2)),
	HOT("cuMemsetD32_v2",          "memset", FILL(4)),
	HOT("cuMemsetD8Async",         "memset", FILL(1), STREAM),
	HOT("cuMemsetD16Async",        "memset", FILL(2), STREAM),
	HOT("cuMemsetD32Async",        "memset", FILL(4), STREAM),

	RARE("cuMemAlloc_v2",          "alloc", OUT_PTR("ptr"), BYTES, MEMORY(ON_DEVICE)),
	RARE("cuMemAllocPitch_v2",     "alloc", OUT_PTR("ptr"), SKIP, BYTES, BYTES, MEMORY(ON_DEVICE)),
	RARE("cuMemAllocManaged",      "alloc", OUT_PTR("ptr"), BYTES, FLAGS, MEMORY(MANAGED)),
	RARE("cuMemAllocHost_v2",      "alloc", OUT_PTR("ptr"), BYTES, MEMORY(ON_HOST)),
	RARE("cuMemHostAlloc",         "alloc", OUT_PTR("ptr"), BYTES, FLAGS, MEMORY(ON_HOST)),
	HOT("cuMemAllocAsync",         "alloc", OUT_PTR("ptr"), BYTES, STREAM, MEMORY(ON_DEVICE)),
	HOT("cuMemAllocFromPoolAsync", "alloc", OUT_PTR("ptr"), BYTES, PTR("pool"), STREAM, MEMORY(ON_DEVICE)),
	RARE("cuMemCreate",            "alloc", OUT_PTR("handle"), BYTES, MEMORY(ON_DEVICE)),
	RARE("cuMemFree_v2",           "free", PTR("ptr"), MEMORY(ON_DEVICE)),
	RARE("cuMemFreeHost",          "free", PTR("ptr"), MEMORY(ON_HOST)),
	HOT("cuMemFreeAsync",          "free", PTR("ptr"), STREAM, MEMORY(ON_DEVICE)),
	RARE("cuMemRelease",           "free", PTR("handle"), MEMORY(ON_DEVICE)),
	RARE("cuMemAddressReserve",    "memory", OUT_PTR("ptr"), BYTES),
	RARE("cuMemAddressFree",       "memory", PTR("ptr"), BYTES),
	RARE("cuMemMap",               "memory", PTR("ptr"), BYTES, SKIP, PTR("handle")),
	RARE("cuMemUnmap",             "memory", PTR("ptr"), BYTES),
	RARE("cuMemSetAccess",         "memory", PTR("ptr"), BYTES),
	RARE("cuMemImportFromShareableHandle", "memory", OUT_PTR("handle")),
	RARE("cuMemHostRegister_v2",   "memory", PTR("ptr"), BYTES, FLAGS),
	RARE("cuMemHostUnregister",    "memory", PTR("ptr")),

	WAIT("cuCtxSynchronize",       "sync", NOTHING),
	WAIT("cuCtxSynchronize_v2",    "sync", CONTEXT),
	WAIT("cuStreamSynchronize",    "sync", STREAM),
	WAIT("cuEventSynchronize",     "sync", EVENT),

	RARE("cuStreamCreate",         "stream", OUT_PTR("stream"), FLAGS),
	RARE("cuStreamCreateWithPriority", "stream", OUT_PTR("stream"), FLAGS, INT("priority")),
	RARE("cuStreamDestroy_v2",     "stream", STREAM),
	HOT("cuStreamWaitEvent",       "stream", STREAM, EVENT, FLAGS),
	HOT("cuLaunchHostFunc",        "stream", STREAM, PTR("function")),

	HOT("cuEventCreate",           "event", OUT_PTR("event"), FLAGS),
	HOT("cuEventRecord",           "event", EVENT, STREAM),
	HOT("cuEventRecordWithFlags",  "event", EVENT, STREAM, FLAGS),
	HOT("cuEventDestroy_v2",       "event", EVENT),

	RARE("cuCtxCreate_v2",         "context", OUT_PTR("context"), FLAGS, DEVICE),
	RARE("cuCtxCreate_v3",         "context", OUT_PTR("context"), SKIP, SKIP, FLAGS, DEVICE),
	RARE("cuCtxCreate_v4",         "context", OUT_PTR("context"), SKIP, FLAGS, DEVICE),
	RARE("cuCtxDestroy_v2",        "context", CONTEXT),
	HOT("cuCtxSetCurrent",         "context", CONTEXT),
	RARE("cuCtxEnablePeerAccess",  "context", CONTEXT, FLAGS),
	RARE("cuDevicePrimaryCtxRetain",     "context", OUT_PTR("context"), DEVICE),
	RARE("cuDevicePrimaryCtxRelease_v2", "context", DEVICE),
	RARE("cuDevicePrimaryCtxReset_v2",   "context", DEVICE),
	RARE("cuInit",                 "init", FLAGS),
	RARE("cuProfilerStart",        "profiler", NOTHING),
	RARE("cuProfilerStop",         "profiler", NOTHING),
};

static const struct api_function polls[] = {
	HOT("cuCtxGetCurrent",         "poll", OUT_PTR("context")),
	HOT("cuCtxGetDevice",          "poll", SKIP, OUT_MEMBER("device", VALUE_INT, 4, 0)),
	HOT("cuCtxGetDevice_v2",       "poll", SKIP, OUT_MEMBER("device", VALUE_INT, 4, 0)),
	HOT("cuEventQuery",            "poll", EVENT),
	HOT("cuStreamQuery",           "poll", STREAM),
	HOT("cuStreamIsCapturing",     "poll", STREAM),
	HOT("cuDeviceGetAttribute",    "poll", SKIP, INT("attribute"), DEVICE),
	HOT("cuMemGetInfo_v2",         "poll", SKIP, OUT_MEMBER("free_bytes", VALUE_UINT, 8, 0)),
};
/* clang-format on */

static const char *const libraries[] = { "libcuda.so.1", NULL };

const struct api_table cuda_driver_table = {
	.source = SOURCE_CUDA_DRIVER,
	.flags = API_MARKS_GPU_JOB,
	API_FUNCTIONS(functions),
	.results = cuda_driver_results,
	.libraries = libraries,
	.device = "/proc/driver/nvidia",
	.inspect = cuda_inspect,
};

const struct api_table cuda_driver_poll_table = {
	.source = SOURCE_CUDA_POLL,
	API_FUNCTIONS(polls),
	.results = cuda_driver_results,
	.libraries = libraries,
	.device = "/proc/driver/nvidia",
	.inspect = cuda_inspect,
};
