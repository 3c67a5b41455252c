/*
 * The CUDA driver. A symbol without the _v2 that its row has is the 32-bit interface of CUDA 3.1,
 * which nothing built since calls.
 */
#include "sources/cuda/cuda.h"

/* clang-format off */
#define KERNEL     PTR(FIELD_FUNCTION), UINT(FIELD_GRID_X), UINT(FIELD_GRID_Y), UINT(FIELD_GRID_Z), \
		   UINT(FIELD_BLOCK_X), UINT(FIELD_BLOCK_Y), UINT(FIELD_BLOCK_Z), UINT(FIELD_SHARED_BYTES), STREAM
#define COPY       PTR(FIELD_DST), PTR(FIELD_SRC), BYTES
#define COPY_2D    SKIP, BYTES_AT(112), BYTES_AT(120)
#define COPY_3D    SKIP, BYTES_AT(176), BYTES_AT(184), BYTES_AT(192)
#define COPY_PEER  PTR(FIELD_DST), SKIP, PTR(FIELD_SRC), SKIP, BYTES
#define BATCH      SKIP, SKIP, SKIP, SIZE(FIELD_COUNT), SKIP, SKIP, SKIP
#define FILL(size) PTR(FIELD_PTR), NARROW(FIELD_VALUE, size), BYTES, CONSTANT(FIELD_BYTES, size)
#define FILL_2D(size) PTR(FIELD_PTR), SKIP, NARROW(FIELD_VALUE, size), BYTES, BYTES, CONSTANT(FIELD_BYTES, size)
#define TO_ARRAY   PTR(FIELD_DST), SKIP, PTR(FIELD_SRC), BYTES
#define FROM_ARRAY PTR(FIELD_DST), PTR(FIELD_SRC), SKIP, BYTES
#define CONTEXT    PTR(FIELD_CONTEXT)
#define DEVICE     INT(FIELD_DEVICE)

