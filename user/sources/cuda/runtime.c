/*
 * The CUDA runtime, versions 11 to 13. Where a version changed a function's later parameters but
 * not its symbol, the first row stops before them: a static runtime does not say which version it
 * is.
 */
#include "sources/cuda/cuda.h"

/* clang-format off */
#define KERNEL    PTR(FIELD_FUNCTION), DIM3(FIELD_GRID_X), DIM3(FIELD_BLOCK_X), SKIP, SIZE(FIELD_SHARED_BYTES), STREAM
#define DIRECTION ENUM(FIELD_DIRECTION, cuda_directions)
#define COPY      PTR(FIELD_DST), PTR(FIELD_SRC), BYTES, DIRECTION
#define COPY_2D   PTR(FIELD_DST), SKIP, PTR(FIELD_SRC), SKIP, BYTES, BYTES, DIRECTION
#define COPY_3D   SKIP, BYTES_AT(128), BYTES_AT(136), BYTES_AT(144), \
		  MEMBER_ENUM(FIELD_DIRECTION, cuda_directions, 152)
#define COPY_NAME PTR(FIELD_DST), PTR(FIELD_SRC), BYTES, SKIP, DIRECTION
#define BATCH     SKIP, SKIP, SKIP, SIZE(FIELD_COUNT)
#define HOT_IN(major, symbol, category, ...) \
	{ symbol, category, GROUP_HOT, END_RETURN, { __VA_ARGS__ }, NULL, 0, major }
#define COPY_PEER PTR(FIELD_DST), INT(FIELD_DST_DEVICE), PTR(FIELD_SRC), INT(FIELD_SRC_DEVICE), BYTES
#define PEER_3D   SKIP, BYTES_AT(144), BYTES_AT(152), BYTES_AT(160)
#define ARRAY(field) PTR(field), SKIP, SKIP
#define TO_ARRAY      ARRAY(FIELD_DST), PTR(FIELD_SRC), BYTES, DIRECTION
#define FROM_ARRAY    PTR(FIELD_DST), ARRAY(FIELD_SRC), BYTES, DIRECTION
#define TO_ARRAY_2D   ARRAY(FIELD_DST), PTR(FIELD_SRC), SKIP, BYTES, BYTES, DIRECTION
#define FROM_ARRAY_2D PTR(FIELD_DST), SKIP, ARRAY(FIELD_SRC), BYTES, BYTES, DIRECTION
/* A cudaPitchedPtr and a cudaExtent, by value. */
#define FILL_3D   SKIP_BLOCK(32), INT(FIELD_VALUE), SKIP_BLOCK(24)

