/* A stand-in for libcublas. Parameters after the last one that it uses are left out. */
#include "common.h"
#include "product.h"

struct handle {
	CUstream stream;
	int math_mode, pointer_mode;
};

#define PRODUCT struct handle *handle, int transpose_a, int transpose_b, int m, int n

int cublasCreate_v2(struct handle **handle)
{
	*handle = sim_allocate(sizeof(**handle));
	return CUBLAS_STATUS_SUCCESS;
}

int cublasDestroy_v2(struct handle *handle)
{
	free(handle);
	return CUBLAS_STATUS_SUCCESS;
}

int cublasSetStream_v2(struct handle *handle, CUstream stream)
{
	handle->stream = stream;
	return CUBLAS_STATUS_SUCCESS;
}

int cublasSetWorkspace_v2(struct handle *handle)
{
	return CUBLAS_STATUS_SUCCESS;
}

int cublasSetMathMode(struct handle *handle, int mode)
{
	handle->math_mode = mode;
	return CUBLAS_STATUS_SUCCESS;
}

int cublasGetMathMode(struct handle *handle, int *mode)
{
	*mode = handle->math_mode;
	return CUBLAS_STATUS_SUCCESS;
}

int cublasSetPointerMode_v2(struct handle *handle, int mode)
{
	handle->pointer_mode = mode;
	return CUBLAS_STATUS_SUCCESS;
}

int cublasGetPointerMode_v2(struct handle *handle, int *mode)
{
	*mode = handle->pointer_mode;
	return CUBLAS_STATUS_SUCCESS;
}

int cublasSgemm_v2(PRODUCT)
{
	return launch_product(m, n, handle->stream);
}

int cublasSgemmEx(PRODUCT)
{
	return launch_product(m, n, handle->stream);
}

int cublasGemmEx(PRODUCT)
{
	return launch_product(m, n, handle->stream);
}

int cublasSgemmStridedBatched(PRODUCT)
{
	return launch_product(m, n, handle->stream);
}

int cublasGemmStridedBatchedEx(PRODUCT)
{
	return launch_product(m, n, handle->stream);
}

int cublasSgemv_v2(struct handle *handle, int transpose, int m)
{
	return launch_product(m, 1, handle->stream);
}
