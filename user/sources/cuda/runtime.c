/*
 * The CUDA runtime, versions 11 to 13. Where a version changed a function's later parameters but
 * not its symbol, the first row stops before them: a static runtime does not say which version it
 * is.
 */
#include "sources/cuda/cuda.h"
#include "sources/sources.h"

/* clang-format off */
#define KERNEL    PTR("function"), DIM3("grid"), DIM3("block"), SKIP, SIZE("shared_bytes"), STREAM
#define DIRECTION ENUM("direction", cuda_directions)
#define COPY      PTR("dst"), PTR("src"), BYTES, DIRECTION
#define COPY_2D   PTR("dst"), SKIP, PTR("src"), SKIP, BYTES, BYTES, DIRECTION
#define COPY_3D   SKIP, BYTES_AT(128), BYTES_AT(136), BYTES_AT(144), \
		  MEMBER_ENUM("direction", cuda_directions, 152)
#define COPY_NAME PTR("dst"), PTR("src"), BYTES, SKIP, DIRECTION
#define BATCH     SKIP, SKIP, SKIP, SIZE("count")
#define HOT_IN(major, symbol, category, ...) \
	{ symbol, category, GROUP_HOT, END_RETURN, { __VA_ARGS__ }, NULL, 0, major }
#define COPY_PEER PTR("dst"), INT("dst_device"), PTR("src"), INT("src_device"), BYTES

