#include "state.h"

static _Thread_local cudaError_t last_error;

cudaError_t runtime_note(CUresult result)
{
	if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
		last_error = result;
	return result;
}

cudaError_t cudaGetLastError(void)
{
	cudaError_t error = last_error;

	last_error = cudaSuccess;
	return error;
}

cudaError_t cudaPeekAtLastError(void)
{
	return last_error;
}

const char *cudaGetErrorString(cudaError_t error)
{
	const char *text;

	cuGetErrorString(error, &text);
	return text;
}

const char *cudaGetErrorName(cudaError_t error)
{
	switch (error) {
	case cudaSuccess:
		return "cudaSuccess";
	case cudaErrorMemoryAllocation:
		return "cudaErrorMemoryAllocation";
	case CUDA_ERROR_ECC_UNCORRECTABLE:
		return "cudaErrorECCUncorrectable";
	case cudaErrorIllegalAddress:
		return "cudaErrorIllegalAddress";
	default:
		return "cudaErrorUnknown";
	}
}
