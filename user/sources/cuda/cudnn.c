/* The convolutions and graph executions of cuDNN. */
#include <elf.h>

#include "base/text.h"
#include "sources/registry.h"
#include "target/binary.h"

/* clang-format off */
/* Release 9 renumbered the failures: these are its numbers, which release 8 never returns. */
static const struct enum_name results[] = {
	{ 0, "CUDNN_STATUS_SUCCESS" },
	{ 1001, "CUDNN_STATUS_NOT_INITIALIZED" },
	{ 1002, "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH" },
	{ 1008, "CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED" },
	{ 2000, "CUDNN_STATUS_BAD_PARAM" },
	{ 2002, "CUDNN_STATUS_BAD_PARAM_NULL_POINTER" },
	{ 2003, "CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER" },
	{ 2004, "CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED" },
	{ 2006, "CUDNN_STATUS_BAD_PARAM_SIZE_INSUFFICIENT" },
	{ 2007, "CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH" },
	{ 2008, "CUDNN_STATUS_BAD_PARAM_SHAPE_MISMATCH" },
	{ 3000, "CUDNN_STATUS_NOT_SUPPORTED" },
	{ 3007, "CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH" },
	{ 4000, "CUDNN_STATUS_INTERNAL_ERROR" },
	{ 4003, "CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED" },
	{ 4004, "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED" },
	{ 5000, "CUDNN_STATUS_EXECUTION_FAILED" },
	{ 5001, "CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER" },
	{ 5002, "CUDNN_STATUS_EXECUTION_FAILED_CUBLAS" },
	{ 5003, "CUDNN_STATUS_EXECUTION_FAILED_CUDART" },
	{ 0 },
};

/* The handle, alpha, two operands with their descriptors and the convolution's come first. */
#define CONVOLUTION(symbol) \
	{ symbol, CATEGORY_CONVOLUTION, GROUP_HOT, END_RETURN, \
	  { SKIP, SKIP, SKIP, SKIP, SKIP, SKIP, SKIP, INT(FIELD_ALGO), SKIP, SIZE(FIELD_WORKSPACE_BYTES) } }

static const struct api_function functions[] = {
	CONVOLUTION("cudnnConvolutionForward"),
	CONVOLUTION("cudnnConvolutionBackwardData"),
	CONVOLUTION("cudnnConvolutionBackwardFilter"),
	CONVOLUTION("cudnnConvolutionBiasActivationForward"),
	{ "cudnnBackendExecute", CATEGORY_EXECUTE, GROUP_HOT, END_RETURN, { SKIP, PTR(FIELD_PLAN) } },
};
/* clang-format on */

/*
 * Since release 8, libcudnn.so only loads its parts and jumps to their functions of the same name.
 */
static void note_name(void *context, const char *soname)
{
	struct api_library *library = context;

	library->forwards = text_starts_with(soname, "libcudnn.so");
}

static void inspect(struct binary *binary, struct api_library *library)
{
	binary_each_dynamic(binary, DT_SONAME, note_name, library);
}

static const struct api_table cudnn_table = {
	.source = SOURCE_CUDNN,
	API_FUNCTIONS(functions),
	.results = results,
	.libraries = (const char *const[]){ "libcudnn.so*", NULL },
	.companions = (const char *const[]){ "libcudnn_cnn*.so*", "libcudnn_graph.so*", NULL },
	.device = "/proc/driver/nvidia",
	.inspect = inspect,
};

const struct source cudnn_source = { "cudnn", .tables = { &cudnn_table } };