static const struct api_function functions[] = {
	LAUNCH("cuLaunchKernel", KERNEL),
	LAUNCH("cuLaunchCooperativeKernel", KERNEL),
	LAUNCH("cuLaunchKernelEx", LAUNCH_CONFIG(4), PTR(FIELD_FUNCTION)),
	HANDLE("cuModuleGetFunction", CUDA_NAMES, PTR(FIELD_MODULE), TEXT(FIELD_SYMBOL)),
	HANDLE("cuLibraryGetKernel", CUDA_NAMES, PTR(FIELD_MODULE), TEXT(FIELD_SYMBOL)),
	HANDLE("cuKernelGetFunction", CUDA_ALIASES, PTR(CUDA_SAME)),
	RARE("cuModuleLoad",           CATEGORY_MODULE, OUT_PTR(FIELD_MODULE), TEXT(FIELD_PATH)),
	RARE("cuModuleLoadData",       CATEGORY_MODULE, OUT_PTR(FIELD_MODULE)),
	RARE("cuModuleLoadDataEx",     CATEGORY_MODULE, OUT_PTR(FIELD_MODULE)),
	RARE("cuModuleLoadFatBinary",  CATEGORY_MODULE, OUT_PTR(FIELD_MODULE)),
	RARE("cuModuleUnload",         CATEGORY_MODULE, PTR(FIELD_MODULE)),
	RARE("cuLibraryLoadData",      CATEGORY_MODULE, OUT_PTR(FIELD_MODULE)),
	RARE("cuLibraryLoadFromFile",  CATEGORY_MODULE, OUT_PTR(FIELD_MODULE), TEXT(FIELD_PATH)),
	RARE("cuLibraryUnload",        CATEGORY_MODULE, PTR(FIELD_MODULE)),
	RARE("cuLinkComplete",         CATEGORY_MODULE, NOTHING),

	WAIT("cuGraphLaunch",          CATEGORY_GRAPH, PTR(FIELD_GRAPH), STREAM),
	RARE("cuGraphUpload",          CATEGORY_GRAPH, PTR(FIELD_GRAPH), STREAM),
	RARE("cuGraphInstantiate_v2",  CATEGORY_GRAPH, OUT_PTR(FIELD_GRAPH), PTR(FIELD_TEMPLATE)),
	RARE("cuGraphInstantiateWithFlags", CATEGORY_GRAPH, OUT_PTR(FIELD_GRAPH), PTR(FIELD_TEMPLATE)),
	RARE("cuGraphInstantiateWithParams", CATEGORY_GRAPH, OUT_PTR(FIELD_GRAPH), PTR(FIELD_TEMPLATE)),
	RARE("cuGraphExecUpdate",      CATEGORY_GRAPH, PTR(FIELD_GRAPH), PTR(FIELD_TEMPLATE)),
	RARE("cuGraphExecUpdate_v2",   CATEGORY_GRAPH, PTR(FIELD_GRAPH), PTR(FIELD_TEMPLATE)),
	RARE("cuGraphExecDestroy",     CATEGORY_GRAPH, PTR(FIELD_GRAPH)),
	RARE("cuStreamBeginCapture_v2", CATEGORY_GRAPH, STREAM),
	RARE("cuStreamBeginCaptureToGraph", CATEGORY_GRAPH, STREAM, PTR(FIELD_TEMPLATE)),
	RARE("cuStreamEndCapture",     CATEGORY_GRAPH, STREAM, OUT_PTR(FIELD_TEMPLATE)),

	WAIT("cuMemcpy",               CATEGORY_COPY, COPY, GOES(EITHER_WAY)),
	HOT("cuMemcpyAsync",           CATEGORY_COPY, COPY, STREAM, GOES(EITHER_WAY)),
	WAIT("cuMemcpyHtoD_v2",        CATEGORY_COPY, COPY, GOES(HOST_TO_DEVICE)),
	HOT("cuMemcpyHtoDAsync_v2",    CATEGORY_COPY, COPY, STREAM, GOES(HOST_TO_DEVICE)),
	WAIT("cuMemcpyDtoH_v2",        CATEGORY_COPY, COPY, GOES(DEVICE_TO_HOST)),
	HOT("cuMemcpyDtoHAsync_v2",    CATEGORY_COPY, COPY, STREAM, GOES(DEVICE_TO_HOST)),
	WAIT("cuMemcpyDtoD_v2",        CATEGORY_COPY, COPY, GOES(DEVICE_TO_DEVICE)),
	HOT("cuMemcpyDtoDAsync_v2",    CATEGORY_COPY, COPY, STREAM, GOES(DEVICE_TO_DEVICE)),
	WAIT("cuMemcpyPeer",           CATEGORY_COPY, COPY_PEER, GOES(DEVICE_TO_DEVICE)),
	HOT("cuMemcpyPeerAsync",       CATEGORY_COPY, COPY_PEER, STREAM, GOES(DEVICE_TO_DEVICE)),
	WAIT("cuMemcpy2D_v2",          CATEGORY_COPY, COPY_2D),
	WAIT("cuMemcpy2DUnaligned_v2", CATEGORY_COPY, COPY_2D),
	HOT("cuMemcpy2DAsync_v2",      CATEGORY_COPY, COPY_2D, STREAM),
	WAIT("cuMemcpy3D_v2",          CATEGORY_COPY, COPY_3D),
	HOT("cuMemcpy3DAsync_v2",      CATEGORY_COPY, COPY_3D, STREAM),
	HOT("cuMemcpyBatchAsync",      CATEGORY_COPY, BATCH, SKIP, STREAM),
	HOT("cuMemcpyBatchAsync_v2",   CATEGORY_COPY, BATCH, STREAM),
	WAIT("cuMemcpy3DPeer",         CATEGORY_COPY, COPY_3D, GOES(DEVICE_TO_DEVICE)),
	HOT("cuMemcpy3DPeerAsync",     CATEGORY_COPY, COPY_3D, STREAM, GOES(DEVICE_TO_DEVICE)),
	HOT("cuMemcpy3DBatchAsync",    CATEGORY_COPY, SIZE(FIELD_COUNT), SKIP, SKIP, SKIP, STREAM),
	HOT("cuMemcpy3DBatchAsync_v2", CATEGORY_COPY, SIZE(FIELD_COUNT), SKIP, SKIP, STREAM),
	HOT("cuMemcpyWithAttributesAsync",   CATEGORY_COPY, COPY, SKIP, STREAM, GOES(EITHER_WAY)),
	HOT("cuMemcpy3DWithAttributesAsync", CATEGORY_COPY, SKIP, SKIP, STREAM),
	WAIT("cuMemcpyHtoA_v2",        CATEGORY_COPY, TO_ARRAY, GOES(HOST_TO_DEVICE)),
	HOT("cuMemcpyHtoAAsync_v2",    CATEGORY_COPY, TO_ARRAY, STREAM, GOES(HOST_TO_DEVICE)),
	WAIT("cuMemcpyAtoH_v2",        CATEGORY_COPY, FROM_ARRAY, GOES(DEVICE_TO_HOST)),
	HOT("cuMemcpyAtoHAsync_v2",    CATEGORY_COPY, FROM_ARRAY, STREAM, GOES(DEVICE_TO_HOST)),
	WAIT("cuMemcpyDtoA_v2",        CATEGORY_COPY, TO_ARRAY, GOES(DEVICE_TO_DEVICE)),
	WAIT("cuMemcpyAtoD_v2",        CATEGORY_COPY, FROM_ARRAY, GOES(DEVICE_TO_DEVICE)),
	WAIT("cuMemcpyAtoA_v2",        CATEGORY_COPY, PTR(FIELD_DST), SKIP, PTR(FIELD_SRC), SKIP, BYTES, GOES(DEVICE_TO_DEVICE)),

	HOT("cuMemsetD8_v2",           CATEGORY_MEMSET, FILL(1)),
	HOT("cuMemsetD16_v2",          CATEGORY_MEMSET, FILL(2)),
	HOT("cuMemsetD32_v2",          CATEGORY_MEMSET, FILL(4)),
	HOT("cuMemsetD8Async",         CATEGORY_MEMSET, FILL(1), STREAM),
	HOT("cuMemsetD16Async",        CATEGORY_MEMSET, FILL(2), STREAM),
	HOT("cuMemsetD32Async",        CATEGORY_MEMSET, FILL(4), STREAM),
	HOT("cuMemsetD2D8_v2",         CATEGORY_MEMSET, FILL_2D(1)),
	HOT("cuMemsetD2D16_v2",        CATEGORY_MEMSET, FILL_2D(2)),
	HOT("cuMemsetD2D32_v2",        CATEGORY_MEMSET, FILL_2D(4)),
	HOT("cuMemsetD2D8Async",       CATEGORY_MEMSET, FILL_2D(1), STREAM),
	HOT("cuMemsetD2D16Async",      CATEGORY_MEMSET, FILL_2D(2), STREAM),
	HOT("cuMemsetD2D32Async",      CATEGORY_MEMSET, FILL_2D(4), STREAM),

	RARE("cuMemAlloc_v2",          CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, MEMORY(ON_DEVICE)),
	RARE("cuMemAllocPitch_v2",     CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), SKIP, BYTES, BYTES, MEMORY(ON_DEVICE)),
	RARE("cuMemAllocManaged",      CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, FLAGS, MEMORY(MANAGED)),
	RARE("cuMemAllocHost_v2",      CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, MEMORY(ON_HOST)),
	RARE("cuMemHostAlloc",         CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, FLAGS, MEMORY(ON_HOST)),
	HOT("cuMemAllocAsync",         CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, STREAM, MEMORY(ON_DEVICE)),
	HOT("cuMemAllocFromPoolAsync", CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, PTR(FIELD_POOL), STREAM, MEMORY(ON_DEVICE)),
	RARE("cuMemCreate",            CATEGORY_ALLOC, OUT_PTR(FIELD_HANDLE), BYTES, MEMORY(ON_DEVICE)),
	RARE("cuMemFree_v2",           CATEGORY_FREE, PTR(FIELD_PTR), MEMORY(ON_DEVICE)),
	RARE("cuMemFreeHost",          CATEGORY_FREE, PTR(FIELD_PTR), MEMORY(ON_HOST)),
	HOT("cuMemFreeAsync",          CATEGORY_FREE, PTR(FIELD_PTR), STREAM, MEMORY(ON_DEVICE)),
	RARE("cuMemRelease",           CATEGORY_FREE, PTR(FIELD_HANDLE), MEMORY(ON_DEVICE)),
	RARE("cuMemAddressReserve",    CATEGORY_MEMORY, OUT_PTR(FIELD_PTR), BYTES),
	RARE("cuMemAddressFree",       CATEGORY_MEMORY, PTR(FIELD_PTR), BYTES),
	RARE("cuMemMap",               CATEGORY_MEMORY, PTR(FIELD_PTR), BYTES, SKIP, PTR(FIELD_HANDLE)),
	RARE("cuMemUnmap",             CATEGORY_MEMORY, PTR(FIELD_PTR), BYTES),
	RARE("cuMemSetAccess",         CATEGORY_MEMORY, PTR(FIELD_PTR), BYTES),
	RARE("cuMemImportFromShareableHandle", CATEGORY_MEMORY, OUT_PTR(FIELD_HANDLE)),
	RARE("cuMemHostRegister_v2",   CATEGORY_MEMORY, PTR(FIELD_PTR), BYTES, FLAGS),
	RARE("cuMemHostUnregister",    CATEGORY_MEMORY, PTR(FIELD_PTR)),

	WAIT("cuCtxSynchronize",       CATEGORY_SYNC, NOTHING),
	WAIT("cuCtxSynchronize_v2",    CATEGORY_SYNC, CONTEXT),
	WAIT("cuStreamSynchronize",    CATEGORY_SYNC, STREAM),
	WAIT("cuEventSynchronize",     CATEGORY_SYNC, EVENT),

	RARE("cuStreamCreate",         CATEGORY_STREAM, OUT_PTR(FIELD_STREAM), FLAGS),
	RARE("cuStreamCreateWithPriority", CATEGORY_STREAM, OUT_PTR(FIELD_STREAM), FLAGS, INT(FIELD_PRIORITY)),
	RARE("cuStreamDestroy_v2",     CATEGORY_STREAM, STREAM),
	HOT("cuStreamWaitEvent",       CATEGORY_STREAM, STREAM, EVENT, FLAGS),
	HOT("cuLaunchHostFunc",        CATEGORY_STREAM, STREAM, PTR(FIELD_FUNCTION)),

	HOT("cuEventCreate",           CATEGORY_EVENT, OUT_PTR(FIELD_EVENT), FLAGS),
	HOT("cuEventRecord",           CATEGORY_EVENT, EVENT, STREAM),
	HOT("cuEventRecordWithFlags",  CATEGORY_EVENT, EVENT, STREAM, FLAGS),
	HOT("cuEventDestroy_v2",       CATEGORY_EVENT, EVENT),

	RARE("cuCtxCreate_v2",         CATEGORY_CONTEXT, OUT_PTR(FIELD_CONTEXT), FLAGS, DEVICE),
	RARE("cuCtxCreate_v3",         CATEGORY_CONTEXT, OUT_PTR(FIELD_CONTEXT), SKIP, SKIP, FLAGS, DEVICE),
	RARE("cuCtxCreate_v4",         CATEGORY_CONTEXT, OUT_PTR(FIELD_CONTEXT), SKIP, FLAGS, DEVICE),
	RARE("cuCtxDestroy_v2",        CATEGORY_CONTEXT, CONTEXT),
	HOT("cuCtxSetCurrent",         CATEGORY_CONTEXT, CONTEXT),
	RARE("cuCtxEnablePeerAccess",  CATEGORY_CONTEXT, CONTEXT, FLAGS),
	RARE("cuDevicePrimaryCtxRetain",     CATEGORY_CONTEXT, OUT_PTR(FIELD_CONTEXT), DEVICE),
	RARE("cuDevicePrimaryCtxRelease_v2", CATEGORY_CONTEXT, DEVICE),
	RARE("cuDevicePrimaryCtxReset_v2",   CATEGORY_CONTEXT, DEVICE),
	RARE("cuInit",                 CATEGORY_INIT, FLAGS),
	PROFILER("cuProfilerStart",        CUDA_PROFILER_START),
	PROFILER("cuProfilerStop",         CUDA_PROFILER_STOP),
};