static const struct api_function functions[] = {
	/* <<<>>> may call __cudaLaunchKernel, which only jumps to cudaLaunchKernel. */
	LAUNCH("cudaLaunchKernel", KERNEL),
	LAUNCH("cudaLaunchCooperativeKernel", KERNEL),
	LAUNCH("cudaLaunchKernelExC", LAUNCH_CONFIG(8), PTR("function")),
	HANDLE("__cudaGetKernel", CUDA_ALIASES, PTR(".same")),
	HANDLE("cudaGetKernel", CUDA_ALIASES, PTR(".same")),
	HANDLE("cudaGetFuncBySymbol", CUDA_ALIASES, PTR(".same")),
	HANDLE("cudaLibraryGetKernel", CUDA_NAMES, PTR("module"), TEXT("symbol")),
	RARE("cudaLibraryLoadData",      "module", OUT_PTR("module")),
	RARE("cudaLibraryUnload",        "module", PTR("module")),

	HOT("cudaGraphLaunch",           "graph", PTR("graph"), STREAM),
	RARE("cudaGraphUpload",          "graph", PTR("graph"), STREAM),
	RARE("cudaGraphInstantiate",     "graph", OUT_PTR("graph"), PTR("template")),
	RARE("cudaGraphInstantiateWithFlags", "graph", OUT_PTR("graph"), PTR("template")),
	RARE("cudaGraphExecUpdate",      "graph", PTR("graph"), PTR("template")),
	RARE("cudaGraphExecDestroy",     "graph", PTR("graph")),
	RARE("cudaStreamBeginCapture",   "graph", STREAM),
	RARE("cudaStreamEndCapture",     "graph", STREAM, OUT_PTR("template")),

	WAIT("cudaMemcpy",               "copy", COPY),
	HOT("cudaMemcpyAsync",           "copy", COPY, STREAM),
	WAIT("cudaMemcpy2D",             "copy", COPY_2D),
	HOT("cudaMemcpy2DAsync",         "copy", COPY_2D, STREAM),
	WAIT("cudaMemcpy3D",             "copy", COPY_3D),
	HOT("cudaMemcpy3DAsync",         "copy", COPY_3D, STREAM),
	WAIT("cudaMemcpyToSymbol",       "copy", COPY_NAME),
	HOT("cudaMemcpyToSymbolAsync",   "copy", COPY_NAME, STREAM),
	WAIT("cudaMemcpyFromSymbol",     "copy", COPY_NAME),
	HOT("cudaMemcpyFromSymbolAsync", "copy", COPY_NAME, STREAM),
	WAIT("cudaMemcpyPeer",           "copy", COPY_PEER, GOES(DEVICE_TO_DEVICE)),
	HOT("cudaMemcpyPeerAsync",       "copy", COPY_PEER, STREAM, GOES(DEVICE_TO_DEVICE)),
	HOT("cudaMemcpyBatchAsync",      "copy", BATCH),
	HOT_IN(12, "cudaMemcpyBatchAsync", "copy", BATCH, SKIP, SKIP, SKIP, SKIP, STREAM),
	HOT_IN(13, "cudaMemcpyBatchAsync", "copy", BATCH, SKIP, SKIP, SKIP, STREAM),

	HOT("cudaMemset",                "memset", PTR("ptr"), INT("value"), BYTES),
	HOT("cudaMemsetAsync",           "memset", PTR("ptr"), INT("value"), BYTES, STREAM),
	HOT("cudaMemset2D",              "memset", PTR("ptr"), SKIP, INT("value"), BYTES, BYTES),
	HOT("cudaMemset2DAsync",         "memset", PTR("ptr"), SKIP, INT("value"), BYTES, BYTES, STREAM),

	RARE("cudaMalloc",               "alloc", OUT_PTR("ptr"), BYTES, MEMORY(ON_DEVICE)),
	RARE("cudaMallocPitch",          "alloc", OUT_PTR("ptr"), SKIP, BYTES, BYTES, MEMORY(ON_DEVICE)),
	RARE("cudaMallocManaged",        "alloc", OUT_PTR("ptr"), BYTES, FLAGS, MEMORY(MANAGED)),
	RARE("cudaMallocHost",           "alloc", OUT_PTR("ptr"), BYTES, MEMORY(ON_HOST)),
	RARE("cudaHostAlloc",            "alloc", OUT_PTR("ptr"), BYTES, FLAGS, MEMORY(ON_HOST)),
	HOT("cudaMallocAsync",           "alloc", OUT_PTR("ptr"), BYTES, STREAM, MEMORY(ON_DEVICE)),
	HOT("cudaMallocFromPoolAsync",   "alloc", OUT_PTR("ptr"), BYTES, PTR("pool"), STREAM, MEMORY(ON_DEVICE)),
	RARE("cudaFree",                 "free", PTR("ptr"), MEMORY(ON_DEVICE)),
	RARE("cudaFreeHost",             "free", PTR("ptr"), MEMORY(ON_HOST)),
	HOT("cudaFreeAsync",             "free", PTR("ptr"), STREAM, MEMORY(ON_DEVICE)),
	RARE("cudaHostRegister",         "memory", PTR("ptr"), BYTES, FLAGS),
	RARE("cudaHostUnregister",       "memory", PTR("ptr")),
	HOT("cudaMemPrefetchAsync",      "memory", PTR("ptr"), BYTES),
	HOT_IN(11, "cudaMemPrefetchAsync", "memory", PTR("ptr"), BYTES, SKIP, STREAM),
	HOT_IN(12, "cudaMemPrefetchAsync", "memory", PTR("ptr"), BYTES, SKIP, STREAM),
	HOT_IN(13, "cudaMemPrefetchAsync", "memory", PTR("ptr"), BYTES, SKIP, SKIP, STREAM),
	HOT("cudaMemPrefetchAsync_v2",   "memory", PTR("ptr"), BYTES, SKIP, SKIP, STREAM),
	RARE("cudaMemPoolTrimTo",        "memory", PTR("pool"), BYTES),
	RARE("cudaIpcOpenMemHandle",     "memory", OUT_PTR("ptr")),
	RARE("cudaIpcCloseMemHandle",    "memory", PTR("ptr")),

	WAIT("cudaDeviceSynchronize",    "sync", NOTHING),
	WAIT("cudaStreamSynchronize",    "sync", STREAM),
	WAIT("cudaEventSynchronize",     "sync", EVENT),

	RARE("cudaStreamCreate",             "stream", OUT_PTR("stream")),
	RARE("cudaStreamCreateWithFlags",    "stream", OUT_PTR("stream"), FLAGS),
	RARE("cudaStreamCreateWithPriority", "stream", OUT_PTR("stream"), FLAGS, INT("priority")),
	RARE("cudaStreamDestroy",            "stream", STREAM),
	HOT("cudaStreamWaitEvent",           "stream", STREAM, EVENT, FLAGS),
	HOT("cudaLaunchHostFunc",            "stream", STREAM, PTR("function")),

	HOT("cudaEventCreate",           "event", OUT_PTR("event")),
	HOT("cudaEventCreateWithFlags",  "event", OUT_PTR("event"), FLAGS),
	HOT("cudaEventRecord",           "event", EVENT, STREAM),
	HOT("cudaEventRecordWithFlags",  "event", EVENT, STREAM, FLAGS),
	HOT("cudaEventDestroy",          "event", EVENT),

	HOT("cudaSetDevice",             "context", INT("device")),
	RARE("cudaSetDeviceFlags",       "context", FLAGS),
	RARE("cudaDeviceReset",          "context", NOTHING),
	RARE("cudaDeviceEnablePeerAccess", "context", INT("device"), FLAGS),
	RARE("cudaInitDevice",           "init", INT("device")),
	RARE("cudaGetDeviceCount",       "init", SKIP, OUT_MEMBER("count", VALUE_INT, 4, 0)),
	RARE("cudaProfilerStart",        "profiler", NOTHING),
	RARE("cudaProfilerStop",         "profiler", NOTHING),
};

static const struct api_function polls[] = {
	HOT("cudaGetDevice",             "poll", SKIP, OUT_MEMBER("device", VALUE_INT, 4, 0)),
	HOT("cudaGetLastError",          "poll", NOTHING),
	HOT("cudaPeekAtLastError",       "poll", NOTHING),
	HOT("cudaEventQuery",            "poll", EVENT),
	HOT("cudaEventElapsedTime",      "poll", NOTHING),
	HOT("cudaEventElapsedTime_v2",   "poll", NOTHING),
	HOT("cudaStreamQuery",           "poll", STREAM),
	HOT("cudaStreamIsCapturing",     "poll", STREAM),
	HOT("cudaDeviceGetAttribute",    "poll", SKIP, INT("attribute"), INT("device")),
	HOT("cudaPointerGetAttributes",  "poll", SKIP, PTR("ptr")),
	HOT("cudaMemGetInfo",            "poll", SKIP, OUT_MEMBER("free_bytes", VALUE_UINT, 8, 0)),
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