static const struct api_function functions[] = {
	/* <<<>>> may call __cudaLaunchKernel, which only jumps to cudaLaunchKernel. */
	LAUNCH("cudaLaunchKernel", KERNEL),
	LAUNCH("cudaLaunchCooperativeKernel", KERNEL),
	LAUNCH("cudaLaunchKernelExC", LAUNCH_CONFIG(8), PTR(FIELD_FUNCTION)),
	HANDLE("__cudaGetKernel", CUDA_ALIASES, PTR(CUDA_SAME)),
	HANDLE("cudaGetKernel", CUDA_ALIASES, PTR(CUDA_SAME)),
	HANDLE("cudaGetFuncBySymbol", CUDA_ALIASES, PTR(CUDA_SAME)),
	HANDLE("cudaLibraryGetKernel", CUDA_NAMES, PTR(FIELD_MODULE), TEXT(FIELD_SYMBOL)),
	RARE("cudaLibraryLoadData",      CATEGORY_MODULE, OUT_PTR(FIELD_MODULE)),
	RARE("cudaLibraryUnload",        CATEGORY_MODULE, PTR(FIELD_MODULE)),

	WAIT("cudaGraphLaunch",          CATEGORY_GRAPH, PTR(FIELD_GRAPH), STREAM),
	RARE("cudaGraphUpload",          CATEGORY_GRAPH, PTR(FIELD_GRAPH), STREAM),
	RARE("cudaGraphInstantiate",     CATEGORY_GRAPH, OUT_PTR(FIELD_GRAPH), PTR(FIELD_TEMPLATE)),
	RARE("cudaGraphInstantiateWithFlags", CATEGORY_GRAPH, OUT_PTR(FIELD_GRAPH), PTR(FIELD_TEMPLATE)),
	RARE("cudaGraphInstantiateWithParams", CATEGORY_GRAPH, OUT_PTR(FIELD_GRAPH), PTR(FIELD_TEMPLATE)),
	RARE("cudaGraphExecUpdate",      CATEGORY_GRAPH, PTR(FIELD_GRAPH), PTR(FIELD_TEMPLATE)),
	RARE("cudaGraphExecDestroy",     CATEGORY_GRAPH, PTR(FIELD_GRAPH)),
	RARE("cudaStreamBeginCapture",   CATEGORY_GRAPH, STREAM),
	RARE("cudaStreamBeginCaptureToGraph", CATEGORY_GRAPH, STREAM, PTR(FIELD_TEMPLATE)),
	RARE("cudaStreamEndCapture",     CATEGORY_GRAPH, STREAM, OUT_PTR(FIELD_TEMPLATE)),

	WAIT("cudaMemcpy",               CATEGORY_COPY, COPY),
	HOT("cudaMemcpyAsync",           CATEGORY_COPY, COPY, STREAM),
	WAIT("cudaMemcpy2D",             CATEGORY_COPY, COPY_2D),
	HOT("cudaMemcpy2DAsync",         CATEGORY_COPY, COPY_2D, STREAM),
	WAIT("cudaMemcpy3D",             CATEGORY_COPY, COPY_3D),
	HOT("cudaMemcpy3DAsync",         CATEGORY_COPY, COPY_3D, STREAM),
	WAIT("cudaMemcpyToSymbol",       CATEGORY_COPY, COPY_NAME),
	HOT("cudaMemcpyToSymbolAsync",   CATEGORY_COPY, COPY_NAME, STREAM),
	WAIT("cudaMemcpyFromSymbol",     CATEGORY_COPY, COPY_NAME),
	HOT("cudaMemcpyFromSymbolAsync", CATEGORY_COPY, COPY_NAME, STREAM),
	WAIT("cudaMemcpyPeer",           CATEGORY_COPY, COPY_PEER, GOES(DEVICE_TO_DEVICE)),
	HOT("cudaMemcpyPeerAsync",       CATEGORY_COPY, COPY_PEER, STREAM, GOES(DEVICE_TO_DEVICE)),
	HOT("cudaMemcpyBatchAsync",      CATEGORY_COPY, BATCH),
	HOT_IN(12, "cudaMemcpyBatchAsync", CATEGORY_COPY, BATCH, SKIP, SKIP, SKIP, SKIP, STREAM),
	HOT_IN(13, "cudaMemcpyBatchAsync", CATEGORY_COPY, BATCH, SKIP, SKIP, SKIP, STREAM),
	WAIT("cudaMemcpy3DPeer",         CATEGORY_COPY, PEER_3D, GOES(DEVICE_TO_DEVICE)),
	HOT("cudaMemcpy3DPeerAsync",     CATEGORY_COPY, PEER_3D, STREAM, GOES(DEVICE_TO_DEVICE)),
	HOT("cudaMemcpy3DBatchAsync",    CATEGORY_COPY, SIZE(FIELD_COUNT)),
	HOT_IN(12, "cudaMemcpy3DBatchAsync", CATEGORY_COPY, SIZE(FIELD_COUNT), SKIP, SKIP, SKIP, STREAM),
	HOT_IN(13, "cudaMemcpy3DBatchAsync", CATEGORY_COPY, SIZE(FIELD_COUNT), SKIP, SKIP, STREAM),
	HOT("cudaMemcpyWithAttributesAsync",   CATEGORY_COPY, PTR(FIELD_DST), PTR(FIELD_SRC), BYTES, SKIP, STREAM, GOES(EITHER_WAY)),
	HOT("cudaMemcpy3DWithAttributesAsync", CATEGORY_COPY, SKIP, SKIP, STREAM),
	WAIT("cudaMemcpyToArray",        CATEGORY_COPY, TO_ARRAY),
	HOT("cudaMemcpyToArrayAsync",    CATEGORY_COPY, TO_ARRAY, STREAM),
	WAIT("cudaMemcpyFromArray",      CATEGORY_COPY, FROM_ARRAY),
	HOT("cudaMemcpyFromArrayAsync",  CATEGORY_COPY, FROM_ARRAY, STREAM),
	WAIT("cudaMemcpyArrayToArray",   CATEGORY_COPY, ARRAY(FIELD_DST), ARRAY(FIELD_SRC), BYTES, DIRECTION),
	WAIT("cudaMemcpy2DToArray",      CATEGORY_COPY, TO_ARRAY_2D),
	HOT("cudaMemcpy2DToArrayAsync",  CATEGORY_COPY, TO_ARRAY_2D, STREAM),
	WAIT("cudaMemcpy2DFromArray",    CATEGORY_COPY, FROM_ARRAY_2D),
	HOT("cudaMemcpy2DFromArrayAsync", CATEGORY_COPY, FROM_ARRAY_2D, STREAM),
	WAIT("cudaMemcpy2DArrayToArray", CATEGORY_COPY, ARRAY(FIELD_DST), ARRAY(FIELD_SRC), BYTES, BYTES, DIRECTION),

	HOT("cudaMemset",                CATEGORY_MEMSET, PTR(FIELD_PTR), INT(FIELD_VALUE), BYTES),
	HOT("cudaMemsetAsync",           CATEGORY_MEMSET, PTR(FIELD_PTR), INT(FIELD_VALUE), BYTES, STREAM),
	HOT("cudaMemset2D",              CATEGORY_MEMSET, PTR(FIELD_PTR), SKIP, INT(FIELD_VALUE), BYTES, BYTES),
	HOT("cudaMemset2DAsync",         CATEGORY_MEMSET, PTR(FIELD_PTR), SKIP, INT(FIELD_VALUE), BYTES, BYTES, STREAM),
	HOT("cudaMemset3D",              CATEGORY_MEMSET, FILL_3D),
	HOT("cudaMemset3DAsync",         CATEGORY_MEMSET, FILL_3D, STREAM),

	RARE("cudaMalloc",               CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, MEMORY(ON_DEVICE)),
	RARE("cudaMallocPitch",          CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), SKIP, BYTES, BYTES, MEMORY(ON_DEVICE)),
	RARE("cudaMallocManaged",        CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, FLAGS, MEMORY(MANAGED)),
	RARE("cudaMallocHost",           CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, MEMORY(ON_HOST)),
	RARE("cudaHostAlloc",            CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, FLAGS, MEMORY(ON_HOST)),
	HOT("cudaMallocAsync",           CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, STREAM, MEMORY(ON_DEVICE)),
	HOT("cudaMallocFromPoolAsync",   CATEGORY_ALLOC, OUT_PTR(FIELD_PTR), BYTES, PTR(FIELD_POOL), STREAM, MEMORY(ON_DEVICE)),
	RARE("cudaFree",                 CATEGORY_FREE, PTR(FIELD_PTR), MEMORY(ON_DEVICE)),
	RARE("cudaFreeHost",             CATEGORY_FREE, PTR(FIELD_PTR), MEMORY(ON_HOST)),
	HOT("cudaFreeAsync",             CATEGORY_FREE, PTR(FIELD_PTR), STREAM, MEMORY(ON_DEVICE)),
	RARE("cudaHostRegister",         CATEGORY_MEMORY, PTR(FIELD_PTR), BYTES, FLAGS),
	RARE("cudaHostUnregister",       CATEGORY_MEMORY, PTR(FIELD_PTR)),
	HOT("cudaMemPrefetchAsync",      CATEGORY_MEMORY, PTR(FIELD_PTR), BYTES),
	HOT_IN(11, "cudaMemPrefetchAsync", CATEGORY_MEMORY, PTR(FIELD_PTR), BYTES, SKIP, STREAM),
	HOT_IN(12, "cudaMemPrefetchAsync", CATEGORY_MEMORY, PTR(FIELD_PTR), BYTES, SKIP, STREAM),
	HOT_IN(13, "cudaMemPrefetchAsync", CATEGORY_MEMORY, PTR(FIELD_PTR), BYTES, SKIP, SKIP, STREAM),
	HOT("cudaMemPrefetchAsync_v2",   CATEGORY_MEMORY, PTR(FIELD_PTR), BYTES, SKIP, SKIP, STREAM),
	RARE("cudaMemPoolTrimTo",        CATEGORY_MEMORY, PTR(FIELD_POOL), BYTES),
	RARE("cudaIpcOpenMemHandle",     CATEGORY_MEMORY, OUT_PTR(FIELD_PTR)),
	RARE("cudaIpcCloseMemHandle",    CATEGORY_MEMORY, PTR(FIELD_PTR)),

	WAIT("cudaDeviceSynchronize",    CATEGORY_SYNC, NOTHING),
	WAIT("cudaStreamSynchronize",    CATEGORY_SYNC, STREAM),
	WAIT("cudaEventSynchronize",     CATEGORY_SYNC, EVENT),

	RARE("cudaStreamCreate",             CATEGORY_STREAM, OUT_PTR(FIELD_STREAM)),
	RARE("cudaStreamCreateWithFlags",    CATEGORY_STREAM, OUT_PTR(FIELD_STREAM), FLAGS),
	RARE("cudaStreamCreateWithPriority", CATEGORY_STREAM, OUT_PTR(FIELD_STREAM), FLAGS, INT(FIELD_PRIORITY)),
	RARE("cudaStreamDestroy",            CATEGORY_STREAM, STREAM),
	HOT("cudaStreamWaitEvent",           CATEGORY_STREAM, STREAM, EVENT, FLAGS),
	HOT("cudaLaunchHostFunc",            CATEGORY_STREAM, STREAM, PTR(FIELD_FUNCTION)),

	HOT("cudaEventCreate",           CATEGORY_EVENT, OUT_PTR(FIELD_EVENT)),
	HOT("cudaEventCreateWithFlags",  CATEGORY_EVENT, OUT_PTR(FIELD_EVENT), FLAGS),
	HOT("cudaEventRecord",           CATEGORY_EVENT, EVENT, STREAM),
	HOT("cudaEventRecordWithFlags",  CATEGORY_EVENT, EVENT, STREAM, FLAGS),
	HOT("cudaEventDestroy",          CATEGORY_EVENT, EVENT),

	HOT("cudaSetDevice",             CATEGORY_CONTEXT, INT(FIELD_DEVICE)),
	RARE("cudaSetDeviceFlags",       CATEGORY_CONTEXT, FLAGS),
	RARE("cudaDeviceReset",          CATEGORY_CONTEXT, NOTHING),
	RARE("cudaDeviceEnablePeerAccess", CATEGORY_CONTEXT, INT(FIELD_DEVICE), FLAGS),
	RARE("cudaInitDevice",           CATEGORY_INIT, INT(FIELD_DEVICE)),
	RARE("cudaGetDeviceCount",       CATEGORY_INIT, SKIP, OUT_MEMBER(FIELD_COUNT, VALUE_INT, 4, 0)),
	PROFILER("cudaProfilerStart",        CUDA_PROFILER_START),
	PROFILER("cudaProfilerStop",         CUDA_PROFILER_STOP),
	{ "cudaGetErrorString", CATEGORY_CONTEXT, GROUP_RARE, END_RETURN, { INT(CUDA_ERROR) },
	  "an unprobed CUDA call", CUDA_EXPLAINS },
};