static const struct api_function polls[] = {
	HOT("cuCtxGetCurrent",         CATEGORY_POLL, OUT_PTR(FIELD_CONTEXT)),
	HOT("cuCtxGetDevice",          CATEGORY_POLL, SKIP, OUT_MEMBER(FIELD_DEVICE, VALUE_INT, 4, 0)),
	HOT("cuCtxGetDevice_v2",       CATEGORY_POLL, SKIP, OUT_MEMBER(FIELD_DEVICE, VALUE_INT, 4, 0)),
	HOT("cuEventQuery",            CATEGORY_POLL, EVENT),
	HOT("cuStreamQuery",           CATEGORY_POLL, STREAM),
	HOT("cuStreamIsCapturing",     CATEGORY_POLL, STREAM),
	HOT("cuDeviceGetAttribute",    CATEGORY_POLL, SKIP, INT(FIELD_ATTRIBUTE), DEVICE),
	HOT("cuMemGetInfo_v2",         CATEGORY_POLL, SKIP, OUT_MEMBER(FIELD_FREE_BYTES, VALUE_UINT, 8, 0)),
};
/* clang-format on */

static const char *const libraries[] = { "libcuda.so.1", NULL };

const struct api_table cuda_driver_table = {
	.source = SOURCE_CUDA_DRIVER,
	.flags = API_MARKS_GPU_JOB | API_BRIEF_WHEN_NESTED,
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
