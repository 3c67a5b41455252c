/* What the CUDA runtime's and driver's tables have in common with each other and their module. */
#pragma once

#include "probes/api.h"

/* As enum cudaMemcpyKind. */
enum {
	HOST_TO_HOST,
	HOST_TO_DEVICE,
	DEVICE_TO_HOST,
	DEVICE_TO_DEVICE,
	EITHER_WAY
};
enum {
	ON_DEVICE,
	ON_HOST,
	MANAGED
};

enum cuda_tag {
	CUDA_LAUNCHES = 1, /* the kernel that FIELD_FUNCTION stands for */
	CUDA_NAMES,	   /* FIELD_FUNCTION is from now on the kernel called FIELD_SYMBOL */
	CUDA_ALIASES,	   /* FIELD_FUNCTION is from now on the same kernel as CUDA_SAME */
	CUDA_PROFILER_START,
	CUDA_PROFILER_STOP,
	CUDA_EXPLAINS, /* the program asks for the text of the error CUDA_ERROR */
};

#define CUDA_CALLER PRIVATE_FIELD(0)
#define CUDA_SAME PRIVATE_FIELD(1)
#define CUDA_ERROR PRIVATE_FIELD(0)

extern const struct api_table cuda_runtime_table, cuda_driver_table, cuda_runtime_poll_table,
	cuda_driver_poll_table;
extern const struct enum_name cuda_runtime_results[], cuda_driver_results[];
extern const struct enum_name cuda_directions[], cuda_memories[];

void cuda_inspect(struct binary *binary, struct api_library *library);

/* clang-format off */
#define RARE(symbol, category, ...) { symbol, category, GROUP_RARE, END_RETURN, { __VA_ARGS__ } }
#define WAIT(symbol, category, ...) { symbol, category, GROUP_WAIT, END_RETURN, { __VA_ARGS__ } }
#define HOT(symbol, category, ...)  { symbol, category, GROUP_HOT, END_RETURN, { __VA_ARGS__ } }
#define LAUNCH(symbol, ...) \
	{ symbol, CATEGORY_LAUNCH, GROUP_HOT, END_RETURN, { COMPUTED(FIELD_KERNEL, VALUE_TEXT), __VA_ARGS__, \
	  COMPUTED(FIELD_KERNEL_FROM_CALLER, VALUE_BOOL), CALLER(CUDA_CALLER) }, NULL, CUDA_LAUNCHES }
#define HANDLE(symbol, tag, ...) \
	{ symbol, CATEGORY_MODULE, GROUP_RARE, END_RETURN, { OUT_PTR(FIELD_FUNCTION), __VA_ARGS__ }, NULL, tag }
#define PROFILER(symbol, tag) { symbol, CATEGORY_PROFILER, GROUP_RARE, END_RETURN, { NOTHING }, NULL, tag }

#define NOTHING          { PARAM_END }
#define STREAM           PTR(FIELD_STREAM)
#define EVENT            PTR(FIELD_EVENT)
#define BYTES            SIZE(FIELD_BYTES)
#define FLAGS            UINT(FIELD_FLAGS)
#define MEMORY(where)    CONSTANT_ENUM(FIELD_MEMORY, cuda_memories, where)
#define GOES(way)        CONSTANT_ENUM(FIELD_DIRECTION, cuda_directions, way)
#define BYTES_AT(offset) MEMBER(FIELD_BYTES, VALUE_UINT, 8, offset)

/* cudaLaunchConfig_t and CUlaunchConfig differ only in the size of shared_bytes. */
#define LAUNCH_CONFIG(shared_size) SKIP, \
	MEMBER(FIELD_GRID_X, VALUE_UINT, 4, 0), MEMBER(FIELD_GRID_Y, VALUE_UINT, 4, 4), \
	MEMBER(FIELD_GRID_Z, VALUE_UINT, 4, 8), MEMBER(FIELD_BLOCK_X, VALUE_UINT, 4, 12), \
	MEMBER(FIELD_BLOCK_Y, VALUE_UINT, 4, 16), MEMBER(FIELD_BLOCK_Z, VALUE_UINT, 4, 20), \
	MEMBER(FIELD_SHARED_BYTES, VALUE_UINT, shared_size, 24), MEMBER(FIELD_STREAM, VALUE_HEX, 8, 32)
/* clang-format on */
