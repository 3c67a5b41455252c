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
	CUDA_LAUNCHES = 1, /* the kernel that "function" stands for */
	CUDA_NAMES,	   /* "function" is from now on the kernel called "symbol" */
	CUDA_ALIASES,	   /* "function" is from now on the same kernel as ".same" */
};

extern const struct enum_name cuda_runtime_results[], cuda_driver_results[];
extern const struct enum_name cuda_directions[], cuda_memories[];

void cuda_inspect(struct binary *binary, struct api_library *library);

/* clang-format off */
#define RARE(symbol, category, ...) { symbol, category, GROUP_RARE, END_RETURN, { __VA_ARGS__ } }
#define WAIT(symbol, category, ...) { symbol, category, GROUP_WAIT, END_RETURN, { __VA_ARGS__ } }
#define HOT(symbol, category, ...)  { symbol, category, GROUP_HOT, END_RETURN, { __VA_ARGS__ } }
#define LAUNCH(symbol, ...) \
	{ symbol, "launch", GROUP_HOT, END_RETURN, { COMPUTED("kernel", VALUE_TEXT), __VA_ARGS__, \
	  COMPUTED("kernel_from_caller", VALUE_BOOL), CALLER(".caller") }, NULL, CUDA_LAUNCHES }
#define HANDLE(symbol, tag, ...) \
	{ symbol, "module", GROUP_RARE, END_RETURN, { OUT_PTR("function"), __VA_ARGS__ }, NULL, tag }

#define NOTHING          { PARAM_END }
#define STREAM           PTR("stream")
#define EVENT            PTR("event")
#define BYTES            SIZE("bytes")
#define FLAGS            UINT("flags")
#define MEMORY(where)    CONSTANT_ENUM("memory", cuda_memories, where)
#define GOES(way)        CONSTANT_ENUM("direction", cuda_directions, way)
#define BYTES_AT(offset) MEMBER("bytes", VALUE_UINT, 8, offset)

/* cudaLaunchConfig_t and CUlaunchConfig differ only in the size of shared_bytes. */
#define LAUNCH_CONFIG(shared_size) SKIP, \
	MEMBER("grid_x", VALUE_UINT, 4, 0), MEMBER("grid_y", VALUE_UINT, 4, 4), \
	MEMBER("grid_z", VALUE_UINT, 4, 8), MEMBER("block_x", VALUE_UINT, 4, 12), \
	MEMBER("block_y", VALUE_UINT, 4, 16), MEMBER("block_z", VALUE_UINT, 4, 20), \
	MEMBER("shared_bytes", VALUE_UINT, shared_size, 24), MEMBER("stream", VALUE_HEX, 8, 32)
/* clang-format on */
