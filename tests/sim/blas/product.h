/* The stand-ins for cuBLAS compute nothing. As in the real ones, a product is a driver launch. */
#ifndef SIM_BLAS_PRODUCT_H
#define SIM_BLAS_PRODUCT_H

#include "cuda.h"

#define CUBLAS_STATUS_SUCCESS 0
#define CUBLAS_STATUS_EXECUTION_FAILED 13
#define TILE 128

static inline int launch_product(uint64_t rows, uint64_t columns, CUstream stream)
{
	static _Atomic(CUkernel) loaded;
	unsigned tiles = (rows + TILE - 1) / TILE * ((columns + TILE - 1) / TILE);
	CUkernel kernel = loaded;

	if (!kernel && cuLibraryGetKernel(&kernel, NULL, "sim_gemm_128x128") == CUDA_SUCCESS)
		loaded = kernel;
	if (cuLaunchKernel((CUfunction)kernel, tiles, 1, 1, 256, 1, 1, 0, stream, NULL, NULL))
		return CUBLAS_STATUS_EXECUTION_FAILED;
	return CUBLAS_STATUS_SUCCESS;
}

#endif