static const struct api_function polls[] = {
	HOT("cudaGetDevice",             CATEGORY_POLL, SKIP, OUT_MEMBER(FIELD_DEVICE, VALUE_INT, 4, 0)),
	HOT("cudaGetLastError",          CATEGORY_POLL, NOTHING),
	HOT("cudaPeekAtLastError",       CATEGORY_POLL, NOTHING),
	HOT("cudaEventQuery",            CATEGORY_POLL, EVENT),
	HOT("cudaEventElapsedTime",      CATEGORY_POLL, NOTHING),
	HOT("cudaEventElapsedTime_v2",   CATEGORY_POLL, NOTHING),
	HOT("cudaStreamQuery",           CATEGORY_POLL, STREAM),
	HOT("cudaStreamIsCapturing",     CATEGORY_POLL, STREAM),
	HOT("cudaDeviceGetAttribute",    CATEGORY_POLL, SKIP, INT(FIELD_ATTRIBUTE), INT(FIELD_DEVICE)),
	HOT("cudaPointerGetAttributes",  CATEGORY_POLL, SKIP, PTR(FIELD_PTR)),
	HOT("cudaMemGetInfo",            CATEGORY_POLL, SKIP, OUT_MEMBER(FIELD_FREE_BYTES, VALUE_UINT, 8, 0)),
};
/* clang-format on */

static const char *const libraries[] = { "libcudart.so*", "libcudart-*.so*", NULL };

const struct api_table cuda_runtime_table = {
	.source = SOURCE_CUDA_RUNTIME,
	.flags = API_MARKS_GPU_JOB,
	API_FUNCTIONS(functions),
	.results = cuda_runtime_results,
	.libraries = libraries,
	.inspect = cuda_inspect,
};

const struct api_table cuda_runtime_poll_table = {
	.source = SOURCE_CUDA_POLL,
	API_FUNCTIONS(polls),
	.results = cuda_runtime_results,
	.libraries = libraries,
	.inspect = cuda_inspect,
};
